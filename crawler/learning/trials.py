"""Runs a parser with other selectors, and counts how far it then agrees with the last good run."""

import contextlib
import inspect
import io
import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import msgspec

from crawler.learning.evidence import Record, Witness, flattened
from crawler.learning.site_file import LINKS_TO, SiteFile, Use
from crawler.parsing.results import checked, start
from crawler.plan import Plan
from crawler.request.hooks import Hooks
from crawler.selection.url_parts import UrlParts
from engine.runtime.event_loop import EventLoop
from model.item_classes import fields_of
from model.request import Parser, Request
from page.learning.fields import form_of
from page.learning.links import anchors_of
from page.learning.old_values import leaves_of, places_of, stands_only_as_former
from page.page import file_item
from persist.analysis.health import is_filled
from persist.items import store_item
from support.identity import link_checksums
from support.urls import dedupe_key


@dataclass
class Agreement:
    """How one field or type of link compares with the last good run."""

    pages: int = 0  # that had it then
    agreeing_pages: int = 0
    before: int = 0  # values that those pages had
    expected: int = 0  # the same, less the entries that have left their list since
    given: int = 0
    agreeing: int = 0
    missing: int = 0
    wrong: int = 0  # another value, although the old one is still on the page or there was none
    former: int = 0  # values that are now taken from a former price or the like
    agreed: Counter[str] = field(default_factory=Counter)  # how often each old value came back
    others: list[tuple[Any, Any]] = field(default_factory=list)  # old values, and what came instead

    @property
    def merit(self) -> float:
        """What selectors are compared by."""
        return self.agreeing - self.wrong - self.former - self.missing / 2


class Trials:
    """Runs one parser on its witnesses."""

    def __init__(
        self, plan: Plan, module: ModuleType, file: SiteFile, parser: str, witnesses: list[Witness]
    ) -> None:
        self.witnesses = witnesses
        self._plan = plan
        self._module = module
        self._file = file
        self._parser = parser
        self._results: dict[frozenset[tuple[Use, str]], list[list[Record]]] = {}

    def agreement(self, purpose: str, selectors: Mapping[Use, str]) -> Agreement:
        """Compare what the parser gives for one field or type of link, with these selectors."""
        total = Agreement()
        for witness, records in zip(self.witnesses, self.records(selectors), strict=True):
            old = [record[purpose] for record in witness.records_with(purpose)]
            new = [record[purpose] for record in records if is_filled(record.get(purpose))]
            if purpose.startswith(LINKS_TO):
                _compare_links(total, witness, purpose, set(old), set(new))
            else:
                _compare_values(total, witness, old, new)
                total.wrong += _count_in_other_entries(witness.items, records, purpose)
            total.before += len(old)
            total.given += len(new) if old else 0
        if total.former >= 0.8 * total.given:  # the field is meant to be the former one
            total.former = 0
        total.wrong += total.former
        return total

    def records(self, selectors: Mapping[Use, str]) -> list[list[Record]]:
        """Return the items and links of each page. A page on which the parser raises has none."""
        key = frozenset((use, text) for use, text in selectors.items() if text != use.text)
        if key not in self._results:
            self._file.redefine(self._module, dict(key))
            with contextlib.closing(EventLoop()) as loop, _silenced():
                self._results[key] = [self._run(witness, loop) for witness in self.witnesses]
        return self._results[key]

    def _run(self, witness: Witness, loop: EventLoop) -> list[Record]:
        parser, page = getattr(self._module, self._parser), witness.view.page
        try:
            returned = start(parser, self._parser, page, self._args_for(parser, witness))
            returned = loop.run(returned) if inspect.isawaitable(returned) else returned
            result = checked(returned, parser, self._parser)
            passed = Hooks(self._plan.settings, None, loop).run_pipeline(result.items)
            items = [flattened(store_item(item).fields()) for item in passed.items]
            return items + [_link(witness, request) for request in result.requests]
        except Exception:
            return []

    def _args_for(self, parser: Parser, witness: Witness) -> dict[str, Any]:
        """A page's args are not stored. Its old item is the best guess at what they were."""
        item = witness.items[0] if witness.items else {}
        args = {}
        for name, parameter in list(inspect.signature(parser).parameters.items())[1:]:
            if name in self._plan.settings.args:
                args[name] = self._plan.settings.args[name]
            elif (
                parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD
            ):
                args[name] = item.get(name, dict(item))
        return args


def _link(witness: Witness, request: Request) -> Record:
    name = "" if request.parser is file_item else request.parser.__name__
    args = {key: fields_of(value) or value for key, value in request.args.items()}
    has_own_items = bool(witness.items)  # then those are what its fields are compared with
    url = dedupe_key(witness.view.page.urljoin(request.url) or "")
    return ({} if has_own_items else flattened(args)) | {LINKS_TO + name: url}


def _compare_values(total: Agreement, witness: Witness, old: list[Any], new: list[Any]) -> None:
    view = witness.view
    if not old:
        total.wrong += bool(new)
        return
    total.former += sum(stands_only_as_former(view, leaves_of(value)[0]) for value in new)
    texts = Counter(map(comparable, new))
    if len(old) > 1:  # a list's entries come and go
        old = [v for v in old if comparable(v) in texts or places_of(view, leaves_of(v)[0])] or old
    agreeing = 0
    for value in old:
        if texts[comparable(value)] > 0:
            texts[comparable(value)] -= 1
            total.agreed[comparable(value)] += 1
            agreeing += 1
        elif len(new) < len(old) / 2:
            total.missing += 1
        else:
            total.others.append((value, new[0]))
            is_still_there = any(place.is_whole for place in places_of(view, leaves_of(value)[0]))
            forms = {form_of(str(each)) for each in (value, new[0])}
            total.wrong += is_still_there or (len(old) == 1 and len(forms) > 1)
    _add_page(total, len(old), agreeing)


def _count_in_other_entries(old: list[Record], new: list[Record], purpose: str) -> int:
    """Count the values that a list gives to an entry which had none, or which had another's.

    Entries are told apart by another field whose words differ in each, such as a name.
    """
    for key in sorted(old[0].keys() - {purpose}) if len(old) > 1 else ():
        then, now = ({comparable(r.get(key)): r.get(purpose) for r in rs} for rs in (old, new))
        if len(then) == len(old) and not any(map(form_of, then)) and then.keys() & now.keys():
            values = set(map(comparable, now.values()))
            pairs = [(then[name], now[name]) for name in then if is_filled(now.get(name))]
            changed = [was for was, value in pairs if comparable(was) != comparable(value)]
            return sum(not is_filled(was) or comparable(was) in values for was in changed)
    return 0


def _compare_links(
    total: Agreement, witness: Witness, purpose: str, old: set[str], new: set[str]
) -> None:
    """Links may have left the page since. A new one is right if it is like the others."""
    on_the_page = {dedupe_key(url) for _, url in anchors_of(witness.view)}
    expected = (old & (on_the_page | new)) or old
    kinds = {UrlParts.of(url).kind for url in old} if len(old) > 2 else set()
    extra = new - old - {dedupe_key(witness.view.page.url), ""}
    unknown = [url for url in extra if link_checksums([url]) not in witness.known.get(purpose, ())]
    total.wrong += sum(UrlParts.of(url).kind not in kinds for url in unknown)
    total.missing += len(expected - new)
    if expected:
        _add_page(total, len(expected), len(expected & new))


def _add_page(total: Agreement, expected: int, agreeing: int) -> None:
    total.pages += 1
    total.agreeing_pages += agreeing >= 0.6 * expected
    total.expected += expected
    total.agreeing += agreeing


def comparable(value: object) -> str:
    """Return a value as text, less the white space that changes with a page's indentation."""
    if isinstance(value, list):
        return repr(list(map(comparable, value)))
    return (
        " ".join(value.split())
        if isinstance(value, str)
        else msgspec.json.encode(value, enc_hook=str).decode()
    )


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """A parser runs many times here, and what it prints or logs would bury the answer."""
    logging.disable(logging.CRITICAL)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)
