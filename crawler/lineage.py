"""Which job a command runs in, and which earlier run it follows.

A trial steps aside from the full crawl. An edited command may get a job folder of its own, yet it
follows the job that it was edited from: it is judged beside that job's last good run, and takes
over its rows in a database.
"""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from crawler.plan import Plan
from persist.finding import label_of, local_jobs
from persist.folder import LABEL, JobFolder, Label
from persist.history import History
from scheduler.backlog import Store


def choose_folder(plan: Plan) -> None:
    """Move a trial's plan out of a job in which it could disturb a full crawl or a paused one."""
    job = plan.folder
    if not plan.purpose.trial or plan.settings.replay:
        return
    history = job.history()
    if plan.joins_by_name and history.state == "unfinished" and job.is_being_run(history.current):
        plan.purpose = replace(plan.purpose, trial=history.purpose.trial)  # it is one more node
        return
    for number in itertools.count(1):
        is_anothers = history.state == "unfinished" and history.purpose.trial != plan.purpose.trial
        if not (history.has_full_run or is_anothers):
            return
        plan.folder = job.inside("trial" if number == 1 else f"trial-{number}")
        history = plan.folder.history()


@contextlib.contextmanager
def open_baseline(plan: Plan, history: History) -> Iterator[Store | None]:
    """Open the good run that the current one is judged beside, if there is one."""
    folder, run = plan.folder, history.baseline.number if history.baseline else 0
    for other, shares_an_output in _forerunners(plan) if not run else ():
        if shares_an_output and (run := other.history().last_good):
            folder = other
            break
    if not run:
        yield None
        return
    with contextlib.closing(folder.open(run)) as store:
        yield store


def ownership(plan: Plan) -> dict[str, str]:
    """Return the notes that tell a database whose rows the next run's are.

    "source" names the owner. "reach" is what all that owner's runs have started from, or "mixed".
    """
    others = (folder for folder, _ in _forerunners(plan))
    for folder in itertools.chain([plan.folder], others):
        for run in sorted(folder.history().runs, reverse=True):
            with contextlib.closing(folder.open(run)) as store:
                source, reach = store.note("source"), store.note("reach")
            if source:
                is_same = reach == plan.reach or (reach is None and source == plan.source)
                is_same = is_same or (reach is not None and bool(plan.purpose.trial))
                return {"source": source, "reach": (reach or plan.reach) if is_same else "mixed"}
    return {"source": plan.source, "reach": plan.reach}


def _forerunners(plan: Plan) -> Iterator[tuple[JobFolder, bool]]:
    """Yield the jobs that this one is a trial or an edit of, and whether they share its data."""
    full = plan.full_crawl
    if full and full.name != plan.folder.name and (full.is_fleet or (full.path / LABEL).exists()):
        yield full, True
    if plan.folder.queue == "memory":
        return
    ours = plan.label(None)
    labels = [(job, label_of(job)) for job in local_jobs()]
    labels.sort(key=lambda pair: (pair[0] / LABEL).stat().st_mtime, reverse=True)
    for job, label in labels:
        if label.name != ours.name and label.queue == ours.queue and _is_edit(ours, label):
            shares_an_output = not set(ours.outputs).isdisjoint(label.outputs)
            yield JobFolder(label.name, plan.folder.queue, job), shares_an_output


def _is_edit(new: Label, old: Label) -> bool:
    if set(new.starts).isdisjoint(old.starts):
        return False
    if new.site != old.site:
        return not Path(old.site).exists()  # the file has been renamed
    # Bare URLs whose fields have nothing in common are after different things.
    return not (new.fields and old.fields) or not set(new.fields).isdisjoint(old.fields)
