"""The options of a crawl. Each is the setting of the same name, and overrides the site's."""

from collections.abc import Callable
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from model.settings import CHOICES, Settings

F = TypeVar("F", bound=Callable[..., Any])
_DEFAULTS = Settings()


def _option(flags: str, help: str, **more: Any) -> Callable[[F], F]:
    """`flags` is like "-o --output FILE". With no value it is a switch; with "..." it repeats."""
    *names, last = flags.split()
    value = None if last.startswith("-") else last
    names += [] if value else [last]
    name = more.pop("name", names[-1][2:].replace("-", "_"))
    default = getattr(_DEFAULTS, name, None)
    if name in CHOICES:
        more["type"], value = click.Choice(CHOICES[name]), "|".join(CHOICES[name])
    elif value in ("N", "R", "S"):
        more["type"] = int if value == "N" else float
    if default and value:
        help += (
            f"  [{default >> 20}MB]"
            if value == "SIZE"
            else f"  [{str(default).removesuffix('.0')}]"
        )
    if value is None:
        more["is_flag"] = True
    elif value.startswith("["):
        more.update(is_flag=False, flag_value="yes")
    repeats = bool(value and value.endswith("..."))
    return click.option(*names, name, metavar=value, multiple=repeats, help=help, **more)


FETCHING = [
    ("--timeout S", "Deadline for a whole page, in seconds."),
    ("--retries N", "Tries after the first."),
    ("--max-size SIZE", "Largest page, once decoded."),
    ("--user-agent TEXT", "How the crawler names itself."),
    ("--cookie NAME=VALUE...", "A cookie for the start hosts."),
    ("--cookie-file FILE", "A browser's exported cookies, as cookies.txt or JSON."),
    ("--auth USER:PASSWORD", "Basic authentication for the start hosts."),
    ("--bearer TOKEN", "A bearer token for the start hosts."),
    ("--proxy URL...", "An HTTP or SOCKS proxy, or a file of them. Several rotate."),
    ("--ca-file FILE", "Trust these certificate authorities instead of the public ones."),
    ("--ignore-robots", "Do not read robots.txt."),
    ("--keep-challenges", "Parse a page with status 200 even if it looks like a captcha."),
    ("--render", "Load pages in Chromium."),
    ("--transport _", "The HTTP library."),
]
CRAWLING = [
    (
        "-o --output PLACE...",
        "A .jsonl .json .csv .xlsx .parquet or .sqlite file, a postgresql:// or kafka:// "
        "URL, or - to stream.",
    ),
    ("--type NAME", "Write only the items of this dataclass or parser."),
    ("--key FIELD...", "The field that identifies an item. Repeats are dropped."),
    ("--job DIR", "Where the crawl's state is kept.  [under crawls/]"),
    ("--fresh", "Abandon an unfinished run, and download every page anew."),
    ("--cache-size SIZE", "Room for the pages that a re-crawl need not download. 0 keeps none."),
    ("--accept", "Take this run as the new normal, with no alarms."),
    ("--start URL...", "Begin here instead of at the site's start."),
    ("--seeds FILE", "Begin at the URLs in a text, CSV, JSON or .xlsx file."),
    ("--sitemap [URL]", "Begin at this sitemap, or at those that robots.txt names."),
    ("--field NAME=CSS...", "With a bare URL: keep this field. NAME[] keeps every match."),
    ("--follow CSS...", "With a bare URL: follow only these links."),
    ("--depth N", "How many links deep to go. A start URL has depth 0."),
    ("--max-pages N", "Stop after this many pages."),
    ("--allow-host HOST...", "Add a host, *.domain or * to the scope."),
    ("--include REGEX...", "Follow only links that match."),
    ("--exclude REGEX...", "Never follow links that match."),
    ("--rate R", "Requests a second to one host. 0 lifts the limit."),
    ("--outage-timeout S", "How long to wait for a host that is down or blocks the crawl."),
    ("--per-host N", "Requests in flight to one host."),
    ("--workers N", "Workers in each process."),
    ("--max-file-size SIZE", "Largest download."),
    ("--file-timeout S", "Deadline for a download, in seconds."),
    ("--record", "Keep the responses as WARC in the job folder."),
    ("--replay [WARC]", "Parse the job's recording, or this one, with no network."),
    ("--queue sqlite|memory|URL", "Where the queue lives. A redis:// URL shares the crawl."),
    ("--processes N", "Processes on this machine."),
    ("--engine _", "What the workers are."),
    ("--scheduler _", "A channel for each worker, or one shared."),
    ("--dashboard", "Watch it in a browser."),
    ("--trace", "Print each hand-over between scheduler, workers and store."),
]


def queue_option(command: F) -> F:
    def check(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
        if value and "://" not in value and value != "sqlite":
            raise click.BadParameter("it must be a URL, such as redis://localhost:6379")
        return value

    help = "The Redis or Kafka that holds it."
    return click.option("--queue", "--backend", metavar="URL", callback=check, help=help)(command)


def fetch_options(command: F) -> F:
    for flags, help in reversed(FETCHING):
        command = _option(flags, help)(command)
    return _option("-H --header NAME:VALUE...", "A header for the start hosts.", name="headers")(
        command
    )


def crawl_options(command: F) -> F:
    command = fetch_options(command)
    for flags, help in reversed(CRAWLING):
        command = _option(flags, help)(command)
    return command


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Only what was typed, so that the site's own settings hold for the rest."""
    context = click.get_current_context()
    typed = {
        k: v
        for k, v in options.items()
        if context.get_parameter_source(k) is not ParameterSource.DEFAULT
    }
    return typed | {name: True for name in ("sitemap", "replay") if typed.get(name) == "yes"}
