"""Judges a finished run beside the last good one."""

import contextlib
from dataclasses import dataclass, field

import msgspec

from crawler.links import PAGE_LIMIT, TOO_DEEP
from crawler.plan import Plan
from model.settings import Settings
from persist.diff import GONE
from persist.folder import History, JobFolder
from persist.health import Health, find_alarms
from scheduler.backlog import Store

LIMITS = "limits"  # a note: those that the run began with


@dataclass
class Verdict:
    """Stored with the run, for the next run and for `status`."""

    health: Health = field(default_factory=Health)
    filters: str = ""  # the user's own limits on what is in scope
    alarms: list[str] = field(default_factory=list)
    is_sound: bool = True  # its items may replace the last export
    is_whole: bool = True  # it saw everything that the last good run would have
    is_baseline: bool = True
    remarks: list[str] = field(default_factory=list)


def read_verdict(folder: JobFolder, run: int) -> Verdict | None:
    if not run:
        return None
    with contextlib.closing(folder.open(run)) as store:
        note = store.note("verdict")
    return msgspec.json.decode(note, type=Verdict) if note else None


def limits_of(settings: Settings) -> str:
    return repr((settings.include, settings.exclude, settings.allow_host, settings.depth))


def judge(plan: Plan, history: History, store: Store) -> Verdict:
    settings, counts = plan.settings, store.counts()
    filters = repr((settings.include, settings.exclude, settings.allow_host))
    verdict = Verdict(Health().update(store), filters)
    before = None if settings.accept else read_verdict(plan.folder, history.baseline)
    limited = settings.max_pages is not None or settings.depth is not None
    cut_short = limited and any(s.reason in (PAGE_LIMIT, TOO_DEEP) for s in store.setbacks())
    cut_short = cut_short or (before is not None and before.filters != filters)
    cut_short = cut_short or store.note(LIMITS) != limits_of(settings)
    expected = 0
    if before:
        verdict.alarms = find_alarms(verdict.health, before.health, cut_short=cut_short)
        expected = (
            0 if cut_short else sum(parser.items for parser in before.health.parsers.values())
        )
    much_is_missing = counts.gaps > 0 and counts.items < max(0.9 * expected, 1)
    verdict.is_sound = settings.accept or not (verdict.alarms or much_is_missing)
    failures = (setback for setback in store.setbacks() if setback.state == "failed")
    is_hidden = counts.failed and any(failure.reason not in GONE for failure in failures)
    verdict.is_whole = not (cut_short or counts.gaps or is_hidden)
    verdict.is_baseline = settings.accept or (verdict.is_sound and not cut_short)
    if not counts.items and not counts.gaps:
        verdict.remarks.append("No parser gave an item. `try` shows what one finds on a page.")
    elif settings.key and counts.items and not verdict.health.has_identities:
        verdict.remarks.append(
            f"No item has the key {', '.join(settings.key)}, so it had no effect."
        )
    if cut_short and before:
        verdict.remarks.append(
            "This run saw a part of the site, so its output files hold only that part. "
            "`export --last-good -o FILE` writes the whole again."
        )
    store.set_note("verdict", msgspec.json.encode(verdict).decode())
    return verdict
