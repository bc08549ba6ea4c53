"""What the crawler knows that helps a host's circuit breaker (scheduler/breaker.py).

It remembers a page that each host has served, which is the breaker's probe, and it knows how a
page that is refused now fared in the last good run.
"""

import threading

from crawler.assessment import read_assessment
from crawler.request import responses
from crawler.request.links import Links
from model.job import Job, Outcome, TroubleKind
from model.reasons import CHALLENGE, FILTERS, LOGGED_OUT, REFUSED
from model.settings import Settings
from model.stored_request import FetchState, StoredRequest, decode_request
from persist.stores.store import Store
from scheduler.job_queue import BLOCKED, MAX_HOSTS
from support.identity import url_key
from support.urls import host_key, origin_of

PROBE_NOTE = "probe "
ACCEPTED = "accepted"  # in a host's BLOCKED note: the user has said that its failures are final
_PRIVATE = (*REFUSED, LOGGED_OUT)
MAX_SECTIONS = 20_000
NOTED_AFTER = 3  # pages. A broad crawl would fill the store with a note for every host.


class Blocks:
    def __init__(self, settings: Settings, store: Store, baseline: Store | None) -> None:
        self._settings = settings
        self._store = store
        self._baseline = baseline
        self._served: dict[
            str, tuple[int, FetchState]
        ] = {}  # host -> its count, and the best probe
        self._sections: dict[tuple[str, str], FetchState] = {}  # the last page that each has served
        self._news: dict[str, str] = {}
        self._ended_before: dict[str, bool] | None = None  # URL -> whether it is known as private
        self._lock = threading.Lock()

    def remember(self, outcome: Outcome) -> None:
        """The host has served this page."""
        host, trip = outcome.job.host, outcome.job.progress
        outcome.is_served, outcome.section = True, _section(trip.visit)
        with self._lock:
            if len(self._sections) > MAX_SECTIONS:
                self._sections.clear()
            self._sections[host, outcome.section] = trip
            count, best = self._served.pop(host, (0, trip))
            if _can_be_asked_again(trip) or not _can_be_asked_again(best):
                best = trip
            self._served[host] = count + 1, best
            if count + 1 == NOTED_AFTER:
                self._news[PROBE_NOTE + host] = Links.payload(self._probe_of(best))
            if len(self._served) > 4 * MAX_HOSTS:
                del self._served[next(iter(self._served))]

    def take_changes(self) -> dict[str, str]:
        with self._lock:
            news, self._news = self._news, {}
        return news

    def has_served(self, trip: FetchState) -> bool:
        """Say whether the request's origin has served a page in this run, and is waited for."""
        host = host_key(trip.url)
        probe = self._find_probe(host, trip) if self._is_waited_for(host) else None
        return probe is not None and origin_of(probe.url) == origin_of(trip.url)

    def examine(self, outcome: Outcome) -> None:
        """Complete the outcome's trouble, or take it away if there is no use in waiting."""
        trouble, trip, host = outcome.trouble, outcome.job.progress, outcome.job.host
        assert trouble is not None
        probe, trouble.url = self._find_probe(host, trip), url_key(trip.visit.url, trip.visit)
        is_private = self._failures_before().get(trip.visit.url)
        worked_before = is_private is None and self._was_fetched_before(trip.visit)
        if is_private and outcome.reason in _PRIVATE:
            outcome.is_gap, outcome.trouble = False, None
            return
        if trouble.kind.is_refusal:
            outcome.is_gap |= worked_before or trip.visit.method != "GET"  # it is no mere link
        elif is_private is not None:
            trouble.kind = TroubleKind.ERROR  # it failed in the last good run too
        outcome.section = _section(trip.visit)
        if sibling := self._sections.get((host, outcome.section)):
            probe = self._probe_of(sibling)
        is_challenge = outcome.reason.startswith(CHALLENGE)
        trouble.should_work = worked_before or sibling is not None or is_challenge
        if probe is None and not (worked_before and trouble.kind.is_refusal):
            outcome.trouble = None  # a host that never answered fails quickly
        if not self._is_waited_for(host):
            outcome.trouble = None
        elif probe:
            if host in self._served:
                with self._lock:
                    self._news[PROBE_NOTE + host] = Links.payload(probe)
            if trip.robots_url:  # nothing else may be fetched until that has been read
                probe = StoredRequest(f"{origin_of(trip.url)}/robots.txt", kind="ping")
            trouble.probe = Job(host, Links.payload(probe), home=host, is_probe=True)

    def _is_waited_for(self, host: str) -> bool:
        if not self._settings.outage_timeout:
            return False
        return not self._settings.accept or self._store.get_metadata(BLOCKED + host) != ACCEPTED

    def _find_probe(self, host: str, trip: FetchState) -> StoredRequest | None:
        if known := self._served.get(host):
            return self._probe_of(known[1])
        # The run has been resumed, or another node fetched the earlier pages.
        if note := self._store.get_metadata(PROBE_NOTE + host):
            return decode_request(note)
        parent = trip.visit.parent
        if trip.visit.depth and parent.startswith("http") and host_key(parent) == host:
            return StoredRequest(parent, kind="ping")
        return None

    def _probe_of(self, trip: FetchState) -> StoredRequest:
        if _can_be_asked_again(trip):
            return StoredRequest(
                trip.url, headers=dict(responses.what_to_resend(trip)[1] or {}) or None
            )
        path = "/" if self._settings.ignore_robots else "/robots.txt"
        return StoredRequest(origin_of(trip.url) + path, kind="ping")

    def _was_fetched_before(self, visit: StoredRequest) -> bool:
        return bool(self._baseline and self._baseline.seen([url_key(visit.url, visit)]))

    def _failures_before(self) -> dict[str, bool]:
        """The URLs that the last good run could not fetch, and whether each is known as private."""
        if self._ended_before is None:
            ended, baseline = {}, self._baseline
            assessment = read_assessment(baseline) if baseline else None
            is_accepted = assessment is not None and assessment.is_accepted
            for each in baseline.failures() if baseline else ():
                if each.state == "failed" or (each.reason and each.reason not in FILTERS):
                    is_private = each.reason in _PRIVATE and (is_accepted or not each.is_gap)
                    ended[decode_request(each.payload).url] = is_private
            self._ended_before = ended
        return self._ended_before


def blocked_hosts(store: Store) -> dict[str, str]:
    """The hosts that are paused, or were when the crawl stopped, and why."""
    notes = store.metadata_since()[1].items()
    paused = {name: why for name, why in notes if name.startswith(BLOCKED) and why != ACCEPTED}
    return {name.removeprefix(BLOCKED): why for name, why in paused.items() if why}


def _can_be_asked_again(trip: FetchState) -> bool:
    """A POST may change something, and a download may be large."""
    return trip.visit.method == "GET" and trip.visit.kind == "page"


def _section(visit: StoredRequest) -> str:
    """Pages of one parser, in one top folder, are likely to be served or refused alike."""
    folder, slash, _ = visit.url.partition("?")[0].split("/", 3)[3].rstrip("/").partition("/")
    return f"{visit.parser} {folder}" if slash and not folder.isdigit() else visit.parser
