"""The commands for looking at a crawl: dashboard and search."""

import contextlib
import json
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from commands.console import plural, say
from commands.options import queue_option
from model.errors import UsageError, require

if TYPE_CHECKING:
    from persist.folder import CrawlFolder

PORT = 8700
LAST_LOOK = 2.5  # seconds


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help=f"[{PORT}, or any that is free]"
)
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Any but loopback needs a token."
)
@click.option(
    "--token", envvar="SKITTER_TOKEN", help="The secret that visitors need.  [$SKITTER_TOKEN]"
)
@click.option(
    "--allow-host", "names", metavar="NAME", multiple=True, help="A name that it is reached by."
)
@click.option("--queue", metavar="URL", help="Show those on redis://... or sqlite:///folder too.")
def dashboard(
    port: int | None, host: str, token: str | None, names: tuple[str, ...], queue: str | None
) -> None:
    """Watch crawls and task queues, and search their items, in a browser."""
    _require_dashboard()
    from dashboard.security import is_loopback
    from dashboard.server import listen, serve
    from persist.stores.registry import backend_of, driver_for

    if not is_loopback(host) and not token:
        raise UsageError(
            f"on {host}, other machines could read and control the jobs. Give a --token."
        )
    if queue:
        backend = backend_of(queue)
        if not (backend.is_durable and backend.keeps_metadata):
            raise UsageError("the dashboard's --queue must be redis://... or sqlite:///folder")
        driver_for(queue).queues()  # so that a wrong address or password shows now
    listener, url = listen(host, port, PORT)
    say(f"The dashboard is at {url}{'?token=...' if token else ''}. Ctrl-C stops it.")
    serve(listener, queue, token, [*names, host])


@contextlib.contextmanager
def beside_crawl(folder: "CrawlFolder") -> Iterator[None]:
    """Serve the dashboard from another process, for as long as a `with` block lasts."""
    import multiprocessing

    _require_dashboard()
    from dashboard.server import listen, serve_quietly
    from support.sidecar import sidecar

    if not folder.backend.is_durable:
        raise UsageError("the dashboard cannot see a queue in memory")
    listener, url = listen("127.0.0.1", None, PORT)
    say(f"The dashboard is at {url} while the crawl runs.", err=True)
    if sys.stderr.isatty():
        click.launch(url)
    visited_at = multiprocessing.get_context("spawn").RawValue("d")
    with sidecar(serve_quietly, listener, folder, visited_at):
        yield
        # A page that is open gets one more refresh, so that it shows how the crawl ended.
        ended_at = time.time()
        is_watched = visited_at.value > ended_at - LAST_LOOK
        while is_watched and visited_at.value < ended_at and time.time() < ended_at + LAST_LOOK:
            time.sleep(0.05)
        time.sleep(0.7 if visited_at.value > ended_at else 0.0)


def _require_dashboard() -> None:
    for module in ("flask", "markdown_it", "waitress"):
        require(module, "dashboard", "The dashboard")


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("job")
@click.argument("query", nargs=-1, required=True)
@click.option("--sort", metavar="FIELD", default="", help="Put a minus first for descending order.")
@click.option("--limit", type=click.IntRange(0), default=20, show_default=True, help="0 shows all.")
@queue_option
def search(job: str, query: tuple[str, ...], sort: str, limit: int, queue: str | None) -> None:
    """Search a job's items, as in: search JOB 'city:Paris age:<30'"""
    from persist.finding import find_crawl
    from persist.search.index import read_state, update_index
    from persist.search.search import Search

    folder = find_crawl(job, queue)
    text, run = " ".join(query), folder.history().current
    path = folder.search_index(run)
    with contextlib.closing(folder.open(run)) as store:
        if (missing := store.counts().items - read_state(path).items) > 50_000:
            say(f"Indexing {plural(missing, 'item')}, which is needed only once.", err=True)
        update_index(path, store)
        index = Search(path, read_state(path).run)
    results = index.find(text, sort, limit=limit)
    for item in (row.item for row in results.rows) if limit else index.every_match(text, sort):
        fields = json.loads(bytes(item.json))
        line = json.dumps(fields, ensure_ascii=False)
        click.echo(line if line.isprintable() else json.dumps(fields))
    remark = f"; these are the first {limit}" if 0 < limit < results.count else ""
    say(f"{plural(results.count, 'item')} found{remark}.", err=True)
    for note in results.notes:
        say(note, err=True)


COMMANDS = (search, dashboard)
