"""The crawler for a bare URL. It wraps the plain one, and decides what to store and to follow."""

from dataclasses import dataclass

from msgspec.structs import replace

from crawler.crawler import PageCrawler
from crawler.plan import Plan
from crawler.request.links import item_skip
from crawler.scope.unsafe_links import reason_in_url
from crawler.selection.canonical import Original, Originals, is_copy, names_another_page
from crawler.selection.clean_urls import clean_url, page_ids_in, sessions_in
from crawler.selection.content import Content
from crawler.selection.directives import Directives, nofollow_links, read_directives
from crawler.selection.duplicates import with_content_digest
from crawler.selection.families import Families, chain_skip_reason, combines_filters
from crawler.selection.novelty import SOME, Novelty
from crawler.selection.seen import Seen
from crawler.selection.url_parts import UrlParts
from model.http import PAGE_TYPES, media_type
from model.job import Job, Outcome, State
from model.reasons import NOFOLLOW, NOINDEX, NOT_CANONICAL, ONLY_REARRANGES
from model.request import ParseResult
from model.stored_request import CrawlJob, decode_request
from page.generic import PDF
from page.page import Page
from support.identity import digest, url_key
from support.urls import Resolved, host_key


@dataclass(frozen=True)
class Visit:
    """A page that has been parsed, and is not yet an outcome."""

    job: CrawlJob
    page: Page
    result: ParseResult
    directives: Directives
    content: Content | None  # None unless it is HTML
    nofollow: set[str]  # its links that say so

    def plain_links(self) -> set[str]:
        """Return the URLs that the page lets a crawler follow."""
        urls = () if self.directives.nofollow else self.result.requests
        return {request.url for request in urls} - self.nofollow

    def discourages(self, url: str) -> bool:
        """Say whether the link is nofollow. A pager's never is, as real pages lie behind it."""
        if url not in self.nofollow:
            return False
        return not UrlParts.of(url).is_later_page_of(UrlParts.of(self.job.url))

    def digest(self) -> str:
        """Return what the page shares with its duplicates, or "" for an API's records."""
        if self.content:
            return self.content.digest()
        return digest(self.page.body) if media_type(self.page.headers) == PDF else ""


class CanonicalCheck(CrawlJob, frozen=True, kw_only=True):
    """A job that goes on to its page's canonical URL, as it would after a redirect."""

    copy: Visit  # this is stored after all, unless the canonical page has the same content


class SelectiveCrawler:
    """Honours a page's directives, stores the same content once, and leaves traps alone."""

    def __init__(self, crawler: PageCrawler, plan: Plan) -> None:
        self.parse = crawler.parse
        self.parse_async = crawler.parse_async
        self._crawler = crawler
        self._links = crawler.links
        self._settings = plan.settings
        self._has_credentials = plan.has_credentials
        self._has_fields = bool(plan.site.args.get("fields"))
        self._has_url_field = bool({"url", "url[]"} & set(plan.site.args.get("fields", ())))
        self._chooses_links = not plan.site.args.get("follow")  # otherwise the user has done so
        self._sessions = sessions_in(plan.start_urls)  # one that the user typed may be a login
        self._families = Families()
        self._originals = Originals()
        self._digests = Seen()

    def prepare(self, jobs: list[Job]) -> list[Job | Outcome]:
        """End the jobs of a family that has proved fruitless, before they take a tick."""
        return [
            self._skip(each) or each if isinstance(each, CrawlJob) else each
            for each in self._crawler.prepare(jobs)
        ]

    def fetch(self, job: Job) -> Page | Outcome:
        return self._skip(job) or self._after_fetch(job, self._crawler.fetch(job))

    async def fetch_async(self, job: Job) -> Page | Outcome:
        return self._skip(job) or self._after_fetch(job, await self._crawler.fetch_async(job))

    def to_outcome(self, job: Job, page: Page, result: ParseResult) -> Outcome:
        assert isinstance(job, CrawlJob)
        try:
            visit = self._read(job, page, result)
            if isinstance(job, CanonicalCheck):
                return self._compare(job, visit)
            return self._by_canonical_link(visit) or self._store(visit)
        except Exception as error:
            return self._crawler.errors.outcome_of(job, error, page)
        finally:
            self._crawler.budget.release(job, page)

    def _skip(self, job: Job) -> Outcome | None:
        if type(job) is CrawlJob and (reason := self._families.skip_reason(job.request)):
            return Outcome(job, State.SKIPPED, reason)
        return None

    def _read(self, job: CrawlJob, page: Page, result: ParseResult) -> Visit:
        """Clean the page's URLs, and read what the later steps need of it."""
        kind = media_type(page.headers)
        if kind not in (*PAGE_TYPES, PDF):  # an API means its URLs and its records as they are
            return Visit(job, page, result, Directives(), None, set())
        # A link that still had something like a session id was found to need it.
        needed = sessions_in([job.request.url]) if job.request.parent else set()
        needed -= self._sessions
        keep = self._sessions | needed | page_ids_in(each.url for each in result.requests)
        for request in result.requests:
            if (url := clean_url(request.url, keep)) is not request.url:
                request.url = Resolved(url)
        if (url := clean_url(job.url, needed)) != job.url:
            job = replace(job, url=url)
            if not self._has_url_field:
                result.items = [item | {"url": url} for item in result.items]
        is_html = kind in PAGE_TYPES
        directives = read_directives(page, self._settings.user_agent, is_html=is_html)
        canonical = clean_url(directives.canonical, needed)
        if job.request.parent:
            directives = Directives(directives.noindex, directives.nofollow, canonical)
        else:  # the user has asked for this very page
            directives = Directives(canonical=canonical)
        if not is_html:
            return Visit(job, page, result, directives, None, set())
        item = result.items[0] if result.items else {}
        if len(result.items) > 1 or (item and self._has_url_field):  # every value must count
            page_url = {} if self._has_url_field else {"url": ""}
            item = {"records": [each | page_url for each in result.items]}
        content = Content.of(page, item, has_fields=self._has_fields)
        nofollow = {clean_url(url, keep) for url in nofollow_links(page)}
        return Visit(job, page, result, directives, content, nofollow)

    # Canonical links.

    def _by_canonical_link(self, visit: Visit) -> Outcome | None:
        """Return the outcome for a page that gives way to its canonical one, or may have to."""
        job, url = visit.job, visit.directives.canonical
        if not (visit.content and visit.result.items and job.request.parent):
            return None
        if visit.directives.noindex or not names_another_page(job.url, url):
            return None
        if self._links.skip_reason(replace(job.request, url=url)):
            return None
        if self._has_credentials and reason_in_url(url):
            return None
        original = self._originals.find(url)
        if original and not is_copy(visit.content, url, original):
            return None
        if original and original.is_stored:
            return self._give_way(visit)
        fields = {name: getattr(job, name) for name in job.__struct_fields__}
        check = replace(CanonicalCheck(**fields, copy=visit), url=url, redirects=job.redirects + 1)
        return Outcome(check, State.AGAIN, f"{NOT_CANONICAL} {url}", next_host=host_key(url))

    def _give_way(self, copy: Visit) -> Outcome:
        """Skip a copy, and follow its links."""
        novelty = self._measure(copy, is_kept=False)
        outcome = self._outcome(copy, ParseResult(copy.result.requests), novelty)
        if outcome.state is not State.DONE:
            return outcome
        reason = f"{NOT_CANONICAL} {copy.directives.canonical}"
        return replace(outcome, state=State.SKIPPED, reason=reason, record=None)

    def _after_fetch(self, job: Job, fetched: Page | Outcome) -> Page | Outcome:
        """Store the page itself if its canonical URL gives none."""
        if not isinstance(job, CanonicalCheck) or not isinstance(fetched, Outcome):
            return fetched
        if fetched.state is State.AGAIN:
            return fetched
        self._originals.remember(job.copy.directives.canonical, Original())
        return replace(self._store(job.copy), job=job, pause=fetched.pause)

    def _compare(self, job: CanonicalCheck, visit: Visit) -> Outcome:
        """Store the canonical page if it is the same as its copy, and otherwise the copy."""
        copy, url = job.copy, job.copy.directives.canonical
        original = self._as_original(visit, is_stored=False)
        assert copy.content is not None
        if not is_copy(copy.content, visit.job.url, original):
            self._originals.remember(url, original)
            return replace(self._store(copy), job=job)
        own_links = copy.plain_links() - visit.plain_links() - {copy.job.url, visit.job.url}
        request = replace(job.request, url=visit.job.url, is_variant=False, family="")
        key = url_key(request.url, request)
        if not own_links or key == url_key(job.request.url, job.request):
            visit.result.requests += [r for r in copy.result.requests if r.url in own_links]
            return self._store(visit)
        # The store drops the links of a page that it already has, so the copy must bring its own.
        outcome = self._give_way(copy)
        return replace(outcome, job=job, jobs=[*outcome.jobs, self._links.job(request, key)])

    def _as_original(self, visit: Visit, *, is_stored: bool) -> Original:
        directives = visit.directives
        if not (visit.content and visit.result.items) or directives.noindex:
            return Original()
        if names_another_page(visit.job.url, directives.canonical):
            return Original()  # two pages that name each other must not both give way
        return Original(visit.content.fingerprint(), is_stored)

    # The outcome.

    def _store(self, visit: Visit) -> Outcome:
        """Return the outcome that stores the page's item, unless there is a reason not to."""
        job, directives = visit.job, visit.directives
        novelty = self._measure(visit, is_kept=not directives.noindex)
        if directives.noindex:
            return self._without_item(visit, novelty, NOINDEX)
        checksum = visit.digest()
        if checksum and self._settings.seeds:  # each seed's site is wanted in its own right
            checksum += host_key(job.url)
        # A duplicate goes to the store all the same, as its URL may be the better one.
        if checksum in self._digests:
            novelty = Novelty() if novelty else None  # whatever its clock or sidebar says
        elif self._only_rearranges(visit, novelty):
            return self._without_item(visit, novelty, ONLY_REARRANGES)
        self._digests.add(checksum)
        outcome = self._outcome(visit, visit.result, novelty)
        if not outcome.record or not checksum:
            return outcome
        self._originals.remember(job.url, self._as_original(visit, is_stored=True))
        if all(outcome.record.identities):  # it has no item, or the user's --key decides
            return outcome
        is_canonical = directives.canonical == job.url
        record = with_content_digest(outcome.record, checksum, is_canonical=is_canonical)
        return replace(outcome, record=record)

    def _only_rearranges(self, visit: Visit, novelty: Novelty | None) -> bool:
        """Say whether a variant has no line that the stored pages lack, not even a title.

        Filters that combine may have a line that names them, and a count.
        """
        request = visit.job.request
        if novelty is None or self._has_fields or visit.job.redirects or not request.is_variant:
            return False
        if not (novelty.has_new_line or novelty.score):
            return True
        links = (link.url for link in visit.result.requests)
        return novelty.score < SOME and combines_filters(request, links)

    def _without_item(self, visit: Visit, novelty: Novelty | None, reason: str) -> Outcome:
        """Record the page all the same, so that a later run knows which pages it led to."""
        outcome = self._outcome(visit, ParseResult(visit.result.requests), novelty)
        if not (outcome.record and visit.result.items):
            return outcome
        skip = item_skip(visit.job.url, visit.job.request.parent, reason)
        return replace(outcome, jobs=[*outcome.jobs, skip])

    def _measure(self, visit: Visit, *, is_kept: bool) -> Novelty | None:
        if not (self._chooses_links and visit.content):
            return None
        job = visit.job
        return self._families.measure(job.request, job.url, visit.content, is_kept=is_kept)

    def _outcome(self, visit: Visit, result: ParseResult, novelty: Novelty | None) -> Outcome:
        """Skip the nofollow links and those at the end of a fruitless chain, and mark the rest."""
        outcome = self._crawler.to_outcome(visit.job, visit.page, result)
        if novelty is None or outcome.state is not State.DONE:
            return outcome
        jobs, links = [job for job in outcome.jobs if job.skip_reason], []
        for link in [decode_request(job.payload) for job in outcome.jobs if not job.skip_reason]:
            if visit.directives.nofollow or visit.discourages(link.url):
                jobs.append(self._links.skipped_job(link, url_key(link.url, link), NOFOLLOW))
            else:
                links.append(link)
        job, all_urls = visit.job, [request.url for request in visit.result.requests]
        for link in self._families.mark(job.request, job.url, novelty, links, all_urls):
            key, reason = url_key(link.url, link), chain_skip_reason(link)
            jobs.append(
                self._links.skipped_job(link, key, reason) if reason else self._links.job(link, key)
            )
        return replace(outcome, jobs=jobs)
