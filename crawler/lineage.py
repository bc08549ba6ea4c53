"""Which crawl a command runs in, and which earlier run it follows.

A trial steps aside from the full crawl. An edited command may get a crawl folder of its own, yet it
follows the crawl that it was edited from: it is judged beside that crawl's last good run, and takes
over its rows in a database.
"""

import contextlib
import itertools
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from crawler.crawl_identity import output_digest, start_digest
from crawler.plan import Plan
from persist.finding import label_of, local_crawls
from persist.folder import LABEL, CrawlFolder, Label
from persist.history import History
from persist.outputs.registry import is_file, is_replaced_whole
from persist.stores.store import Store
from support.urls import WEB_SCHEMES, typed_url


def choose_folder(plan: Plan) -> None:
    """Move a trial's plan out of a crawl in which it could disturb a full crawl or a paused one."""
    crawl = plan.folder
    if not plan.purpose.trial or plan.settings.replay:
        return
    history = crawl.history()
    # With --start alone it may be this very crawl's crawl, or one more node of a running crawl.
    if plan.is_only_elsewhere and (
        (history.purpose.target == plan.purpose.target and history.has_full_run)
        or (history.state == "unfinished" and crawl.is_being_run(history.current))
    ):
        plan.join(history.purpose)
        return
    for number in itertools.count(1):
        is_anothers = history.state == "unfinished" and history.purpose.trial != plan.purpose.trial
        if not (history.has_full_run or is_anothers):
            return
        plan.move_to(crawl.inside("trial" if number == 1 else f"trial-{number}"))
        history = plan.folder.history()


@contextlib.contextmanager
def open_baseline(plan: Plan, history: History) -> Iterator[Store | None]:
    """Open the good run that the current one is judged beside, if there is one."""
    folder, run = plan.folder, history.baseline.number if history.baseline else 0
    for other in _predecessors(plan) if not run else ():
        if other.is_baseline and (run := other.folder.history().last_good):
            folder = other.folder
            break
    if not run:
        yield None
        return
    with contextlib.closing(folder.open(run)) as store:
        yield store


def ownership(plan: Plan) -> dict[str, str]:
    """Return the metadata that tell a database or a topic whose items the next run's are.

    "source" names the owner. "reach" is what all that owner's runs have started from, or "mixed".
    "kafka site" goes into the keys of messages, and is empty for a crawl that release 0.1.0 began.
    """
    owner = plan.owner
    others = (other.folder for other in _predecessors(plan) if other.owns_rows)
    for folder in itertools.chain([plan.folder], others):
        for run in sorted(folder.history().runs, reverse=True):
            with contextlib.closing(folder.open(run)) as store:
                source, reach, site = map(store.get_metadata, ("source", "reach", "kafka site"))
            if not source:
                continue
            if reach is None:
                reach = owner.reach if source == owner.source else "mixed"
            elif reach != owner.reach and not plan.purpose.trial:
                reach = "mixed"
            return {"source": source, "reach": reach, "kafka site": site or ""}
    return {"source": owner.source, "reach": owner.reach, "kafka site": owner.host}


class Predecessor(NamedTuple):
    """An earlier crawl that this one is a trial or an edit of."""

    folder: CrawlFolder
    owns_rows: bool  # this crawl takes over its rows in a database
    is_baseline: bool  # this crawl is about to replace what it wrote


def _predecessors(plan: Plan) -> Iterator[Predecessor]:
    """Yield the crawls that this one is a trial or an edit of, the closest first."""
    full = plan.full_crawl
    if (
        full
        and full.name != plan.folder.name
        and (full.backend.is_distributed or (full.path / LABEL).exists())
    ):
        yield Predecessor(full, owns_rows=True, is_baseline=True)
    if not plan.folder.backend.is_durable:
        return
    new = plan.label(None)
    files = {output_digest(each) for each in plan.outputs if is_replaced_whole(each)}
    labels = {crawl: _with_command_read(label_of(crawl)) for crawl in local_crawls()}
    related = [crawl for crawl, old in labels.items() if _overlap(new.starts, old.starts)]
    for crawl in sorted(related, key=lambda crawl: (crawl / LABEL).stat().st_mtime, reverse=True):
        old = labels[crawl]
        if old.name == new.name or old.queue != new.queue:
            continue
        is_edit = _is_edit(new, old)
        shared = set(new.outputs) & set(old.outputs) if is_edit else files & set(old.outputs)
        is_baseline = bool(shared) and (bool(plan.purpose.trial) or not old.is_trial)
        yield Predecessor(CrawlFolder(old.name, plan.folder.queue, crawl), is_edit, is_baseline)


def _is_edit(new: Label, old: Label) -> bool:
    if new.site != old.site:
        return bool(old.site and new.site) and not Path(old.site).exists()  # it has been renamed
    # Bare URLs whose fields, or whose links, have nothing in common are after different things.
    pairs = (new.fields, old.fields), (new.follow, old.follow)
    return all(_overlap(ours, theirs) or not (ours and theirs) for ours, theirs in pairs)


def _overlap(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    return not set(one).isdisjoint(other)


def _with_command_read(label: Label) -> Label:
    """Release 0.1.0 kept only the command, in which a bare URL's start and options can be found."""
    if label.starts or not label.command or not label.site.endswith("generic.py"):
        return label
    folder, *words = label.command
    words = [part for w in words for part in (w.split("=", 1) if w.startswith("--") else [w])]

    def values(*options: str) -> list[str]:
        return [value for option, value in itertools.pairwise(words) if option in options]

    starts = [typed_url(word) for word in words if word.startswith(WEB_SCHEMES)]
    outputs = [os.path.join(folder, o) if is_file(o) else o for o in values("-o", "--output")]
    return replace(
        label,
        site="",
        starts=tuple(map(start_digest, [*map(os.path.basename, values("--seeds")), *starts])),
        fields=tuple(field.partition("=")[0].strip() for field in values("--field")),
        follow=tuple(css.strip() for each in values("--follow") for css in each.split(",")),
        outputs=tuple(map(output_digest, outputs)),
    )
