"""Decides whether a finished run is good. Every output waits for this one answer.

A run is good if it raises no alarm, and has lost nothing that the last good run has.
"""

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from crawler.plan import Plan
from model.metadata import LIMITS_CHANGED
from model.reasons import EXCLUDED, GONE, OUTSIDE_FOLDER, REFUSED, STOP_LIMITS, STOPPED, TOO_DEEP
from model.settings import Settings
from model.stored_request import decode_request
from page.generic import parse_page
from persist.analysis.alarms import (
    FEW,
    Norm,
    find_falls,
    find_lost_session,
    find_sure_signs,
    updated_norms,
)
from persist.analysis.comparison import PageState, compare_pages
from persist.analysis.health import Health, Tally
from persist.folder import from_here
from persist.history import History
from persist.items import StoredPage
from persist.stores.store import Store
from support.validation import INVALID

ASSESSMENT = "verdict"  # the metadata's stored name


@dataclass
class RunAssessment:
    """What was decided about a run. It is stored with the run, for later runs and for `status`."""

    health: Health = field(default_factory=Health)
    alarms: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    is_good: bool = False  # its items may replace those of the last good run
    is_accepted: bool = False  # it is good because the user has said so
    is_whole: bool = False  # no failure or limit can have hidden a page from it
    is_limited: bool = False  # it skipped links by its depth, its filters or its page limit
    is_stopped: bool = False  # the site's code ended it early
    is_partial: bool = False  # its limits left out pages that an earlier good run has
    coverage: str = ""  # runs that share this should see the same pages; empty if none should
    norms: dict[str, Norm] = field(default_factory=dict)


@dataclass
class _Failures:
    """How the run's requests ended, where that was not with a page."""

    # The URLs that were refused, and those that are gaps, less those of the last good run.
    refused: dict[str, None] = field(default_factory=dict)
    gaps: dict[str, None] = field(default_factory=dict)
    limits: set[str] = field(default_factory=set)  # the user's own, where they skipped a link
    may_hide_pages: bool = False
    has_unserved: bool = False  # a page is missing because its host did not serve it


def read_assessment(store: Store) -> RunAssessment | None:
    """Return the run's assessment, or None if it has not finished."""
    stored = store.get_metadata(ASSESSMENT)
    return msgspec.json.decode(stored, type=RunAssessment) if stored else None


def assess(plan: Plan, history: History, store: Store, baseline: Store | None) -> RunAssessment:
    """Judge the run in `store` beside the last good one, and store the answer with it."""
    settings, counts, failures = plan.settings, store.counts(), _read_failures(store, baseline)
    result = RunAssessment(Health().update(store), is_accepted=settings.accept)
    result.coverage = _coverage(store, history, failures)
    result.is_limited = bool(failures.limits)
    result.is_stopped = STOPPED in failures.limits
    result.is_whole = not (failures.may_hide_pages or failures.limits)
    if (earlier := history.baseline) and earlier.scope == history.purpose.scope:
        result.is_partial = earlier.is_partial
    norms, before = {}, read_assessment(baseline) if baseline else None
    if baseline and before:
        if plan.site.parser is parse_page:
            _forget_fields(before, result.health)
        norms = _compare(result, store, before, baseline)
    # After a redesign, selectors find nothing or make a parser raise, but the pages still come.
    has_fallen = bool(result.alarms) and not failures.has_unserved
    if not result.alarms and len(failures.gaps) > max(FEW, counts.pages / 10):
        result.alarms.append(_share(failures.gaps, counts.pages, "failed"))
    if not result.alarms and _are_many(len(failures.refused), counts.done):
        result.alarms.append(_share(failures.refused, counts.pages, "were refused"))
    form = result.health.same_form
    is_known = before is not None and before.health.same_form.count > FEW
    if form.count > max(10, counts.done / 2) and not (result.alarms or is_known):
        result.alarms.append(
            f"{form.count:,} of {counts.done:,} pages are one and the same form, as a challenge "
            f"or a login would be. See {form.example}"
        )
    if has_fallen and plan.site.file:
        site = shlex.quote(from_here(Path(plan.site.file)))
        advice = f"If the site was redesigned, `repair {site}` finds new selectors."
        result.alarms[-1] += f"\n  {advice}"
    result.is_good = not result.alarms and counts.items > 0
    if settings.accept:
        result.is_good, result.is_partial, result.alarms, norms = True, False, [], {}
    result.norms = updated_norms(norms, result.health)
    result.remarks = _remarks(result, settings, has_gaps=counts.gaps > 0)
    store.set_metadata(ASSESSMENT, msgspec.json.encode(result).decode())
    return result


def _coverage(store: Store, history: History, failures: _Failures) -> str:
    seeds = store.get_metadata("seeds") or ""
    # Which pages come before a limit, or a Stop, is a matter of chance.
    if (
        store.get_metadata(LIMITS_CHANGED)
        or seeds == "mixed"
        or {*STOP_LIMITS, STOPPED} & failures.limits
    ):
        return ""
    return f"{history.purpose.scope} {seeds}"


def _compare(
    result: RunAssessment, store: Store, before: RunAssessment, baseline: Store
) -> dict[str, Norm]:
    """Add the alarms that the last good run gives cause for. Return the norms that carry on."""
    is_alike = result.coverage != "" and result.coverage == before.coverage
    states: Counter[PageState] = Counter()
    lost = Tally()

    def pages_to_expect() -> Iterator[StoredPage]:
        for page, state in compare_pages(baseline, store):
            states[state] += 1
            if state is PageState.LOST and page.items:
                lost.add(page.asked or page.url, len(page.items))
            if state is not PageState.LEFT_OUT and not is_alike:
                yield page

    expected = Health().add(pages_to_expect())
    result.is_whole = not (
        result.is_limited or states[PageState.LOST] or states[PageState.LEFT_OUT]
    )
    if states[PageState.LEFT_OUT]:
        stopped_sooner = result.is_stopped and not before.is_stopped
        result.is_partial |= stopped_sooner or _has_other_limits(store, baseline)
    if lost.count:
        result.alarms.append(
            f"{lost.count:,} of the last good run's items are missing, because pages that worked "
            f"then have failed, were refused or came back broken. See {lost.example}"
        )
    result.alarms += find_lost_session(before.health if is_alike else expected, result.health)
    if is_alike:
        result.alarms += find_falls(before.norms, result.health)
        return before.norms
    for name, parser in expected.parsers.items():  # of those fields that are still asked for
        asked_for = before.health.parsers[name].filled
        parser.filled = {key: n for key, n in parser.filled.items() if key in asked_for}
    falls = find_falls(updated_norms({}, expected), result.health)
    # On a quiet night the pipeline raises Stop at the first item, though the parser did give one.
    is_quiet = result.is_stopped and result.health.filtered.count and not result.health.has_items
    if not (falls or is_quiet) and states[PageState.LEFT_OUT] > states.total() / 2:
        falls = find_sure_signs(before.health, result.health)
    result.alarms += falls
    return {}


def _has_other_limits(store: Store, baseline: Store) -> bool:
    """Say whether the two runs are of one site, and differ in how much of it they take in."""
    if baseline.get_metadata("target") is None:  # release 0.1.0 noted only these limits
        return baseline.get_metadata("limits") != store.get_metadata("limits")
    is_same_site = baseline.get_metadata("target") == store.get_metadata("target")
    return is_same_site and baseline.get_metadata("scope") != store.get_metadata("scope")


def _forget_fields(before: RunAssessment, health: Health) -> None:
    """A bare URL's items have every --field, so one that they lack has been left out on purpose."""
    for name, parser in health.parsers.items():
        for earlier in (before.norms.get(name), before.health.parsers.get(name)):
            if earlier and parser.items:
                earlier.filled = {k: n for k, n in earlier.filled.items() if k in parser.filled}


def _read_failures(store: Store, baseline: Store | None) -> _Failures:
    failures = _Failures()
    for each in store.failures():
        if each.reason.startswith((*STOP_LIMITS, TOO_DEEP, EXCLUDED, OUTSIDE_FOLDER, STOPPED)):
            failures.limits.add(each.reason.partition(":")[0])
        if (each.is_gap or each.state == "failed") and each.reason not in GONE:
            failures.may_hide_pages = True
            failures.has_unserved |= each.is_gap and each.state == "failed" and not each.detail
            url = decode_request(each.payload).url
            if each.is_gap and not (each.state == "done" and INVALID.match(each.reason)):
                failures.gaps[url] = None
            if each.reason in REFUSED:
                failures.refused[url] = None
    for each in baseline.failures() if baseline and failures.may_hide_pages else ():
        if each.is_gap or each.reason in REFUSED:
            url = decode_request(each.payload).url
            failures.gaps.pop(url, None)
            failures.refused.pop(url, None)
    return failures


def _are_many(refused: int, done: int) -> bool:
    """A site may have a few private links, and a large site has more."""
    return refused > max(10, done / 3) or refused > max(FEW, done)


def _share(urls: dict[str, None], pages: int, what: str) -> str:
    return f"{len(urls):,} of {max(pages, len(urls)):,} pages {what}. See {next(iter(urls))}"


def _remarks(result: RunAssessment, settings: Settings, *, has_gaps: bool) -> list[str]:
    health, remarks = result.health, []
    if result.is_stopped:
        return []
    if not health.has_items and health.filtered.count:
        remarks.append(
            "The pipeline dropped every item. Does each of its functions return the item?"
        )
    elif not health.has_items and not has_gaps:
        remarks.append("No parser gave an item. `try` shows what one finds on a page.")
    elif settings.key and health.has_items and not health.has_identities:
        remarks.append(f"No item has the key {', '.join(settings.key)}, so it had no effect.")
    return remarks
