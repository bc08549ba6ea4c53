"""Fetches the scripts and data that a rendered page loads.

The frontier never sees these requests, so they wait here for their host's ticker.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from crawler.request import responses
from crawler.request.hooks import Hooks
from crawler.request.robots import RobotsPolicy
from fetcher.errors import FetchError, ForbiddenError, TransientError
from fetcher.fetcher import Fetcher
from model.control import Skip
from model.http import HttpRequest, HttpResponse
from model.job import Job, State
from model.settings import Settings
from model.stored_request import CrawlJob, StoredRequest
from scheduler.job_queue import POLL, RateLimiter
from support.urls import host_key, origin_of

if TYPE_CHECKING:
    from crawler.request.rendering.greenlet_bridge import GreenletBridge


@dataclass(frozen=True)
class Subresources:
    """Holds a browser's requests to robots.txt, the rate and the site's hook."""

    settings: Settings
    fetcher: Fetcher
    hooks: Hooks
    robots: RobotsPolicy
    limiter: RateLimiter
    bridge: "GreenletBridge | None" = None
    _reading: dict[str, object] = field(default_factory=dict)  # who reads each origin's robots.txt

    def spawn(self, work: Callable[[], None]) -> None:
        """Start the work. It may outlast the crawl, as a long poll may outlast its page."""
        if self.bridge:
            self.bridge.spawn(work)
        else:
            threading.Thread(target=work, name="skitter-browser", daemon=True).start()

    def wait_for_turn(
        self, request: HttpRequest, is_wanted: Callable[[], bool], *, is_paced: bool
    ) -> None:
        """Raise FetchError if robots.txt forbids the request, and wait for a tick of the rate."""
        url = request.url
        while self.robots.allows(url) is None:
            if self._reading.setdefault(origin_of(url), request) is not request:
                time.sleep(POLL)  # unlike a lock, this suits greenlets too
                continue
            try:
                self._read_robots(url, request.proxy)
            finally:
                del self._reading[origin_of(url)]
        if self.robots.allows(url) is False:
            refusal = self.robots.outcome_of_forbidden(Job("", ""), url)
            raise ForbiddenError(refusal.reason)
        if is_paced:
            self._wait_for_tick(host_key(url), self.robots.crawl_delay(url) or 0.0, is_wanted)

    def send(self, request: HttpRequest) -> HttpResponse:
        """Prepare the request, show it to the site's hook, and send it."""
        delay = self.robots.crawl_delay(request.url) or 0.0
        try:
            prepared = self.hooks.before_request(self.fetcher.prepare(request), delay)
        except Skip as skip:  # it leaves out this file, and not the whole page
            raise ForbiddenError(str(skip)) from None
        return self._send(host_key(request.url), prepared)

    def _read_robots(self, url: str, proxy: str | None) -> None:
        job = CrawlJob("", "", request=StoredRequest(url, proxy=proxy), url=url, method="GET")
        while self.robots.must_read(job):
            try:
                self._wait_for_tick(host_key(url), 0.0, lambda: True)
                response = self._send(host_key(url), self.robots.request_for(job))
                outcome = self.robots.read(job, response)
            except FetchError as error:
                outcome = self.robots.failed(job, error)
            if outcome.pause or outcome.state is not State.AGAIN:
                raise TransientError(f"cannot read robots.txt of {origin_of(url)}")
            assert isinstance(outcome.job, CrawlJob)
            job = outcome.job

    def _wait_for_tick(self, host: str, crawl_delay: float, is_wanted: Callable[[], bool]) -> None:
        interval = max(1 / self.settings.rate if self.settings.rate else 0.0, crawl_delay)
        while is_wanted():
            granted, wait = self.limiter.tick(host, interval)
            if granted:
                return
            if wait > max(self.settings.timeout, interval):
                raise TransientError(f"{host} asked for a pause")
            time.sleep(wait)
        raise ForbiddenError("its page has gone")

    def _send(self, host: str, request: HttpRequest) -> HttpResponse:
        response = self.fetcher.fetch(request)
        if responses.is_overload(response) and (pause := responses.retry_after(response.headers)):
            self.limiter.tick(host, 0.0, pause)
        return response
