"""The closing summary of a crawl."""

import shlex
from collections.abc import Iterator

from commands.console import plural, program, table
from crawler.report import CANNOT_RUN, INTERRUPTED, Failure, Report, group_by_reason
from model.job import Counts
from model.reasons import (
    CHALLENGE,
    LOGGED_OUT,
    NOFOLLOW,
    NOINDEX,
    NOT_CANONICAL,
    NOTHING_NEW,
    ONLY_REARRANGES,
    OUTSIDE_FOLDER,
    SAME_CONTENT,
)
from persist.analysis.health import ParserHealth, percent

REASONS_SHOWN = 5
FIELDS_SHOWN = 15
_NEEDS_A_LOGIN = (LOGGED_OUT, "HTTP 401")
_ADVICE = {
    (CHALLENGE,): "If those are real pages and no challenges, add --keep-challenges.",
    (OUTSIDE_FOLDER,): "To leave the start URL's folder, add --whole-site.",
    (NOINDEX, NOFOLLOW, ONLY_REARRANGES, NOT_CANONICAL, SAME_CONTENT, NOTHING_NEW): (
        "To keep duplicates, traps and what pages ask crawlers to leave, add --all-urls."
    ),
}


def summarise(report: Report) -> Iterator[str]:
    """Yield the lines that say how a crawl went, what it dropped, and where its items are."""
    counts = report.counts
    if report.status == INTERRUPTED:
        yield f"Interrupted: {describe(counts)}. The same command resumes."
        return
    if report.blocked:
        yield f"Stopped, and not finished: {describe(counts)}. No output was replaced."
        yield from _blocks(report.blocked)
        return
    if report.status == CANNOT_RUN:
        yield "Error: no start URL could be fetched, so no output was written."
    else:
        how = "Finished with gaps" if report.status else "Finished"
        yield f"{how} in {report.seconds:.1f} s: {describe(counts)}."
        yield from parser_table(report.parsers)
    if groups := group_by_reason(report.setbacks()):
        yield ""
        yield from _reasons([(count, first) for count, (first, *_) in groups])
        if report.status != CANNOT_RUN:
            yield f"  To list them all: {program()} failures {shlex.quote(str(report.job))}"
    if lines := list(_drops(report)):
        yield from ["", *lines]
    if lines := [f"ALARM: {alarm}" for alarm in report.alarms] + report.remarks:
        yield from ["", *lines]
    if report.outputs:
        yield from ["", *(f"Output: {output}" for output in report.outputs)]


def _reasons(groups: list[tuple[int, Failure]]) -> Iterator[str]:
    """Yield the commonest reasons, the largest families of URLs, and the options that undo them."""
    families = [group for group in groups if group[1].reason.startswith(NOTHING_NEW)]
    others = [group for group in groups if not group[1].reason.startswith(NOTHING_NEW)]
    for count, first in others[:REASONS_SHOWN]:
        reason = first.reason
        if count > 1 and reason.startswith((SAME_CONTENT, NOT_CANONICAL)):
            # Each of them names its own original.
            reason = NOT_CANONICAL if NOT_CANONICAL in reason else f"{SAME_CONTENT} another page"
        yield f"  {count:,} {first.state.replace('done', 'partial')}: {reason}"
        yield _example(first.url, count)
    if families:
        total = sum(count for count, _ in families)
        yield f"  {total:,} skipped: families of URLs that bring nothing new. The largest:"
    for count, first in families[:REASONS_SHOWN]:
        yield f"      {count:,} of {first.reason.partition(': ')[2][:200]}"
    for reasons, advice in _ADVICE.items():
        if any(first.reason.startswith(reasons) for _, first in groups):
            yield f"  {advice}"


def _blocks(blocked: dict[str, str]) -> Iterator[str]:
    for host, reason in list(blocked.items())[:REASONS_SHOWN]:
        yield f"  {describe_block(host, reason)}"
    if len(blocked) > REASONS_SHOWN:
        yield f"  So are {plural(len(blocked) - REASONS_SHOWN, 'more host')}."
    if any(reason in _NEEDS_A_LOGIN for reason in blocked.values()):
        yield "The same command resumes it, with new credentials or by logging in again."
    else:
        yield "The same command resumes it."
    yield "To finish it without the pages that stay out of reach, add --accept."


def describe_block(host: str, reason: str) -> str:
    """Say why a crawl has stopped for a host."""
    what = "asks for a login" if reason in _NEEDS_A_LOGIN else "is down or blocks the crawl"
    return f"{host} {what}: {reason}"


def _drops(report: Report) -> Iterator[str]:
    tallies = [
        (
            report.merged,
            "request",
            "merged with one that had other args or options (see repeat=)",
        ),
        (report.dropped, "item", "dropped, as an earlier item had the same key"),
        (report.invalid, "item", "failed validation"),
        (report.filtered, "item", "dropped by the pipeline"),
        *((tally, "item", f"with {change}") for change, tally in report.changed.items()),
    ]
    for tally, noun, what in tallies:
        if tally.count:
            yield f"  {plural(tally.count, noun)} {what}"
            yield _example(tally.example, tally.count)


def _example(text: str, count: int) -> str:
    return f"      such as {text[:200]}" if count > 1 else f"      {text[:200]}"


def describe(counts: Counts) -> str:
    """Put a run's counts in one line."""
    parts = [plural(counts.items, "item"), f"{plural(counts.done, 'page')} done"]
    parts += [f"{counts.failed:,} failed", f"{counts.skipped:,} skipped"]
    if left := counts.waiting + counts.running:
        parts.append(f"{left:,} waiting")
    return ", ".join(parts)


def parser_table(parsers: dict[str, ParserHealth]) -> list[str]:
    """Return a table of what each parser gave, and how often it filled each field."""
    rows: list[tuple[object, ...]] = [("parser", "pages", "items", "fields filled")]
    for name, health in parsers.items():
        fills = [f"{k} {percent(n, health.could_fill(k))}" for k, n in health.filled.items()]
        if len(fills) > FIELDS_SHOWN:
            fills[FIELDS_SHOWN:] = ["..."]
        rows.append((name.rpartition(":")[2], health.pages, health.items, ", ".join(fills)))
    return ["", *(f"  {line}" for line in table(rows))] if parsers else []
