"""The two uses of the page cache. In both, the current parser runs on the cached body.

A later run asks whether a page has changed, and on a 304 takes it from the cache. Within one run,
a page that is parsed for several records is downloaded once.
"""

import time
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from model.http import Headers, HttpResponse
from model.job import Job, Outcome, State
from model.settings import Settings
from model.stored_request import FetchState
from page.page import Page
from persist.page_cache import Head, PageCache, Validator
from support.identity import headers_digest, url_key

CHECK_AGAIN = 0.1  # seconds after which a request that waits for a download looks again
OWN_DOWNLOAD = 120.0  # the longest that it waits for one in this process
OTHERS_DOWNLOAD = 5.0  # and for one that another process may be making
MAX_REMEMBERED = 100_000
# A 304 may repeat these, but they describe a body, which it does not have.
_OF_THE_BODY = ("content-length", "content-encoding", "content-type", "transfer-encoding")


class Caching:
    def __init__(
        self, cache: PageCache, settings: Settings, audience: str, *, has_code: bool, shared: bool
    ) -> None:
        """`audience` is a digest of the user's headers: others could be sent another page."""
        self.cache = cache
        self._settings = settings
        self._audience = audience
        self._has_code = has_code  # only a site's own parsers can ask for a page twice
        self._shared = shared
        # A recording must hold every body, so it asks for no 304s.
        self._asks_for_304 = not (cache.was_empty or settings.fresh or settings.record)
        self._downloading: dict[str, tuple[int, float]] = {}  # key -> the job, and since when
        self._awaited: dict[str, float] = {}  # key -> until when its download is waited for
        self._failures: dict[str, tuple[Outcome, float]] = {}  # of awaited downloads, and when

    def validators(self, trip: FetchState) -> dict[str, str]:
        """Return the headers that ask for a 304, and leave the page for it in `trip.cached`."""
        trip.cached = None
        if not self._asks_for_304 or trip.peek or not _can_be_revalidated(trip):
            return {}
        cached = self.cache.get(self._key(trip.url, trip))
        if cached is None or cached.head.url != trip.url or not self._is_usable(cached.head):
            return {}
        trip.cached = cached
        return _validators(cached.head.headers)

    def unchanged(self, trip: FetchState, reply: HttpResponse) -> HttpResponse:
        """Turn a 304 into the reply that it stands for."""
        head, body = trip.cached.head, trip.cached.body
        headers = Headers(head.headers)
        headers.update(Headers.of(reply.headers.items()))
        for name in _OF_THE_BODY:
            if name in head.headers:
                headers[name] = head.headers[name]
        self.cache.confirm(self._key(trip.url, trip))
        return HttpResponse(reply.url, head.status, headers, body, path=_path(head))

    def keep(self, trip: FetchState, page: Page) -> None:
        visit, cache = trip.visit, self.cache
        is_unchanged, trip.cached = trip.cached is not None, None
        if visit.kind == "login" or not cache.limit:
            return
        validator = _validator(page.headers) if _can_be_revalidated(trip) else Validator.NONE
        if trip.hops and visit.repeat_key:  # the next record must find it without a request
            cache.put(self._key(visit.url, trip), _head(page), page.body, Validator.NONE)
        # Pages that may never be asked for again get only a part of the room.
        is_worth_it = visit.repeat_key or (self._has_code and cache.size < cache.limit // 4)
        if not is_unchanged and (validator or is_worth_it):
            cache.put(self._key(trip.url, trip), _head(page), page.body, validator)

    def downloaded(self, trip: FetchState) -> HttpResponse | None:
        """Return the page as this run has already downloaded it."""
        cached = self.cache.get(self._key(trip.url, trip))
        if cached is None or not cached.is_from_this_run or not self._is_usable(cached.head):
            return None
        head = cached.head
        trip.url, trip.is_served = head.url, True
        return HttpResponse(
            head.url, head.status, Headers(head.headers), cached.body, path=_path(head)
        )

    def screen(self, job: Job) -> Outcome | None:
        """Look at a job just claimed. Put it off if another job is downloading its page."""
        if not self._has_code or not self.cache.limit:
            return None
        trip: FetchState = job.progress
        key, now = self._key(trip.url, trip), time.monotonic()
        trip.cache_key = key
        if trip.visit.repeat_key and trip.url != trip.visit.parent:
            if self.cache.has_from_this_run(key):
                job.is_cached = True
                return None
            failure, when = self._failures.get(key, (None, 0.0))
            if failure and now - when < OTHERS_DOWNLOAD:  # the records that waited share its fate
                return replace(failure, job=job)
            if self._must_wait(job, key, now):
                return Outcome(job, State.RETURNED, delay=CHECK_AGAIN)
        self._downloading[key] = job.id, now
        return None

    def stored(self, outcomes: list[Outcome]) -> None:
        for outcome in outcomes if self._downloading else ():
            trip: FetchState | None = outcome.job.progress
            key = trip.cache_key if trip else ""
            if key in self._downloading and self._downloading[key][0] == outcome.job.id:
                del self._downloading[key]
                if key in self._awaited and outcome.state not in (State.RETRY, State.RETURNED):
                    self._awaited[key] = 0.0  # if the page is not cached now, it never will be
                    if trip and not trip.is_served and outcome.state is State.FAILED:
                        self._failures[key] = outcome, time.monotonic()

    def _must_wait(self, job: Job, key: str, now: float) -> bool:
        if len(self._awaited) > MAX_REMEMBERED:
            self._awaited.clear()
            self._failures.clear()
        if self._awaited.get(key) == 0.0:
            return False
        owner, since = self._downloading.get(key, (job.id, 0.0))
        if owner != job.id:
            self._awaited.setdefault(key, now + OTHERS_DOWNLOAD)
            return now - since < OWN_DOWNLOAD
        is_first = not job.key.endswith(job.progress.visit.repeat_key)
        if is_first or not self._shared:
            return False
        return now < self._awaited.setdefault(key, now + OTHERS_DOWNLOAD)

    def _key(self, url: str, trip: FetchState) -> str:
        visit = trip.visit
        if trip.cache_key and url is visit.url:
            return trip.cache_key
        rendered = " rendered" if visit.render else ""
        return f"{url_key(url, visit)} {self._audience}{headers_digest(visit)}{rendered}"

    def _is_usable(self, head: Head) -> bool:
        if (path := _path(head)) is None:
            return head.size <= self._settings.max_size
        return path.is_file() and path.stat().st_size == head.size


def _can_be_revalidated(trip: FetchState) -> bool:
    """What a script shows can change while its page stays the same."""
    visit = trip.visit
    return visit.method == "GET" and visit.kind in ("page", "file") and not visit.render


def _validator(headers: Mapping[str, str]) -> Validator:
    if "no-store" in headers.get("cache-control", ""):
        return Validator.NONE
    if headers.get("etag"):
        return Validator.ETAG
    return Validator.DATE if _validators(headers) else Validator.NONE


def _validators(headers: Mapping[str, str]) -> dict[str, str]:
    validators = {}
    if etag := headers.get("etag"):
        validators["If-None-Match"] = etag
    # A date cannot show a second change within the second in which the page was served.
    if (modified := headers.get("last-modified")) and modified != headers.get("date"):
        validators["If-Modified-Since"] = modified
    return validators


def _head(page: Page) -> Head:
    headers = dict(page.headers)
    headers.pop("set-cookie", None)
    size = page.path.stat().st_size if page.path else len(page.body)
    return Head(page.url, page.status, headers, size, str(page.path or ""))


def _path(head: Head) -> Path | None:
    return Path(head.file) if head.file else None
