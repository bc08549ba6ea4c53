"""Sitemaps as jobs: one to find them, and one to read each. Their URLs are pages of depth 0."""

from dataclasses import dataclass

from msgspec.structs import replace

from crawler.request.links import Links
from crawler.scope.unsafe_links import reason_in_url
from model.job import Job, Outcome, State
from model.settings import MB
from model.stored_request import CrawlJob, StoredRequest
from support.urls import origin_of, resolve, route_of, split_credentials

SITEMAP_SIZE = 100 * MB
MAX_NESTING = 5


@dataclass(frozen=True)
class Sitemaps:
    """Makes the outcomes of sitemap jobs, whose new jobs are further sitemaps and pages."""

    links: Links
    start_urls: list[str]
    has_credentials: bool

    def found(self, job: CrawlJob, urls: list[str]) -> Outcome:
        """Queue the sitemaps that robots.txt names, or else the usual one."""
        request = job.request
        urls = urls or [request.url.replace("/robots.txt", "/sitemap.xml")]
        sitemaps = [self._entry(request, url, is_sitemap=True) for url in urls]
        return Outcome(job, State.DONE, jobs=self.links.admit(sitemaps, request.url, 0))

    def instead_of(self, job: CrawlJob) -> Outcome | None:
        """Look beside the start URLs if the usual sitemap is missing, for a site in a folder."""
        request = job.request
        origin = origin_of(request.url)
        if (request.url, request.parent) != (f"{origin}/sitemap.xml", f"{origin}/robots.txt"):
            return None
        guesses = {
            resolve(url, "sitemap.xml") for url in self.start_urls if origin_of(url) == origin
        }
        urls = sorted(url for url in guesses if url and url != request.url)
        return self.found(job, urls) if urls else None

    def read(self, job: CrawlJob, body: bytes) -> Outcome:
        """Queue what a sitemap lists."""
        from crawler.request.sitemap_file import SitemapError, read_sitemap

        request = job.request
        jobs: list[Job] = []
        try:
            for text, is_sitemap in read_sitemap(body, SITEMAP_SIZE):
                if is_sitemap and request.depth >= MAX_NESTING:
                    raise SitemapError(f"sitemaps nest deeper than {MAX_NESTING}")
                url = resolve(job.url, text) or f"({text[:200]})"
                url += "" if is_sitemap else route_of(text)
                entry = self._entry(request, url, is_sitemap=is_sitemap)
                is_checked = self.has_credentials and url.startswith("http")
                reason = reason_in_url(url) if is_checked else ""
                entries, skips = self.links.set_aside([entry], [reason], job.url)
                jobs += skips + self.links.admit(
                    entries, job.url, request.depth + 1 if is_sitemap else 0
                )
        except SitemapError as error:
            # The URLs that were read before the fault are still good.
            return Outcome(job, State.FAILED, str(error), is_gap=True, jobs=jobs)
        return Outcome(job, State.DONE, jobs=jobs)

    def _entry(self, source: StoredRequest, url: str, *, is_sitemap: bool) -> StoredRequest:
        url = split_credentials(url)[0] if url.startswith("http") else url
        if is_sitemap:
            return StoredRequest(
                url, source.parser, source.args, kind="sitemap", proxy=source.proxy
            )
        return replace(self.links.listed(url, source.parser, source.args), proxy=source.proxy)
