"""Puts a run's first jobs in the job queue. A resume does so too, which adds nothing."""

import hashlib
import itertools
from collections.abc import Callable

from crawler.scope.scope import SEED_HOST
from crawler.wiring import Parts
from fetcher.policy.proxy_list import proxy_url
from model.errors import UsageError
from model.job import Job
from model.request import Request
from model.site import Site
from model.stored_request import StoredRequest, encode_request
from support.atomic import version_of
from support.identity import with_repeat_keys
from support.urls import origin_of, typed_url

BATCH = 5000


def seed(parts: Parts, warn: Callable[[str], None]) -> None:
    """Queue the start URLs, the sitemaps and the seeds file's URLs."""
    plan, links = parts.plan, parts.links
    try:
        requests = [links.describe(request, request.url) for request in plan.start]
        parser = links.names.name(plan.site.parser)
        links.listed("http://localhost/", parser, None)  # it checks the site's way of rendering
    except (TypeError, ValueError) as error:
        raise UsageError(str(error)) from None
    args = plan.site.args or None
    requests = with_repeat_keys(requests, None, args)
    if plan.sitemap_url:
        proxy = _proxy_for(plan.sitemap_url, plan.site)
        requests.append(StoredRequest(plan.sitemap_url, parser, args, kind="sitemap", proxy=proxy))
    elif plan.settings.sitemap:
        for origin in dict.fromkeys(map(origin_of, plan.own_urls)):
            url, proxy = f"{origin}/robots.txt", _proxy_for(origin + "/", plan.site)
            requests.append(StoredRequest(url, parser, args, kind="find sitemaps", proxy=proxy))
    if plan.settings.seeds:
        _seed_from_file(parts, plan.settings.seeds, parser, warn)
    parts.store.add(links.admit(requests, "", 0))


def _proxy_for(url: str, site: Site) -> str | None:
    """A sitemap takes the place of the site's start request, so it goes through the same proxy."""
    for start in site.start:
        if isinstance(start, Request) and origin_of(typed_url(start.url)) == origin_of(url):
            return start.proxy and proxy_url(start.proxy, "a Request's proxy")
    return None


def _seed_from_file(parts: Parts, file: str, parser: str, warn: Callable[[str], None]) -> None:
    from crawler.seeds.reader import BadLine, read_seeds, seeds_path

    store, settings, args = parts.store, parts.plan.settings, parts.plan.site.args or None
    entries = read_seeds(file)
    name, version = f"seeded {file}", version_of(seeds_path(file))
    if store.get_metadata(name) == version:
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
        requests = [parts.links.listed(url, parser, args) for url in urls]
        if settings.sitemap is True:
            requests += [
                StoredRequest(f"{o}/robots.txt", parser, args, kind="find sitemaps")
                for o in origins
            ]
        jobs = parts.links.admit(requests, "", 0)
        for line in (entry for entry in batch if isinstance(entry, BadLine)):
            place = f"{file}, line {line.number}"
            payload = encode_request(StoredRequest(f"({line.text})", parent=place))
            jobs.append(Job("", payload, place, skip_reason="a seed that is not a URL"))
            if (bad := bad + 1) <= 10:
                warn(f"{place}: {line.problem}")
        store.add(jobs)
    if bad > 10:
        warn(f"{file} has {bad - 10:,} more bad lines. `failures` lists them all.")
    store.set_metadata(name, version)
