"""What the crawler knows that helps a host's circuit breaker (scheduler/breaker.py).

It remembers a page that each host has served, which is the breaker's probe, and it knows how a
page that is refused now fared in the last good run.
"""

import threading

from msgspec.structs import replace

from crawler.assessment import read_assessment
from crawler.request.redirects import what_to_resend
from model.job import HostProblem, Job, Outcome, ProblemKind
from model.reasons import CHALLENGE, FILTERS, LOGGED_OUT, NO_ROBOTS, REFUSED
from model.settings import Settings
from model.stored_request import CrawlJob, StoredRequest, decode_request, encode_request
from persist.stores.store import Store
from scheduler.job_queue import BLOCKED, MAX_HOSTS
from support.identity import url_key
from support.urls import host_key, origin_of

PROBE = "probe "  # with a host's name, the metadata that holds its probe
ACCEPTED = "accepted"  # in a host's BLOCKED metadata: the user has said that its failures are final
_PRIVATE = (*REFUSED, LOGGED_OUT)
MAX_SECTIONS = 20_000
STORED_AFTER = 3  # pages. A broad crawl would otherwise store a probe for every host.


class Blocks:
    """Remembers what each host has served, and adds that knowledge to a failure."""

    def __init__(self, settings: Settings, store: Store, baseline: Store | None) -> None:
        self._settings = settings
        self._store = store
        self._baseline = baseline
        self._served: dict[str, tuple[int, CrawlJob]] = {}  # host -> its count, and the best probe
        self._sections: dict[tuple[str, str], CrawlJob] = {}  # the last page that each has served
        self._changes: dict[str, str] = {}
        self._ended_before: dict[str, bool] | None = None  # URL -> whether it is known as private
        self._lock = threading.Lock()

    def remember_served(self, job: CrawlJob) -> str:
        """Note that the host has served this page, and return the page's section."""
        section = _section(job.request)
        with self._lock:
            if len(self._sections) > MAX_SECTIONS:
                self._sections.clear()
            self._sections[job.host, section] = job
            count, best = self._served.pop(job.host, (0, job))
            if _can_be_asked_again(job) or not _can_be_asked_again(best):
                best = job
            self._served[job.host] = count + 1, best
            if count + 1 == STORED_AFTER:
                self._changes[PROBE + job.host] = encode_request(self._probe_of(best))
            if len(self._served) > 4 * MAX_HOSTS:
                del self._served[next(iter(self._served))]
        return section

    def take_changes(self) -> dict[str, str]:
        """Return the probes that are not stored yet, as metadata."""
        with self._lock:
            changes, self._changes = self._changes, {}
        return changes

    def has_served(self, job: CrawlJob) -> bool:
        """Say whether the job's origin has served a page in this run, and is waited for."""
        host = host_key(job.url)
        probe = self._find_probe(host, job.request) if self._is_waited_for(host) else None
        return probe is not None and origin_of(probe.url) == origin_of(job.url)

    def examine(self, job: CrawlJob, outcome: Outcome) -> Outcome:
        """Complete the outcome's problem, or take it away if there is no use in waiting."""
        assert outcome.problem is not None
        request, kind = job.request, outcome.problem.kind
        failed_before = request.url in self._failures_before()
        was_private = failed_before and self._failures_before()[request.url]
        if was_private and outcome.reason in _PRIVATE:
            return replace(outcome, is_gap=False, problem=None)
        worked_before = not failed_before and self._was_fetched_before(request)
        if kind.is_refusal and (worked_before or request.method != "GET"):
            outcome = replace(outcome, is_gap=True)  # data is missing, so this is no private link
        elif not kind.is_refusal and failed_before:
            kind = ProblemKind.ERROR  # the page is probably broken by itself
        section = _section(request)
        sibling = self._sections.get((job.host, section))
        probe = self._probe_of(sibling) if sibling else self._find_probe(job.host, request)
        # A host that has never answered fails quickly, unless it is known to be blocking us.
        is_blocking = kind is ProblemKind.BLOCKED or (worked_before and kind.is_refusal)
        if not (probe or is_blocking) or not self._is_waited_for(job.host):
            return replace(outcome, section=section, problem=None)
        should_work = worked_before or sibling is not None or outcome.reason.startswith(CHALLENGE)
        probe_job = self._probe_job(job, probe, outcome) if probe else None
        problem = HostProblem(kind, url_key(request.url, request), probe_job, should_work)
        return replace(outcome, section=section, problem=problem)

    def _probe_job(self, job: CrawlJob, probe: StoredRequest, outcome: Outcome) -> Job:
        if job.host in self._served:
            with self._lock:
                self._changes[PROBE + job.host] = encode_request(probe)
        # A probe goes the way that has failed. But if a request's own proxy has given no answer,
        # it goes the way that has worked, so that one dead proxy does not pause the whole host.
        is_outage = outcome.problem is not None and outcome.problem.kind is ProblemKind.OUTAGE
        proxy = probe.proxy if job.request.proxy and is_outage else job.request.proxy
        if outcome.reason.startswith(NO_ROBOTS):  # nothing else may be fetched before that
            probe = StoredRequest(f"{origin_of(job.url)}/robots.txt", kind="ping")
        probe = replace(probe, proxy=proxy)
        return Job(job.host, encode_request(probe), first_host=job.host, is_probe=True)

    def _is_waited_for(self, host: str) -> bool:
        if not self._settings.outage_timeout:
            return False
        return not self._settings.accept or self._store.get_metadata(BLOCKED + host) != ACCEPTED

    def _find_probe(self, host: str, failed: StoredRequest) -> StoredRequest | None:
        if known := self._served.get(host):
            return self._probe_of(known[1])
        # The run has been resumed, or another node fetched the earlier pages.
        if stored := self._store.get_metadata(PROBE + host):
            return decode_request(stored)
        if failed.depth and failed.parent.startswith("http") and host_key(failed.parent) == host:
            return StoredRequest(failed.parent, kind="ping", proxy=failed.proxy)
        return None

    def _probe_of(self, served: CrawlJob) -> StoredRequest:
        proxy = served.request.proxy
        if _can_be_asked_again(served):
            headers = what_to_resend(served)[1] or None
            return StoredRequest(served.url, headers=headers, parent=served.referrer, proxy=proxy)
        path = "/" if self._settings.ignore_robots else "/robots.txt"
        return StoredRequest(origin_of(served.url) + path, kind="ping", proxy=proxy)

    def _was_fetched_before(self, request: StoredRequest) -> bool:
        return bool(self._baseline and self._baseline.seen([url_key(request.url, request)]))

    def _failures_before(self) -> dict[str, bool]:
        """Return the URLs that the last good run could not fetch, and whether each is private."""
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
    """Return the hosts that are paused, or were when the crawl stopped, and why."""
    _, metadata = store.metadata_since()
    return {
        name.removeprefix(BLOCKED): why
        for name, why in metadata.items()
        if name.startswith(BLOCKED) and why not in ("", ACCEPTED)
    }


def _can_be_asked_again(job: CrawlJob) -> bool:
    """A POST may change something, and a download may be large."""
    return job.request.method == "GET" and job.request.kind == "page"


def _section(request: StoredRequest) -> str:
    """Pages of one parser, in one top folder, are likely to be served or refused alike."""
    path = request.url.partition("?")[0].split("/", 3)[3]
    folder, slash, _ = path.rstrip("/").partition("/")
    return f"{request.parser} {folder}" if slash and not folder.isdigit() else request.parser
