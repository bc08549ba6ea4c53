"""Says why a selector found nothing, if that left a parser with no items or a field always empty.

A few pages of each parser note what their selectors found, and those with a miss are kept. They are
examined only at the end, so no page is fetched again and no parser runs twice.
"""

import contextlib
import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import msgspec

from model.errors import SkitterError
from model.request import ParseResult
from page.generic import EVERY_LINK
from page.page import Page
from page.selecting import Selection
from persist.analysis.health import ParserHealth
from persist.stores.store import Store
from support.text import printable, redact

FIRST_PAGES = 20  # after these, only a parser's 32nd page is watched, its 64th, and so on
EXAMPLES = 4  # of each parser
MAX_SIZE = 2_000_000  # of an example
MAX_SELECTORS = 30  # of each page
HINTS_SHOWN = 6
_METADATA = "hints"
log = logging.getLogger("skitter")


@dataclass
class Miss:
    """A selector that found nothing on a page."""

    selection: Selection
    url: str
    reason: str  # or "" if none is known


@dataclass
class Findings:
    """What is known of one parser's selectors."""

    hits: set[str] = field(default_factory=set)  # those that have found something
    is_productive: bool = False  # the parser has given something
    misses: list[Miss] = field(default_factory=list)


@dataclass
class _Example:
    """A page on which some selectors found nothing."""

    page: Page
    selections: list[Selection]
    was_rendered: bool


class Hints:
    """Watches the selectors of one process. Any thread may call it."""

    def __init__(self, *, is_bare_url: bool) -> None:
        self._is_bare_url = is_bare_url
        self._pages: defaultdict[str, int] = defaultdict(int)
        self._findings: defaultdict[str, Findings] = defaultdict(Findings)
        self._examples: defaultdict[str, list[_Example]] = defaultdict(list)
        self._lock = threading.Lock()

    def is_due(self, parser: str) -> bool:
        """Count a page, and say whether to watch it. A count that a race loses does no harm."""
        self._pages[parser] = count = self._pages[parser] + 1
        return count <= FIRST_PAGES or count.bit_count() == 1

    def add(self, parser: str, page: Page, result: object) -> None:
        """Take in what a watched page's selectors found, and what its parser gave."""
        noted = page.take_selections()
        with self._lock:
            findings, examples = self._findings[parser], self._examples[parser]
            findings.hits |= {each.selector for each, is_hit in noted.items() if is_hit}
            if isinstance(result, ParseResult):
                has_links = bool(result.requests) and not self._is_bare_url
                findings.is_productive |= has_links or bool(result.items)
            else:  # the parser has raised, and an empty list of links is not why
                noted = {each: is_hit for each, is_hit in noted.items() if each.method != "links"}
            missed = [each for each in noted if each.selector not in findings.hits]
            missed = [each for each in missed if each.selector != EVERY_LINK][:MAX_SELECTORS]
            if missed and len(page.body) <= MAX_SIZE:
                del examples[EXAMPLES - 1 :]
                copy = Page(page.url, page.body, page.headers)  # which holds no tree
                examples.insert(min(len(examples), 1), _Example(copy, missed, bool(page.rendering)))

    def save(self, store: Store) -> None:
        """Examine the examples, and leave what they show for the process that ends the run."""
        for parser in list(self._findings):
            self._examine(parser, lambda selection: True)
        line = msgspec.json.encode(dict(self._findings)).decode()
        is_saved = not self._findings
        with contextlib.suppress(SkitterError):  # a store that is down must not fail a stop
            while not is_saved:
                stored = store.get_metadata(_METADATA) or ""
                is_saved = store.set_metadata(_METADATA, f"{stored}{line}\n", only_if=stored)

    def remarks(self, parsers: Mapping[str, ParserHealth], store: Store | None = None) -> list[str]:
        """Return a hint for each selector that may be why items or a field are missing."""
        for line in (store.get_metadata(_METADATA) or "" if store else "").split("\n")[:-1]:
            for parser, theirs in msgspec.json.decode(line, type=dict[str, Findings]).items():
                ours = self._findings[parser]
                ours.hits |= theirs.hits
                ours.is_productive |= theirs.is_productive
                ours.misses += theirs.misses
        has_items = any(health.items for health in parsers.values())
        lines = []
        for parser in list(self._findings):
            health = parsers.get(parser, ParserHealth())
            lacks_data = not has_items or not all(health.filled.values())
            lines += _describe(parser, self._worth_a_hint(parser, health, lacks_data=lacks_data))
        return lines[:HINTS_SHOWN]

    def _worth_a_hint(self, parser: str, health: ParserHealth, *, lacks_data: bool) -> list[Miss]:
        findings = self._findings[parser]
        gave_nothing = not (health.items or findings.is_productive)

        def is_suspect(selection: Selection) -> bool:
            if selection.selector in findings.hits:
                return False
            if len(selection.fields) == 1 and health.filled.get(selection.fields[0]):
                return False  # another selector has filled that field
            return gave_nothing or lacks_data or "tbody" in selection.selector

        self._examine(parser, is_suspect)
        misses: dict[str, Miss] = {}
        for miss in sorted(findings.misses, key=lambda miss: not miss.reason):
            # With no reason, the value is most likely optional, as a link to a next page is.
            if is_suspect(miss.selection) and (miss.reason or gave_nothing):
                misses.setdefault(miss.selection.selector, miss)
        return list(misses.values())

    def _examine(self, parser: str, is_suspect: Callable[[Selection], bool]) -> None:
        findings = self._findings[parser]
        for example in self._examples.pop(parser, ()):
            for selection in filter(is_suspect, example.selections):
                if selection.selector not in findings.hits:
                    reason = _reason(example, selection)
                    findings.misses.append(Miss(selection, redact(example.page.url), reason))


def _reason(example: _Example, selection: Selection) -> str:
    from page.reading.diagnosis import why_nothing

    try:
        return why_nothing(example.page, selection, was_rendered=example.was_rendered)
    except Exception:  # a hint is never worth a run's outputs
        log.debug("%r could not be examined.", selection.selector, exc_info=True)
        return ""


def _describe(parser: str, misses: list[Miss]) -> list[str]:
    """Give one hint for all the selectors that failed on a page for the same reason."""
    groups: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for miss in misses:
        groups[miss.url, miss.reason].append(repr(miss.selection.selector[:100]))
    name = parser.rpartition(":")[2]
    return [
        printable(f"Hint: in {name}, {', '.join(selectors[:5])} found nothing on {url[:200]}")
        + (f"\n  {reason}" if reason else "")
        for (url, reason), selectors in groups.items()
    ]
