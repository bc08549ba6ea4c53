"""Obeys robots.txt. The first job for an origin fetches that file before its own page."""

from collections.abc import Callable

from msgspec.structs import replace

from crawler.request import responses
from crawler.request.hooks import Hooks
from fetcher.errors import FetchError, ForbiddenError, TransientError
from fetcher.fetcher import Fetcher
from fetcher.policy.robots import MAX_REDIRECTS, Robots
from model.http import REFUSED_STATUSES, HttpRequest, HttpResponse
from model.job import HostProblem, Job, Outcome, ProblemKind, State
from model.reasons import FORBIDDEN, NO_ROBOTS
from model.settings import MB, Settings
from model.stored_request import CrawlJob
from scheduler.retry import backoff, retry_or_fail
from support.urls import origin_of, resolve, split_credentials


class RobotsPolicy:
    """Says which URLs may be fetched, and has jobs fetch the rules that are not known yet."""

    def __init__(
        self,
        settings: Settings,
        fetcher: Fetcher,
        hooks: Hooks,
        has_served: Callable[[CrawlJob], bool],
    ) -> None:
        self._settings = settings
        self._fetcher = fetcher
        self._hooks = hooks
        self._has_served = has_served
        self._known = Robots(str(fetcher.credentials.public["User-Agent"]))

    def allows(self, url: str) -> bool | None:
        """Say whether the URL may be fetched. None means that robots.txt must be read first."""
        if self._settings.ignore_robots:
            return True
        rules = self._known.rules(origin_of(url))
        if rules is None:
            return None
        return not rules.unreachable and rules.allows(url)

    def outcome_of_forbidden(self, job: Job, url: str) -> Outcome:
        """Return the outcome for a job whose URL is not allowed."""
        rules = self._known.rules(origin_of(url))
        if rules and rules.unreachable:
            return responses.failure(job, f"{NO_ROBOTS}: {rules.unreachable}")
        return Outcome(job, State.SKIPPED, FORBIDDEN)

    def crawl_delay(self, url: str) -> float | None:
        """Return the origin's Crawl-delay, or None if its robots.txt has not been read."""
        if self._settings.ignore_robots:
            return 0.0
        rules = self._known.rules(origin_of(url))
        return rules.delay if rules else None

    def sitemaps(self, url: str) -> list[str]:
        """Return the sitemaps that the origin's robots.txt names."""
        rules = self._known.rules(origin_of(url))
        listed = rules.parsed.sitemaps if rules and rules.parsed else ()
        return [found for each in listed if (found := resolve(url, each))]

    def was_served(self, url: str) -> bool:
        """Say whether this is a robots.txt that its host did not refuse when it was read."""
        rules = self._known.rules(origin_of(url)) if url.endswith("/robots.txt") else None
        return rules is not None and rules.status not in (0, *REFUSED_STATUSES)

    def must_read(self, job: CrawlJob) -> bool:
        """Say whether the job's next request must be for robots.txt."""
        is_needed = not self._settings.ignore_robots or job.request.kind == "find sitemaps"
        return is_needed and self._known.rules(origin_of(job.url)) is None

    def request_for(self, job: CrawlJob) -> HttpRequest:
        """Return that request, ready to send."""
        url = job.robots_url or f"{origin_of(job.url)}/robots.txt"
        request = self._fetcher.prepare(HttpRequest(url, max_size=32 * MB, proxy=job.request.proxy))
        return self._hooks.before_own_request(request)

    def read(self, job: CrawlJob, response: HttpResponse) -> Outcome:
        """Learn the rules from the response to that request, and send the job round again."""
        url = job.robots_url or f"{origin_of(job.url)}/robots.txt"
        target = resolve(url, response.location) if response.location else None
        if target and job.robots_redirects < MAX_REDIRECTS:
            url, count = split_credentials(target)[0], job.robots_redirects + 1
            job = replace(job, robots_url=url, robots_redirects=count)
            return Outcome(job, State.AGAIN, "robots.txt redirects")
        if response.status == 429 or response.status >= 500:
            # The server is there, so it gets a few tries however few the pages get.
            tries, pause = max(self._settings.retries, 3), responses.retry_after(response.headers)
            return self._try_again(job, f"HTTP {response.status}", tries, pause)
        body = response.body if 200 <= response.status < 300 else b""
        self._known.learn(origin_of(job.url), body, response.status)
        job = replace(job, robots_url="", robots_redirects=0)
        return Outcome(job, State.AGAIN, "read robots.txt first")

    def failed(self, job: CrawlJob, error: FetchError) -> Outcome:
        """Return the outcome for a job whose request for robots.txt got no response."""
        if isinstance(error, ForbiddenError) and not job.robots_redirects:
            return responses.of_error(job, error, self._settings)  # the host itself is off limits
        tries = self._settings.retries if isinstance(error, TransientError) else 0
        return self._try_again(job, str(error), tries, 0.0)

    def _try_again(self, job: CrawlJob, why: str, tries: int, pause: float) -> Outcome:
        """The whole host waits, so that no other job is spent while its rules are unknown."""
        reason = f"{NO_ROBOTS}: {why}"
        if self._has_served(job):
            # The run was resumed in an outage, which the host's circuit breaker waits out.
            outcome = retry_or_fail(job, tries, reason)
            return replace(outcome, pause=pause, problem=HostProblem(ProblemKind.OUTAGE))
        job = replace(job, robots_url="", robots_redirects=0, proxies_tried=0)
        if job.robots_attempts >= tries:
            self._known.give_up(origin_of(job.url), why)
            return Outcome(job, State.AGAIN, reason)
        pause = max(pause, backoff(job.robots_attempts))
        job = replace(job, robots_attempts=job.robots_attempts + 1)
        return Outcome(job, State.AGAIN, reason, pause=pause)
