"""Decides whether a finished run is good. Every output waits for this one answer.

A run is good if it raises no alarm, and has lost nothing that the last good run has.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from model.reasons import EXCLUDED, GONE, PAGE_LIMIT, REFUSED, TOO_DEEP
from model.settings import Settings
from model.visit import decode_visit
from persist.alarms import FEW, Norm, find_falls, find_sure_signs, raised
from persist.comparison import Fate, may_lose_a_page, page_fates
from persist.health import Health, Tally
from persist.items import StoredPage
from scheduler.backlog import Store

NOTE = "verdict"


@dataclass
class Assessment:
    """It is stored with the run, for later runs and for `status`."""

    health: Health = field(default_factory=Health)
    alarms: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    is_good: bool = False  # its items may replace those of the last good run
    is_accepted: bool = False  # it is good because the user has said so
    is_whole: bool = False  # no failure or limit can have hidden a page from it
    is_partial: bool = False  # its limits left out pages that an earlier good run has
    coverage: str = ""  # runs that share this should see the same pages; empty if none should
    norms: dict[str, Norm] = field(default_factory=dict)


@dataclass
class _Endings:
    """How the run's requests ended, where that was not with a page."""

    refused: Tally = field(default_factory=Tally)  # and not known to be private from a good run
    gaps: Tally = field(default_factory=Tally)
    reasons: set[str] = field(default_factory=set)  # of the skips by the user's own limits
    may_hide_pages: bool = False


def read_assessment(store: Store) -> Assessment | None:
    note = store.note(NOTE)
    return msgspec.json.decode(note, type=Assessment) if note else None


def assess(store: Store, baseline: Store | None, settings: Settings, coverage: str) -> Assessment:
    """Judge the run in `store` beside the last good one, and store the answer with it."""
    endings = _read_endings(store, baseline)
    if PAGE_LIMIT in endings.reasons:
        coverage = ""  # which pages come before the limit is a matter of chance
    result = Assessment(Health().update(store), coverage=coverage, is_accepted=settings.accept)
    result.is_whole = not (endings.may_hide_pages or endings.reasons)
    before = read_assessment(baseline) if baseline else None
    counts, norms = store.counts(), {}
    if baseline and before:
        norms = _compare(result, store, before, baseline)
    elif endings.gaps.count > max(FEW, counts.pages / 10):
        result.alarms.append(_share(endings.gaps, counts.pages, "failed"))
    if _are_many(endings.refused.count, counts.done) and not result.alarms:
        result.alarms.append(_share(endings.refused, counts.pages, "were refused"))
    # With nothing to compare it with, an empty run must not take the place of any data.
    is_explained = before is not None and any(p.items for p in before.health.parsers.values())
    result.is_good = not result.alarms and (counts.items > 0 or is_explained)
    if settings.accept:
        result.is_good, result.is_partial, result.alarms, norms = True, False, [], {}
    result.norms = raised(norms, result.health)
    result.remarks = _remarks(result, settings, has_gaps=counts.gaps > 0)
    store.set_note(NOTE, msgspec.json.encode(result).decode())
    return result


def _compare(
    result: Assessment, store: Store, before: Assessment, baseline: Store
) -> dict[str, Norm]:
    """Add the alarms that the last good run gives cause for. Return the norms that carry on."""
    is_alike = result.coverage != "" and result.coverage == before.coverage
    is_same_scope = store.note("scope") == baseline.note("scope")
    is_narrowed = not is_same_scope and baseline.note("target") in (None, store.note("target"))
    result.is_partial = is_same_scope and before.is_partial
    expected, lost = Health(), Tally()

    def pages_to_expect() -> Iterator[StoredPage]:
        for page, fate in page_fates(baseline, store):
            if fate is Fate.LOST and page.items:
                lost.count += len(page.items)
                lost.example = lost.example or page.asked or page.url
            if fate is Fate.LEFT_OUT:
                result.is_partial |= is_narrowed
            elif not is_alike:
                yield page

    if not is_alike or any(map(may_lose_a_page, store.setbacks())):
        expected.add(pages_to_expect())
    if lost.count:
        result.alarms.append(
            f"{lost.count:,} of the last good run's items are missing, because pages that worked "
            f"then have failed or were refused. See {lost.example}"
        )
    if is_alike:
        result.alarms += find_falls(before.norms, result.health)
        return before.norms
    falls = find_falls(raised({}, expected), result.health)
    result.alarms += falls or find_sure_signs(before.health, result.health)
    return {}


def _read_endings(store: Store, baseline: Store | None) -> _Endings:
    endings, private = _Endings(), None
    for each in store.setbacks():
        if each.reason in (PAGE_LIMIT, TOO_DEEP) or each.reason.startswith(EXCLUDED):
            endings.reasons.add(each.reason)
        if not (each.is_gap or each.state == "failed") or each.reason in GONE:
            continue
        endings.may_hide_pages = True
        url = decode_visit(each.payload).url
        if each.is_gap:
            endings.gaps = Tally(endings.gaps.count + 1, endings.gaps.example or url)
        if each.reason in REFUSED:
            private = _refused_urls(baseline) if private is None else private
            if url not in private:
                endings.refused = Tally(endings.refused.count + 1, endings.refused.example or url)
    return endings


def _refused_urls(store: Store | None) -> set[str]:
    setbacks = store.setbacks() if store else ()
    return {decode_visit(each.payload).url for each in setbacks if each.reason in REFUSED}


def _are_many(refused: int, done: int) -> bool:
    """A site may have a few private links, and a large site has more."""
    return refused > max(10, done / 3) or refused > max(FEW, done)


def _share(tally: Tally, pages: int, what: str) -> str:
    return f"{tally.count:,} of {max(pages, tally.count):,} pages {what}. See {tally.example}"


def _remarks(result: Assessment, settings: Settings, *, has_gaps: bool) -> list[str]:
    health, remarks = result.health, []
    has_items = any(parser.items for parser in health.parsers.values())
    if not has_items and not has_gaps:
        remarks.append("No parser gave an item. `try` shows what one finds on a page.")
    elif settings.key and has_items and not health.has_identities:
        remarks.append(f"No item has the key {', '.join(settings.key)}, so it had no effect.")
    return remarks
