"""Fetches the scripts and data that a rendered page loads.

The frontier never sees these requests, so they wait here for their host's ticker.
"""

import time
from dataclasses import dataclass

from crawler.request import responses
from crawler.request.hooks import Hooks
from crawler.request.robots import RobotsPolicy
from fetcher.errors import FetchError, ForbiddenError, TransientError
from fetcher.fetcher import Fetcher
from model.control import Skip
from model.http import HttpRequest, HttpResponse
from model.job import State
from model.reasons import FORBIDDEN
from model.settings import Settings
from model.stored_request import CrawlJob, StoredRequest
from scheduler.job_queue import RateLimiter
from support.urls import host_key, origin_of


@dataclass(frozen=True)
class Subresources:
    """Holds a browser's requests to robots.txt, the rate and the site's hook."""

    settings: Settings
    fetcher: Fetcher
    hooks: Hooks
    robots: RobotsPolicy
    limiter: RateLimiter

    def fetch(self, request: HttpRequest) -> HttpResponse:
        """Send a prepared request."""
        self._read_robots(request.url, request.proxy)
        if self.robots.allows(request.url) is False:
            raise ForbiddenError(FORBIDDEN)
        host, delay = host_key(request.url), self.robots.crawl_delay(request.url) or 0.0
        self._wait_for_tick(host, delay, request.timeout)
        try:
            return self._send(host, self.hooks.before_request(request, delay))
        except Skip as skip:  # it leaves out this file, and not the whole page
            raise ForbiddenError(str(skip)) from None

    def _read_robots(self, url: str, proxy: str | None) -> None:
        job = CrawlJob("", "", request=StoredRequest(url, proxy=proxy), url=url, method="GET")
        while self.robots.must_read(job):
            try:
                self._wait_for_tick(host_key(url), 0.0, self.settings.timeout)
                response = self._send(host_key(url), self.robots.request_for(job))
                outcome = self.robots.read(job, response)
            except FetchError as error:
                outcome = self.robots.failed(job, error)
            if outcome.pause or outcome.state is not State.AGAIN:
                raise TransientError(f"cannot read robots.txt of {origin_of(url)}")
            assert isinstance(outcome.job, CrawlJob)
            job = outcome.job

    def _wait_for_tick(self, host: str, crawl_delay: float, timeout: float) -> None:
        interval = max(1 / self.settings.rate if self.settings.rate else 0.0, crawl_delay)
        while True:
            granted, wait = self.limiter.tick(host, interval)
            if granted:
                return
            if wait > max(timeout, crawl_delay):
                raise TransientError(f"{host} asked for a pause")
            time.sleep(wait)

    def _send(self, host: str, request: HttpRequest) -> HttpResponse:
        response = self.fetcher.fetch(request)
        if responses.is_overload(response) and (pause := responses.retry_after(response.headers)):
            self.limiter.tick(host, 0.0, pause)
        return response
