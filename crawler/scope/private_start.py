"""Decides whether a crawl starts on private addresses, and so may go on to others."""

import itertools
from collections.abc import Iterator

from crawler.plan import Plan
from fetcher.policy import addresses
from scheduler.job_queue import Metadata
from support.urls import host_of

STARTS_IN_PRIVATE = "starts in private"  # metadata
MAX_LOOK_UPS = 20


def starts_in_private(plan: Plan, store: Metadata, *, has_proxy: bool) -> bool:
    """Decide once for a run, before any contact, so that no later DNS answer can change it."""
    if store.get_metadata(STARTS_IN_PRIVATE) is None:
        hosts = dict.fromkeys(map(host_of, itertools.islice(_start_urls(plan), 100_000)))
        # Behind a proxy, a look-up from here would give away what is being crawled.
        look_ups = 0 if plan.settings.replay or has_proxy else MAX_LOOK_UPS
        answers = (addresses.is_private(host, look_up=n < look_ups) for n, host in enumerate(hosts))
        store.set_metadata(STARTS_IN_PRIVATE, str(all(answers)))
    return store.get_metadata(STARTS_IN_PRIVATE) == "True"


def _start_urls(plan: Plan) -> Iterator[str]:
    yield from plan.own_urls
    if plan.settings.seeds:
        from crawler.seeds.reader import read_seeds

        yield from (entry for entry in read_seeds(plan.settings.seeds) if isinstance(entry, str))
