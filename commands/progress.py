"""Live progress: one line that is redrawn on a terminal, or a plain line now and then in a log."""

import contextlib
import shutil
import sys
import time
from collections import deque
from collections.abc import Iterator

import click
import msgspec

from commands.console import plural, say
from crawler.plan import Plan
from persist.stores.store import Store
from support.periodic import every
from support.text import printable


@contextlib.contextmanager
def show_progress(plan: Plan, store: Store, resumed: bool) -> Iterator[None]:
    """Show the crawl's counts and speed on standard error, for as long as the block runs."""
    is_live = sys.stderr.isatty() and not plan.settings.trace
    start = store.counts()
    samples = deque([(time.monotonic(), start.done)], maxlen=12 if is_live else 2)
    if resumed:
        say(
            f"Resuming {plan.folder.path}: {start.done:,} done, {start.waiting:,} waiting.",
            err=True,
        )
    else:
        rate = plan.settings.rate
        pace = f", at most {rate:g} requests a second to each host (--rate)" if rate else ""
        say(f"Crawling into {plan.folder.path}{pace}.", err=True)

    def show() -> None:
        counts = store.counts()
        samples.append((time.monotonic(), counts.done))
        rate = (counts.done - samples[0][1]) / (samples[-1][0] - samples[0][0])
        line = (
            f"{plural(counts.done, 'page')} | {counts.waiting + counts.running:,} queued | "
            f"{plural(counts.items, 'item')} | {rate:,.1f} pages/s | {counts.failed:,} failed"
        )
        if not rate:
            line += _why_idle(store)
        if is_live:
            click.echo(
                f"\r\x1b[K{line[: shutil.get_terminal_size().columns - 1]}", err=True, nl=False
            )
        else:
            say(f"{time.strftime('%H:%M:%S')} {line}", err=True)

    try:
        with every(0.25 if is_live else 5.0, show, "progress"):
            yield
    finally:
        if is_live:
            click.echo("\r\x1b[K", err=True, nl=False)


def _why_idle(store: Store) -> str:
    if store.get_metadata("paused"):
        return " | paused"
    hosts = msgspec.json.decode(store.nodes().get(store.node) or "{}").get("hosts")
    return printable(f" | {hosts[0]['name']}: {hosts[0]['why']}") if hosts else ""
