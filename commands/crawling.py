"""crawl, demo and retry."""

import contextlib
import dataclasses
import functools
import gc
import os
import signal
import sys
import time
from typing import TYPE_CHECKING, Any

import click

from commands.console import plural, program, say
from commands.options import crawl_options, given, queue_option
from commands.queues import find_queue
from commands.watching import beside_crawl
from model.errors import UsageError
from model.settings import Settings, option_of
from support.text import redact

if TYPE_CHECKING:
    from crawler.plan import Plan

DEMO_PORT = 8765


@click.command()
@click.argument("target", required=False)
@crawl_options
def crawl(target: str | None, **options: Any) -> None:
    """Crawl a URL, a .py file, or a module in parser/. The word "crawl" may be left out."""
    settings = given(options)
    for name in ("sitemap", "replay"):  # these may have taken the target for their own value
        value = settings.get(name)
        if (
            target is None
            and isinstance(value, str)
            and not (name == "sitemap" and _is_sitemap(value))
        ):
            target, settings[name] = value, True
    if target is None and not settings.keys() & {"start", "seeds", "sitemap"}:
        raise click.UsageError("What should be crawled? Give a URL, a .py file or --seeds.")
    run_crawl(target, settings)


@click.command()
@click.option(
    "--people", type=click.IntRange(1), default=1000, show_default=True, help="The site's size."
)
@click.option(
    "--latency", type=click.FloatRange(0), default=0.0, help="Seconds that each page takes."
)
@click.option(
    "--serve", is_flag=True, help=f"Only serve the site, at http://127.0.0.1:{DEMO_PORT}/."
)
@crawl_options
def demo(people: int, latency: float, serve: bool, **options: Any) -> None:
    """Start a site of invented people on this machine, and crawl it."""
    from demo import server

    with contextlib.ExitStack() as stack:
        try:
            url = stack.enter_context(server.serve(people, DEMO_PORT, latency))
        except OSError:  # the port is taken
            url = stack.enter_context(server.serve(people, 0, latency))
        if not serve:
            # The size is part of the URL, so that sites of two sizes are two jobs.
            run_crawl("demo", {"demo_start": f"{url}?people={people}"} | given(options))
        say(f"Serving {people:,} invented people at {url}. Ctrl-C stops it.")
        with contextlib.suppress(KeyboardInterrupt):
            while True:
                time.sleep(3600)


@click.command()
@click.argument("job", required=False)
@queue_option
def retry(job: str | None, queue: str | None) -> None:
    """Try a job's failed pages, or a queue's dead tasks, again."""
    from crawler.lifecycle.retrying import revive
    from crawler.request.blocks import blocked_hosts
    from persist.finding import find_crawl
    from persist.folder import read_label

    if tasks := find_queue(job, queue):
        say(f"Queued {plural(tasks.retry(), 'dead task')} again.")
        return
    folder = find_crawl(job, queue)
    history = folder.history()
    with contextlib.closing(folder.open(history.current)) as store:
        if not store.counts().failed and not (blocked_hosts(store) and not store.is_empty()):
            say("Nothing has failed.")
            return

    def queue_again(plan: "Plan | None") -> None:
        is_same = not plan or folder.is_fleet or history.purpose.target == plan.purpose.target
        if not is_same or (plan and plan.folder.name != folder.name):
            raise UsageError(
                f"the site no longer starts as it did in {folder.path}. Crawl it anew."
            )
        say(f"Queued {plural(revive(folder), 'failed page')} again.")

    label = read_label(folder.path) if (folder.path / "job.json").exists() else None
    if not (label and label.command):
        queue_again(None)
        say("Its command was not kept, as it held a secret or ran from Python.")
        say("Run the crawl again as before, and it will fetch just those.")
        return
    directory, *command = label.command
    if directory != os.getcwd():
        say(f"Running it in {directory}, as before.")
    os.chdir(directory)
    sys.argv[1:] = command
    click.get_current_context().find_root().command.main(command, program(), obj=queue_again)


def _is_sitemap(value: str) -> bool:
    return "://" in value and bool(value.split("/", 3)[3:] and value.split("/", 3)[3])


def make_plan(folder: str, target: str | None, settings: dict[str, Any]) -> "Plan":
    """Each process of a crawl runs this, from the folder in which the command was typed."""
    from crawler.plan import Plan
    from model.site import Site
    from page import generic
    from persist.outputs.feeds import StdoutSink
    from support import loader

    os.chdir(folder)
    if "-" in settings.get("output", ()):
        StdoutSink.reserve()
    settings = dict(settings)
    no_code = generic.read_options(settings.pop("field", ()), settings.pop("follow", ()))
    if target is not None and not loader.is_url(target):
        if no_code:
            raise UsageError("--field and --follow are for a bare URL; a site has its own parsers")
        site = loader.load_site(target)
        if start := settings.pop("demo_start", None):  # unlike --start, it makes no trial
            site.start = [start]
        return Plan(site, settings)
    site = Site([target] if target else [], generic.parse_page)
    site.args = no_code
    return Plan(site, settings)


def run_crawl(target: str | None, settings: dict[str, Any]) -> None:
    from commands.progress import show_progress
    from commands.summary import summarise
    from crawler.run import Crawl

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    has_dashboard = settings.pop("dashboard", False)
    here, for_retry = os.getcwd(), click.get_current_context().obj
    if for_retry:
        settings["fresh"] = False  # whatever the site says, this run is to go on
    job = Crawl(functools.partial(make_plan, here, target, settings))
    if for_retry:
        for_retry(job.plan)
    job.warn = functools.partial(say, err=True)
    secrets = {each.name for each in dataclasses.fields(Settings) if option_of(each).secret}
    if not settings.keys() & secrets and all(redact(word) == word for word in sys.argv):
        job.command = [here, *(word for word in sys.argv[1:] if word != "--fresh")]
    gc.freeze()  # the modules will never be garbage, so the collector need not look at them again
    job.watchers.append(functools.partial(show_progress, job.plan))
    with beside_crawl(job.plan.folder) if has_dashboard else contextlib.nullcontext():
        report = job.run()
    for line in summarise(report):
        say(line, err="-" in job.plan.outputs or report.status in (1, 130))
    sys.exit(report.status)


COMMANDS = (crawl, demo, retry)
