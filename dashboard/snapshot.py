"""How a crawl or a task queue stands at one moment."""

from dataclasses import dataclass, field, replace

import msgspec

from crawler.assessment import RunAssessment, read_assessment
from crawler.lifecycle.phases import ALIVE, WRITING, is_in_phase
from crawler.request.blocks import blocked_hosts
from model.job import Counts
from model.metadata import ENDING, RETRIED
from persist.analysis.pace import Pace, read_pace, recent_pace
from persist.folder import CrawlFolder
from persist.history import History
from persist.search.index import identity_of
from persist.stores.store import TaskStore


@dataclass
class Snapshot:
    """All that a job's pages show at their top. The last fields are a crawl's only."""

    state: str
    counts: Counts = field(default_factory=Counts)
    nodes: dict[str, str] = field(default_factory=dict)
    pace: list[Pace] = field(default_factory=list)
    history: History = field(default_factory=History)
    run: str = ""  # tells the run, as its items stand, from any other
    retried: str = ""
    blocked: dict[str, str] = field(default_factory=dict)  # why, by host
    assessment: RunAssessment | None = None
    ending: dict[str, list[str]] = field(default_factory=dict)  # its outputs, and remarks on them

    @property
    def rate(self) -> float:
        """The jobs a second of late."""
        return recent_pace(self.pace).jobs if self.state == "running" else 0.0

    @property
    def has_ended(self) -> bool:
        """Whether the crawl's run has come to its end."""
        return self.state.startswith("finished")


def of_queue(store: TaskStore) -> Snapshot:
    """Read a task queue's state."""
    now = _counted(store, store.nodes())
    if not now.nodes:
        now.state = "no workers"
    elif now.state == "running" and not now.counts.waiting + now.counts.running:
        now.state = "idle"
    return now


def of_crawl(folder: CrawlFolder) -> Snapshot:
    """Read the state of a crawl's latest run."""
    is_locked = folder.is_locked()  # first, or a run that ends meanwhile would look stopped
    history = folder.history()
    if not history.current:
        return Snapshot("starting" if is_locked else "stopped")
    with folder.opened(history.current) as store:
        is_distributed = folder.backend.is_distributed
        now = _counted(store, store.nodes() if is_locked or is_distributed else {})
        now.history, now.run = history, identity_of(store)
        now.retried = store.get_metadata(RETRIED) or ""
        is_alive = is_locked or (is_distributed and is_in_phase(store, ALIVE))
        if history.state == "failed":
            now.state = "failed"
        elif history.state != "unfinished":
            now.assessment = read_assessment(store)
            now.ending = msgspec.json.decode(store.get_metadata(ENDING) or "{}")
            has_alarm = now.assessment and now.assessment.alarms
            now.state = "finished with an alarm" if has_alarm else "finished"
        elif is_alive and is_in_phase(store, WRITING):
            now.state = "writing output"
        elif is_alive and not now.nodes:
            now.state = "starting"
        else:
            now.blocked = blocked_hosts(store)
            if not now.nodes:
                now.state = "blocked" if now.blocked else "stopped"
            elif now.state == "running" and now.blocked and _has_stalled(now):
                now.state = "blocked"
    return now


def _counted(store: TaskStore, nodes: dict[str, str]) -> Snapshot:
    counts = store.counts()
    if not nodes:  # what a killed process held is waiting again
        counts = replace(counts, running=0)
    state = "paused" if store.get_metadata("paused") else "running"
    return Snapshot(state, counts, nodes, read_pace(store))


def _has_stalled(now: Snapshot) -> bool:
    """Say whether no host but the blocked ones is being asked for anything."""
    statuses = (msgspec.json.decode(status or "{}") for status in now.nodes.values())
    hosts = [host for status in statuses for host in status.get("hosts", ())]
    return not any(
        host["busy"] or host["rate"] for host in hosts if host["name"] not in now.blocked
    )
