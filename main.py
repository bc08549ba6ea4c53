"""The command line. Each command lives in commands/, and loads what it needs when it runs."""

import difflib
import sys
from pathlib import Path
from typing import Any

import click

from commands import authoring, crawling, jobs, learning, queues, watching
from commands.console import say
from model.errors import SkitterError, UsageError
from model.settings import VERSION
from support.text import printable, redact

SITES = Path(__file__).with_name("parser")
EXAMPLES = """\
Examples:
  {0} demo                          crawl a bundled site, with no network
  {0} https://example.com           every page's title and text, with no code
  {0} new shop https://example.com  write shop.py, a site module to edit
  {0} learn shop URL name="Lamp"    or have it written from values that you copy
  {0} shop.py -o shop.csv           crawl it; the same command resumes
  {0} failures                      what failed or was skipped, and why

Skitter is a fast, polite, crash-safe web crawler. `{0} crawl --help` lists its options.
"""


class Commands(click.Group):
    """The group of commands, in which "crawl" may be left out and errors become exit statuses."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Take a first word that is no command for a target, unless it is a mistyped command."""
        if not args:
            args = ["--help"]
        elif args[0] not in (*self.commands, "--help", "-h", "--version"):
            close = difflib.get_close_matches(args[0], self.commands, 1, 0.75)
            if close and args[0].isalpha() and not _is_site(args[0]):
                raise click.UsageError(
                    f"No such command or site {args[0]!r}. Did you mean {close[0]}?", ctx
                )
            args = ["crawl", *args]
        return super().parse_args(ctx, args)

    def format_help(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Put the examples first."""
        formatter.write(EXAMPLES.format(ctx.info_name) + "\n")
        super().format_help(ctx, formatter)

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command, and show any error that is meant for the user without a traceback."""
        try:
            return super().invoke(ctx)
        except SkitterError as error:
            say(f"Error: {error}", err=True)
            sys.exit(2 if isinstance(error, UsageError) else 1)
        except click.UsageError as error:  # it may quote what was typed
            raise click.UsageError(printable(redact(error.format_message())), error.ctx) from None
        except BrokenPipeError:
            sys.exit(0)  # the reader has had enough, as `head` does
        except KeyboardInterrupt:
            say("Interrupted. The same command resumes.", err=True)
            sys.exit(130)


def _is_site(name: str) -> bool:
    return Path(f"{name}.py").exists() or (SITES / f"{name}.py").exists()


@click.group(
    help="",
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(VERSION, prog_name="skitter")
def cli() -> None:
    """Run the command that the arguments name. `EXAMPLES` takes this text's place in --help."""


for module in (crawling, authoring, learning, jobs, queues, watching):
    for command in module.COMMANDS:
        cli.add_command(command)

if __name__ == "__main__":
    cli(prog_name="python main.py" if not __package__ else "python -m skitter")
