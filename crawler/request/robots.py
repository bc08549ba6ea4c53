"""robots.txt as a step of the crawl: the first job for an origin spends its turns fetching it."""

import time
from collections.abc import Callable

from crawler.request import responses
from fetcher.errors import FetchError, RefusedError, TransientError
from fetcher.fetcher import Fetcher
from fetcher.policy import robots
from fetcher.policy.robots import RobotRules, Robots
from model.http import HttpRequest, HttpResponse
from model.job import Job, Outcome, State, Trouble, TroubleKind
from model.reasons import FORBIDDEN, REFUSED
from model.settings import MB, Settings
from model.stored_request import FetchState, StoredRequest
from scheduler.job_queue import RateLimiter
from scheduler.retry import backoff, retry_or_fail
from support.urls import host_key, origin_of, resolve, split_credentials


class Politeness:
    def __init__(
        self, settings: Settings, fetcher: Fetcher, has_served: Callable[[FetchState], bool]
    ) -> None:
        self._settings = settings
        self._has_served = has_served
        self._fetcher = fetcher
        self._robots = Robots(str(fetcher.credentials.public["User-Agent"]))
        self._obey = not settings.ignore_robots

    def spacing(self, url: str) -> float | None:
        if not self._obey:
            return 0.0
        rules = self._robots.rules(origin_of(url))
        return rules.delay if rules else None

    def refusal(self, job: Job, trip: FetchState) -> Outcome | None:
        """The outcome for a job that the rules, as far as they are known, forbid."""
        if not self._obey or trip.allowed is trip.url:
            return None
        rules = self._robots.rules(origin_of(trip.url))
        if rules and rules.unreachable:
            return responses.failure(job, f"cannot read robots.txt: {rules.unreachable}")
        if rules and trip.visit.kind != "find sitemaps" and not rules.allows(trip.url):
            return Outcome(job, State.SKIPPED, FORBIDDEN)
        trip.allowed = trip.url if rules else ""
        return None

    def served_robots(self, url: str) -> bool:
        """Say whether this is a robots.txt that its host did not refuse when it was read."""
        rules = self._robots.rules(origin_of(url)) if url.endswith("/robots.txt") else None
        return rules is not None and rules.status > 0 and f"HTTP {rules.status}" not in REFUSED

    def sitemaps(self, url: str) -> list[str]:
        rules = self._robots.rules(origin_of(url))
        listed = rules.parsed.sitemaps if rules and rules.parsed else ()
        return [found for each in listed if (found := resolve(url, each))]

    def robots_call(self, trip: FetchState) -> HttpRequest | None:
        origin = origin_of(trip.url)
        if self._robots.rules(origin) or not (self._obey or trip.visit.kind == "find sitemaps"):
            trip.robots_url = ""
            return None
        trip.robots_url = trip.robots_url or f"{origin}/robots.txt"
        return self._fetcher.prepare(HttpRequest(trip.robots_url, max_size=32 * MB))

    def read_robots(self, job: Job, reply: HttpResponse) -> Outcome:
        trip: FetchState = job.progress
        target = resolve(reply.url, reply.location) if reply.location else None
        if target and trip.robots_hops < robots.MAX_REDIRECTS:
            trip.robots_url, trip.robots_hops = split_credentials(target)[0], trip.robots_hops + 1
        elif reply.status == 429 or reply.status >= 500:
            # The server is there, so it gets a few tries however few the pages get.
            tries = max(self._settings.retries, 3)
            return self._try_again(
                job, f"HTTP {reply.status}", tries, responses.retry_after(reply.headers)
            )
        else:
            body = reply.body if 200 <= reply.status < 300 else b""
            self._robots.learn(origin_of(trip.url), body).status = reply.status
            trip.robots_url, trip.robots_hops = "", 0
        return Outcome(job, State.AGAIN)

    def robots_failed(self, job: Job, error: FetchError) -> Outcome:
        trip: FetchState = job.progress
        if isinstance(error, RefusedError) and not trip.robots_hops:
            return responses.of_error(job, error, self._settings)  # the host itself is off limits
        tries = self._settings.retries if isinstance(error, TransientError) else 0
        return self._try_again(job, str(error), tries, 0.0)

    def _try_again(self, job: Job, reason: str, tries: int, pause: float) -> Outcome:
        """The whole lane waits, so no other job is spent on an origin whose rules are unknown."""
        trip: FetchState = job.progress
        if self._has_served(trip):
            # The run was resumed in an outage, which the host's circuit breaker waits out.
            outcome = retry_or_fail(job, tries, f"cannot read robots.txt: {reason}")
            outcome.pause, outcome.trouble = pause, Trouble(TroubleKind.OUTAGE)
            return outcome
        trip.robots_url, trip.robots_hops, trip.proxies_tried = "", 0, 0
        if trip.robots_attempts >= tries:
            self._robots.give_up(origin_of(trip.url), reason)
            return Outcome(job, State.AGAIN)
        trip.robots_attempts += 1
        return Outcome(job, State.AGAIN, pause=max(pause, backoff(trip.robots_attempts - 1)))

    def fetch_in_turn(self, job_queue: RateLimiter, call: HttpRequest) -> HttpResponse:
        """For what a rendered page loads. The scheduler never sees those, so they wait here."""
        rules = self._rules_now(call.url, job_queue) if self._obey else None
        if rules and (rules.unreachable or not rules.allows(call.url)):
            raise RefusedError(FORBIDDEN)
        return self._fetch_on_tick(call, job_queue, rules.delay if rules else 0.0)

    def _rules_now(self, url: str, job_queue: RateLimiter) -> RobotRules | None:
        job = Job("", "", progress=FetchState(StoredRequest(url), url, "GET"))
        while call := self.robots_call(job.progress):
            try:
                outcome = self.read_robots(job, self._fetch_on_tick(call, job_queue, 0.0))
            except FetchError as error:
                outcome = self.robots_failed(job, error)
            if outcome.pause or outcome.state is not State.AGAIN:
                raise TransientError(f"cannot read robots.txt of {origin_of(url)}")
        return self._robots.rules(origin_of(url))

    def _fetch_on_tick(
        self, call: HttpRequest, job_queue: RateLimiter, delay: float
    ) -> HttpResponse:
        rate, lane = self._settings.rate, host_key(call.url)
        while True:
            granted, wait = job_queue.tick(lane, max(1 / rate if rate else 0.0, delay))
            if granted:
                break
            if wait > max(call.timeout, delay):
                raise TransientError(f"{lane} asked for a pause")
            time.sleep(wait)
        reply = self._fetcher.fetch(call)
        if responses.is_overload(reply) and (pause := responses.retry_after(reply.headers)):
            job_queue.tick(lane, 0.0, pause)
        return reply
