"""Sitemaps as jobs: one to find them, and one to read each. Their URLs are pages of depth 0."""

from dataclasses import dataclass

from crawler.request.links import Links
from model.job import Job, Outcome, State
from model.settings import MB
from model.stored_request import FetchState, StoredRequest
from support.urls import origin_of, resolve, split_credentials

SITEMAP_SIZE = 100 * MB
MAX_NESTING = 5


@dataclass
class Sitemaps:
    links: Links
    render: bool
    start_urls: list[str]

    def found(self, job: Job, urls: list[str]) -> Outcome:
        visit: StoredRequest = job.progress.visit
        urls = urls or [visit.url.replace("/robots.txt", "/sitemap.xml")]
        sitemaps = [self._entry(visit, url, is_sitemap=True) for url in urls]
        return Outcome(job, State.DONE, jobs=self.links.admit(sitemaps, visit.url, 0))

    def instead_of(self, job: Job) -> Outcome | None:
        """A site that lives in a folder has its sitemap there, and not at the host's root."""
        visit: StoredRequest = job.progress.visit
        origin = origin_of(visit.url)
        if (visit.url, visit.parent) != (f"{origin}/sitemap.xml", f"{origin}/robots.txt"):
            return None
        guesses = {
            resolve(url, "sitemap.xml") for url in self.start_urls if origin_of(url) == origin
        }
        urls = sorted(url for url in guesses if url and url != visit.url)
        return self.found(job, urls) if urls else None

    def read(self, job: Job, body: bytes) -> Outcome:
        from crawler.request.sitemap_file import SitemapError, read_sitemap

        trip: FetchState = job.progress
        visit, outcome = trip.visit, Outcome(job, State.DONE)
        try:
            for text, is_sitemap in read_sitemap(body, SITEMAP_SIZE):
                if is_sitemap and visit.depth >= MAX_NESTING:
                    raise SitemapError(f"sitemaps nest deeper than {MAX_NESTING}")
                url = resolve(trip.url, text) or f"({text[:200]})"
                entry = self._entry(visit, url, is_sitemap=is_sitemap)
                outcome.jobs += self.links.admit([entry], trip.url, (visit.depth + 1) * is_sitemap)
        except SitemapError as error:
            # The URLs read before the fault are still good.
            outcome.state, outcome.reason, outcome.is_gap = State.FAILED, str(error), True
        return outcome

    def _entry(self, source: StoredRequest, url: str, *, is_sitemap: bool) -> StoredRequest:
        url = split_credentials(url)[0] if url.startswith("http") else url
        if is_sitemap:
            return StoredRequest(url, source.parser, source.args, kind="sitemap")
        return StoredRequest(url, source.parser, source.args, render=self.render)
