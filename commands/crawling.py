"""The commands that run a crawl: crawl, demo and retry."""

import contextlib
import dataclasses
import functools
import gc
import os
import signal
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import click

from commands.console import plural, say
from commands.logs import show_logs
from commands.options import crawl_options, given, queue_option
from commands.queues import find_queue
from commands.watching import beside_crawl
from model.errors import UsageError
from model.settings import Settings, option_of
from support.text import holds_secret

if TYPE_CHECKING:
    from crawler.plan import Plan
    from persist.folder import CrawlFolder

DEMO_PORT = 8765


@click.command()
@click.argument("target", required=False)
@crawl_options
def crawl(**options: Any) -> None:
    """Crawl a URL, a .py file, or a module in parser/. The word "crawl" may be left out."""
    run_crawl(*_target_and_settings(options), sys.argv[1:])


def _target_and_settings(options: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
    settings = given(options)
    target = settings.pop("target", None)
    # These two need no value, so in "--sitemap shop.py" click has taken the target for one.
    for name in ("sitemap", "replay"):
        value = settings.get(name)
        if target is None and isinstance(value, str):
            if name == "sitemap" and _is_url_with_path(value):
                continue
            target = value
            settings[name] = True
    if target is None and not settings.keys() & {"start", "seeds", "sitemap"}:
        raise click.UsageError("What should be crawled? Give a URL, a .py file or --seeds.")
    return target, settings


def _is_url_with_path(value: str) -> bool:
    _, _, host_and_path = value.partition("://")
    return bool(host_and_path.partition("/")[2])


@click.command()
@click.option(
    "--people", type=click.IntRange(1), default=1000, show_default=True, help="The site's size."
)
@click.option(
    "--latency", type=click.FloatRange(0), default=0.0, help="Seconds that each page takes."
)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=DEMO_PORT, show_default=True, help="Its port."
)
@click.option("--serve", is_flag=True, help="Only serve the site.")
@crawl_options
def demo(serve: bool, **options: Any) -> None:
    """Start a site of invented people on this machine, and crawl it."""
    with _demo_site(options) as (url, settings):
        if not serve:
            run_crawl("demo", settings, sys.argv[1:])
        say(f"Serving {options['people']:,} invented people at {url}. Ctrl-C stops it.")
        with contextlib.suppress(KeyboardInterrupt):
            while True:
                time.sleep(3600)


@contextlib.contextmanager
def _demo_site(options: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Serve the demo site for the block. Yield its URL, and the settings of a crawl of it."""
    from demo import server

    settings = {k: v for k, v in given(options).items() if k not in ("people", "latency", "port")}
    with server.serve(options["people"], options["port"], options["latency"]) as url:
        # The size is part of the URL, so that sites of two sizes are two crawls.
        yield url, settings | {"demo_start": f"{url}?people={options['people']}"}


@click.command()
@click.argument("job", required=False)
@queue_option
def retry(job: str | None, queue: str | None) -> None:
    """Try a job's failed pages, or a queue's dead tasks, again."""
    from crawler.request.blocks import blocked_hosts
    from model.metadata import RETRIED
    from persist.finding import find_crawl
    from persist.folder import LABEL, read_label

    if tasks := find_queue(job, queue):
        say(f"Queued {plural(tasks.retry(), 'dead task')} again.")
        return
    folder = find_crawl(job, queue)
    with contextlib.closing(folder.open(folder.history().current)) as store:
        # Pages also wait for a retry behind a block, or after the dashboard has queued them.
        is_waiting = (blocked_hosts(store) or store.get_metadata(RETRIED)) and not store.is_empty()
        if not store.counts().failed and not is_waiting:
            say("Nothing has failed.")
            return
    command = read_label(folder.path).command if (folder.path / LABEL).exists() else None
    if not command:
        _queue_failed_pages(folder)
        say("Its command was not kept, as it held a secret or ran from Python.")
        say("Run the crawl again as before, and it will fetch just those.")
        return
    directory, *words = command
    if directory != os.getcwd():
        say(f"Running it in {directory}, as before.")
    os.chdir(directory)
    with _read_command(words) as (target, settings):
        # Whatever the site says, this run is to go on and not to start afresh.
        run_crawl(target, settings | {"fresh": False}, words, retrying=folder)


@contextlib.contextmanager
def _read_command(words: list[str]) -> Iterator[tuple[str | None, dict[str, Any]]]:
    """Yield the target and settings of a stored command. For the demo, also serve its site."""
    command = demo if words[0] == "demo" else crawl
    arguments = words[1:] if words[0] == command.name else list(words)
    root = click.get_current_context().find_root()
    with command.make_context(command.name, arguments, root) as context:
        if command is demo:
            with _demo_site(context.params) as (_, settings):
                yield "demo", settings
        else:
            yield _target_and_settings(context.params)


def _check_same_crawl(folder: "CrawlFolder", plan: "Plan") -> None:
    """Refuse to retry with a site that was edited so much that it is now another crawl."""
    is_same_start = folder.history().purpose.target == plan.purpose.target
    if plan.folder.name != folder.name or not (is_same_start or folder.backend.is_distributed):
        raise UsageError(f"the site no longer starts as it did in {folder.path}. Crawl it anew.")


def _queue_failed_pages(folder: "CrawlFolder") -> None:
    from crawler.lifecycle.retrying import revive

    count = revive(folder)
    say(
        f"Queued {plural(count, 'failed page')} again."
        if count
        else "Its pages are queued already."
    )


def make_plan(folder: str, target: str | None, settings: dict[str, Any]) -> "Plan":
    """Load the site and plan its crawl. Each process does so, in the folder of the command."""
    from crawler.plan import Plan
    from model.site import Site
    from page import generic
    from persist.outputs.feeds import StdoutSink
    from support import loader

    os.chdir(folder)
    if "-" in settings.get("output", ()):
        StdoutSink.reserve()
    settings = dict(settings)
    parser_args = generic.read_options(
        settings.pop("field", ()), settings.pop("follow", ()), settings.pop("each", None)
    )
    loudness = {name: settings.pop(name, False) for name in ("verbose", "quiet")}
    if target is not None and not loader.is_url(target):
        if parser_args:
            raise UsageError("--field and --follow are for a bare URL; a site has its own parsers")
        site = loader.load_site(target)
        if start := settings.pop("demo_start", None):  # unlike --start, it makes no trial
            site.start = [start]
    else:
        site = Site([target] if target else [], generic.parse_page)
        site.args = parser_args
    show_logs(**loudness)
    return Plan(site, settings)


def run_crawl(
    target: str | None,
    settings: dict[str, Any],
    words: list[str],
    retrying: "CrawlFolder | None" = None,
) -> NoReturn:
    """Run a crawl in the terminal, print its summary, and exit with its status.

    `words` is the command as typed. The failed pages of `retrying` are first queued again.
    """
    from commands.progress import show_progress
    from commands.summary import summarise
    from crawler.report import CANNOT_RUN, INTERRUPTED
    from crawler.run import Crawl, unwatched

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    has_dashboard = settings.pop("dashboard", False)
    is_quiet = settings.get("quiet", False)
    if is_quiet and settings.get("verbose"):
        raise UsageError("-v and -q ask for opposite things. Give one of them.")
    command = _command_to_store(words, settings)  # now, as loading a site may change the folder
    run = Crawl(
        functools.partial(make_plan, os.getcwd(), target, settings),
        warn=functools.partial(say, err=True),
        watch=unwatched if is_quiet else show_progress,
        command=command,
    )
    if retrying:
        _check_same_crawl(retrying, run.plan)
        _queue_failed_pages(retrying)
    gc.freeze()  # the modules will never be garbage, so the collector need not look at them again
    with beside_crawl(run.plan.folder) if has_dashboard else contextlib.nullcontext():
        report = run.run()
    has_trouble = report.status or not report.counts.items
    for line in summarise(report) if has_trouble or not is_quiet else ():
        say(line, err="-" in run.plan.outputs or report.status in (CANNOT_RUN, INTERRUPTED))
    sys.exit(report.status)


def _command_to_store(words: list[str], settings: dict[str, Any]) -> list[str] | None:
    """Return the folder and the words that `retry` needs, unless they hold a secret."""
    secrets = {each.name for each in dataclasses.fields(Settings) if option_of(each).secret}
    if secrets & settings.keys() or any(map(holds_secret, words)):
        return None
    return [os.getcwd(), *(word for word in words if word != "--fresh")]


COMMANDS = (crawl, demo, retry)
