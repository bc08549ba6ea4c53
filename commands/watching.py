"""The commands for looking at a crawl: dashboard and search."""

import contextlib
import json
import sys
from typing import TYPE_CHECKING

import click

from commands.console import plural, say
from commands.options import queue_option
from model.errors import UsageError, require

if TYPE_CHECKING:
    from persist.folder import CrawlFolder

PORT = 8700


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


def beside_crawl(folder: "CrawlFolder") -> contextlib.AbstractContextManager[None]:
    """Serve the dashboard from another process, for as long as a `with` block lasts."""
    _require_dashboard()
    from dashboard.server import listen, serve_quietly
    from support.sidecar import sidecar

    if not folder.backend.is_durable:
        raise UsageError("the dashboard cannot see a queue in memory")
    listener, url = listen("127.0.0.1", None, PORT)
    say(f"The dashboard is at {url} while the crawl runs.", err=True)
    if sys.stderr.isatty():
        click.launch(url)
    return sidecar(serve_quietly, listener, folder)


def _require_dashboard() -> None:
    for module in ("flask", "waitress"):
        require(module, "dashboard", "The dashboard")


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("job")
@click.argument("query", nargs=-1, required=True)
@click.option("--sort", metavar="FIELD", default="", help="Put a minus first for descending order.")
@click.option("--limit", type=click.IntRange(0), default=20, show_default=True, help="0 shows all.")
@queue_option
def search(job: str, query: tuple[str, ...], sort: str, limit: int, queue: str | None) -> None:
    """Search a job's items, as in: search JOB 'city:Paris age:<30'"""
    from persist.analysis.search import COUNT_LIMIT, SearchIndex
    from persist.finding import find_crawl

    folder = find_crawl(job, queue)
    text = " ".join(query)
    run = folder.history().current
    with (
        contextlib.closing(folder.open(run)) as store,
        contextlib.closing(SearchIndex(folder.search_index(run))) as index,
    ):
        if (missing := store.counts().items - index.state.items) > 50_000:
            say(f"Indexing {plural(missing, 'item')}, which is needed only once.", err=True)
        index.update(store)
        results = index.search(text, sort, limit=limit)
        rows = (item.fields() for item in index.every_match(text, sort))
        for fields in (row for _, row in results.rows) if limit else rows:
            line = json.dumps(fields, ensure_ascii=False)
            click.echo(line if line.isprintable() else json.dumps(fields))
    is_capped = results.count > COUNT_LIMIT and text.strip()
    found = f"More than {COUNT_LIMIT:,} items" if is_capped else plural(results.count, "item")
    remark = f"; these are the first {limit}" if 0 < limit < results.count else ""
    say(f"{found} found{remark}.", err=True)


COMMANDS = (search, dashboard)
