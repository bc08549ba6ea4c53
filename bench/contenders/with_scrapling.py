import logging

import job
from scrapling.fetchers import FetcherSession
from scrapling.spiders import Request, Spider


class Bench(Spider):
    name = "bench"
    concurrent_requests = job.AT_ONCE
    logging_level = logging.CRITICAL

    def configure_sessions(self, manager):
        manager.add("default", FetcherSession(verify=False, follow_redirects=True))

    async def start_requests(self):
        yield Request(job.START, sid="default")

    async def parse(self, response):
        if response.status != 200:
            return
        item, links = job.read(response.url, lambda: response, lambda: response.body)
        if item:
            yield item
        for link in links:
            yield Request(link, sid="default")


logging.disable(logging.CRITICAL)
Bench().start(use_uvloop=True).items.to_jsonl(job.OUTPUT)
