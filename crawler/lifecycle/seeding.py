"""Puts a run's first jobs in the backlog. Doing it twice adds nothing, so a resume does it too."""

import hashlib
import itertools
from collections.abc import Callable, Iterator

from crawler.crawler import Crawler
from crawler.request.scope import SEED_HOST
from fetcher.policy import addresses
from model.errors import UsageError
from model.job import Job
from model.stored_request import StoredRequest
from support.identity import mark_repeats
from support.urls import host_of, origin_of

BATCH = 5000
SAMPLE = 20  # start hosts looked at to decide whether the crawl is a private one


def seed(crawler: Crawler, warn: Callable[[str], None]) -> None:
    plan, links = crawler.plan, crawler.links
    try:
        visits = [links.describe(request, request.url) for request in plan.start]
        parser = links.names.name(plan.site.parser)
    except (TypeError, ValueError) as error:
        raise UsageError(str(error)) from None
    args = plan.site.args or None
    mark_repeats(visits, None, args)
    if plan.sitemap_url:
        visits.append(StoredRequest(plan.sitemap_url, parser, args, kind="sitemap"))
    elif plan.settings.sitemap:
        for origin in dict.fromkeys(map(origin_of, plan.own_urls)):
            visits.append(StoredRequest(f"{origin}/robots.txt", parser, args, kind="find sitemaps"))
    if plan.settings.seeds:
        _seed_from_file(crawler, plan.settings.seeds, parser, warn)
    crawler.store.add(links.admit(visits, "", 0))


def _seed_from_file(crawler: Crawler, file: str, parser: str, warn: Callable[[str], None]) -> None:
    from crawler.seeds.reader import BadLine, read_seeds, seeds_path

    store, settings, args = crawler.store, crawler.settings, crawler.plan.site.args or None
    entries = read_seeds(file)
    stat = seeds_path(file).stat()
    note, version = f"seeded {file}", f"{stat.st_size} {stat.st_mtime_ns}"
    if store.get_metadata(note) == version:
        return
    with seeds_path(file).open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()
    if (
        not store.set_metadata("seeds", digest, only_if="")
        and store.get_metadata("seeds") != digest
    ):
        store.set_metadata("seeds", "mixed")
    bad = 0
    while batch := list(itertools.islice(entries, BATCH)):
        urls = [entry for entry in batch if isinstance(entry, str)]
        origins = list(dict.fromkeys(map(origin_of, urls)))
        store.mark_seen([SEED_HOST + origin for origin in origins])
        visits = [StoredRequest(url, parser, args, render=settings.render) for url in urls]
        if settings.sitemap is True:
            visits += [
                StoredRequest(f"{o}/robots.txt", parser, args, kind="find sitemaps")
                for o in origins
            ]
        jobs = crawler.links.admit(visits, "", 0)
        for line in (entry for entry in batch if isinstance(entry, BadLine)):
            place = f"{file}, line {line.number}"
            payload = crawler.links.payload(StoredRequest(f"({line.text})", parent=place))
            jobs.append(Job("", payload, place, refusal="a seed that is not a URL"))
            if (bad := bad + 1) <= 10:
                warn(f"{place}: {line.problem}")
        store.add(jobs)
    if bad > 10:
        warn(f"{file} has {bad - 10:,} more bad lines. `failures` lists them all.")
    store.set_metadata(note, version)


def starts_in_private(crawler: Crawler) -> bool:
    """Decided once for a run, before any contact, so that no later DNS answer can change it."""
    store = crawler.store
    if (known := store.get_metadata("starts in private")) is None:
        hosts = list(dict.fromkeys(map(host_of, itertools.islice(_start_urls(crawler), 100_000))))
        # Through a proxy, a look-up from here would give away what is being crawled.
        look_up = not (crawler.settings.replay or crawler.fetcher.proxies.in_use)
        verdicts = (
            addresses.is_private(h, look_up=look_up and n < SAMPLE) for n, h in enumerate(hosts)
        )
        store.set_metadata("starts in private", known := str(all(verdicts)))
    return known == "True"


def _start_urls(crawler: Crawler) -> Iterator[str]:
    yield from crawler.plan.own_urls
    if crawler.settings.seeds:
        from crawler.seeds.reader import read_seeds

        yield from (entry for entry in read_seeds(crawler.settings.seeds) if isinstance(entry, str))
