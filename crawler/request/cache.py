"""The two uses of the page cache. In both, the current parser runs on the cached body.

A later run asks whether a page has changed, and on a 304 takes it from the cache. Within one run,
a page that several requests parse, such as the author of many posts, is downloaded once.
"""

import time
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from crawler.plan import Plan
from fetcher.policy.credentials import Credentials
from model.http import Headers, HttpResponse, declared_type, is_accepted
from model.job import Outcome, State
from model.stored_request import CrawlJob, StoredRequest
from page.generic import parse_page
from page.page import Page
from persist.page_cache import CachedPage, Head, PageCache, Validator
from support.identity import digest, headers_digest, url_key

CHECK_AGAIN = 0.1  # seconds after which a request that waits for a download looks again
OWN_DOWNLOAD = 120.0  # the longest that it waits for one in this process
OTHERS_DOWNLOAD = 5.0  # and for one that another process may be making
MAX_REMEMBERED = 100_000
# A 304 may repeat these, but they describe a body, which it does not have.
_OF_THE_BODY = ("content-length", "content-encoding", "content-type", "transfer-encoding")


class Caching:
    """Decides what goes into the page cache, and when a job may use what is there."""

    def __init__(
        self, cache: PageCache, plan: Plan, credentials: Credentials, *, is_shared: bool
    ) -> None:
        self._cache = cache
        self._settings = settings = plan.settings
        # With other credentials or headers, the host might send another page.
        self._credentials_key = digest(repr((credentials.private, credentials.in_urls)).encode())[
            :8
        ]
        # A bare URL's crawl never parses a page twice, so it has no downloads to share.
        self._has_code = plan.site.parser is not parse_page
        self._is_shared = is_shared
        # A recording must hold every body, so it asks for no 304s.
        self._asks_for_304 = not (cache.was_empty or settings.fresh or settings.record)
        self._downloading: dict[str, tuple[int, float]] = {}  # key -> the job, and since when
        self._awaited: dict[str, float] = {}  # key -> until when its download is waited for
        self._failures: dict[str, tuple[Outcome, float]] = {}  # of awaited downloads, and when
        self._rejected: set[str] = set()  # keys

    def keep(self, job: CrawlJob, page: Page) -> None:
        """Save a page that has just been downloaded, if it may be of use."""
        request, cache = job.request, self._cache
        if request.kind == "login" or not cache.limit or page.status >= 300:
            return
        can_ask = _can_be_revalidated(request) and not page.rendering
        validator = _validator(page.headers) if can_ask else Validator.NONE
        if job.redirects and request.repeat_key:  # the next request must find it without a request
            cache.put(self._key(request.url, job), _head(job.url, page), page.body, Validator.NONE)
        # Pages that may never be asked for again get only a part of the room.
        has_room = self._has_code and cache.size < cache.limit // 4
        if validator or request.repeat_key or has_room:
            cache.put(self._key(job.url, job), _head(job.url, page), page.body, validator)
        if self._rejected:
            self._rejected.discard(self._key(request.url, job))

    def reject(self, job: CrawlJob) -> None:
        """Use no copy of this page until it has been downloaded again, as the site's code asks."""
        self._rejected.add(self._key(job.request.url, job))

    # Across runs.

    def find(self, job: CrawlJob) -> CachedPage | None:
        """Return the copy that a 304 would stand for, if the job should ask for one."""
        if not self._asks_for_304 or job.asks_head_first or job.is_cached:
            return None
        if not _can_be_revalidated(job.request):
            return None
        if self._rejected and self._key(job.request.url, job) in self._rejected:
            return None
        cached = self._cache.get(self._key(job.url, job))
        if cached is None or cached.head.url != job.url or not self._is_usable(cached.head):
            return None
        if cached.head.rendering:  # a shell's scripts may now show something else
            return None
        kind = cached.head.headers.get("content-type", "")
        if cached.body and (not kind or kind != declared_type(kind)):
            return None  # an earlier release kept it without settling its type
        return cached if is_accepted(cached.head.headers, job.accepts) else None

    def validators(self, cached: CachedPage) -> dict[str, str]:
        """Return the headers that ask whether the copy is still current."""
        return _validators(cached.head.headers)

    def unchanged(self, job: CrawlJob, cached: CachedPage, answer: HttpResponse) -> HttpResponse:
        """Turn a 304 into the response that it stands for."""
        stored = cached.head.headers
        of_the_body = {name: stored[name] for name in _OF_THE_BODY if name in stored}
        self._cache.confirm(self._key(job.url, job))
        return _response(cached, {**stored, **answer.headers, **of_the_body})

    # Within a run.

    def share_download(self, job: CrawlJob) -> CrawlJob | Outcome:
        """Look at a job just claimed. Put it off if another job is downloading its page."""
        if not self._has_code or not self._cache.limit:
            return job
        key, now = self._key(job.url, job), time.monotonic()
        if job.request.repeat_key and job.url != job.request.parent and key not in self._rejected:
            if self._cache.has_from_this_run(key):
                return replace(job, cache_key=key, is_cached=True)
            failure, when = self._failures.get(key, (None, 0.0))
            if failure and now - when < OTHERS_DOWNLOAD:  # the jobs that waited fail with it
                return replace(failure, job=job)
            if self._must_wait(job, key, now):
                return Outcome(job, State.RETURNED, delay=CHECK_AGAIN)
        self._downloading[key] = job.id, now
        return replace(job, cache_key=key)

    def from_this_run(self, job: CrawlJob) -> HttpResponse | None:
        """Return the page as this run has already downloaded it."""
        cached = self._cache.get(job.cache_key)
        if cached is None or not cached.is_from_this_run or not self._is_usable(cached.head):
            return None
        return _response(cached, cached.head.headers)

    def on_committed(self, outcomes: list[Outcome]) -> None:
        """Let the jobs that wait for these downloads go on."""
        for outcome in outcomes:
            job = outcome.job
            key = job.cache_key if isinstance(job, CrawlJob) else ""
            if key not in self._downloading or self._downloading[key][0] != job.id:
                continue
            del self._downloading[key]
            if key in self._awaited and outcome.state not in (State.RETRY, State.RETURNED):
                self._awaited[key] = 0.0  # if the page is not cached now, it never will be
                if outcome.state is State.FAILED and not outcome.is_served:
                    self._failures[key] = outcome, time.monotonic()

    def _must_wait(self, job: CrawlJob, key: str, now: float) -> bool:
        if len(self._awaited) > MAX_REMEMBERED:
            self._awaited.clear()
            self._failures.clear()
        if self._awaited.get(key) == 0.0:
            return False
        owner, since = self._downloading.get(key, (job.id, 0.0))
        if owner != job.id:
            self._awaited.setdefault(key, now + OTHERS_DOWNLOAD)
            return now - since < OWN_DOWNLOAD
        # The store queues the first request for a page under its plain key, and later ones under
        # keys that end in their repeat keys. The first downloads, perhaps on another node.
        is_first = not job.key.endswith(job.request.repeat_key)
        if is_first or not self._is_shared:
            return False
        return now < self._awaited.setdefault(key, now + OTHERS_DOWNLOAD)

    def _key(self, url: str, job: CrawlJob) -> str:
        request = job.request
        if job.cache_key and url == request.url:
            return job.cache_key
        key = f"{url_key(url, request)} {self._credentials_key}{headers_digest(request.headers)}"
        if request.proxy and request.repeat_key:  # the page may differ from country to country
            key += digest(request.proxy.encode())
        return f"{key} rendered {request.actions}" if request.render else key

    def _is_usable(self, head: Head) -> bool:
        if not head.file:
            return head.size <= self._settings.max_size
        return Path(head.file).is_file() and Path(head.file).stat().st_size == head.size


def _can_be_revalidated(request: StoredRequest) -> bool:
    """A rendered page cannot, since what its scripts show can change while it stays the same."""
    return request.method == "GET" and request.kind in ("page", "file") and not request.render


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


def _head(url: str, page: Page) -> Head:
    headers = dict(page.headers)
    headers.pop("set-cookie", None)
    size = page.path.stat().st_size if page.path else len(page.body)
    return Head(url, page.status, headers, size, str(page.path or ""), page.rendering)


def _response(cached: CachedPage, headers: Mapping[str, str]) -> HttpResponse:
    head = cached.head
    path = Path(head.file) if head.file else None
    response = HttpResponse(head.url, head.status, Headers(headers), cached.body, path=path)
    return replace(response, rendering=head.rendering, from_cache=True)
