"""What a crawl came to."""

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from model.job import Counts
from model.reasons import NOTHING_NEW
from model.stored_request import decode_request
from persist.analysis.health import ParserHealth, Tally
from persist.analysis.parents import find_parents
from persist.items import read_items
from persist.stores.store import MERGED, Failures, Store
from support.validation import INVALID

FINISHED, CANNOT_RUN, GAPS, INTERRUPTED = 0, 1, 3, 130
_DETAILS = re.compile(r": .*(?= \(\S+:\d+ in )", re.DOTALL)
_VARYING = re.compile(r"(?<=redirects to ).*|\S*[.:]\S+|(?<!HTTP )\b\d+")


@dataclass(frozen=True)
class Failure:
    """A request that failed, was skipped, or was parsed only in part."""

    url: str
    state: str  # failed, skipped, or done where a page was parsed only in part
    reason: str
    parent: str  # the page that linked to it
    traceback: str
    is_gap: bool
    # For a failed request: several of the pages that link to it, and how many there are.
    parents: tuple[str, ...] = ()
    parent_count: int = 0


def read_failures(store: Failures) -> Iterator[Failure]:
    """Yield a crawl's failure records in the form that users see."""
    for each in store.failures():
        if each.state == MERGED:
            continue
        request = decode_request(each.payload)
        yield Failure(
            request.url, each.state, each.reason, request.parent, each.detail, each.is_gap
        )


def read_with_parents(store: Store) -> Iterator[Failure]:
    """Do what `read_failures` does, and find the pages that link to each failed request."""
    failed = [each for each in read_failures(store) if each.state == "failed"]
    parents = find_parents(store, {each.url: each.parent for each in failed})
    for each in read_failures(store):
        if each.state == "failed" and (found := parents.get(each.url)):
            each = replace(each, parents=tuple(found.examples), parent_count=found.count)
        yield each


def group_by_reason(
    failures: Iterable[Failure], examples: int = 1
) -> list[tuple[int, list[Failure]]]:
    """Return how many there are of each kind, with the first few. Gaps come first."""
    counts: Counter[tuple[str, str]] = Counter()
    firsts: dict[tuple[str, str], list[Failure]] = {}
    for each in failures:
        kind = kind_of(each)
        if kind not in counts and len(counts) >= 1000:
            kind = each.state, ""
        counts[kind] += 1
        if counts[kind] <= examples:
            firsts.setdefault(kind, []).append(each)
    groups = [(count, firsts[kind]) for kind, count in counts.items()]
    return sorted(groups, key=_gravity)


def kind_of(failure: Failure) -> tuple[str, str]:
    """Return the state, and the reason with an ellipsis for what differs among like failures."""
    state, reason = failure.state, failure.reason
    if reason.startswith(NOTHING_NEW):  # it names the family
        return state, reason
    if failure.traceback and state != "skipped":
        return state, _DETAILS.sub("", reason)  # an exception is known by its type and its place
    return state, _VARYING.sub("…", reason)


def _gravity(group: tuple[int, list[Failure]]) -> tuple[bool, bool, int]:
    count, (first, *_) = group
    return not first.is_gap, first.state == "skipped", -count


@dataclass
class Report:
    """What `crawl` returns, and what the summary is made from."""

    job: Path
    counts: Counts
    _open: Callable[[], contextlib.AbstractContextManager[Store]] = field(repr=False)
    status: int = FINISHED  # the command's exit status
    seconds: float = 0.0
    parsers: dict[str, ParserHealth] = field(default_factory=dict)
    alarms: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)  # where the items went
    remarks: list[str] = field(default_factory=list)
    blocked: dict[str, str] = field(default_factory=dict)  # the hosts that it stopped for, and why
    dropped: Tally = field(default_factory=Tally)  # items whose key an earlier item had
    filtered: Tally = field(default_factory=Tally)  # items that the site's pipeline dropped
    changed: dict[str, Tally] = field(default_factory=dict)  # items that JSON could not hold

    @property
    def merged(self) -> Tally:
        """The requests that were dropped as repeats, although their arguments were new."""
        with self._open() as store:
            for each in store.failures() if self.counts.merged else ():
                if each.state == MERGED:
                    request = decode_request(each.payload)
                    return Tally(self.counts.merged, f"{request.url} for {request.parser}")
        return Tally()

    def items(self, type: str | None = None) -> Iterator[dict[str, Any]]:
        """The run's items as dicts, streamed from its store."""
        with self._open() as store:
            yield from (item.fields() for item in read_items(store, type))

    def setbacks(self) -> Iterator[Failure]:
        """Stream the failures and the skips together."""
        with self._open() as store:
            yield from read_failures(store)

    @property
    def failures(self) -> list[Failure]:
        """The requests that failed, or were parsed only in part."""
        with self._open() as store:
            return [each for each in read_with_parents(store) if each.state != "skipped"]

    @property
    def invalid(self) -> Tally:
        """The items that failed their class's validation."""
        tally = Tally()
        for each in self.setbacks() if self.counts.gaps else ():
            if found := INVALID.match(each.reason):
                tally.add(each.url, int(found[1].replace(",", "")))
        return tally

    @property
    def skips(self) -> list[Failure]:
        """The requests that were left out on purpose."""
        return [each for each in self.setbacks() if each.state == "skipped"]
