import json
import logging

import job
import uvloop
from crawlee import ConcurrencySettings
from crawlee.crawlers import HttpCrawler, ParselCrawler
from crawlee.http_clients import ImpitHttpClient
from crawlee.sessions import SessionPool
from crawlee.storage_clients import MemoryStorageClient


async def main():
    logging.disable(logging.CRITICAL)
    at_once = job.AT_ONCE
    options = {}
    if job.START.startswith("https:"):  # one session, so that its cookie goes with every request
        only = {"max_usage_count": 10**9}
        options["session_pool"] = SessionPool(max_pool_size=1, create_session_settings=only)
    crawler = (HttpCrawler if job.KIND == "api" else ParselCrawler)(
        storage_client=MemoryStorageClient(),
        http_client=ImpitHttpClient(verify=False),
        configure_logging=False,
        concurrency_settings=ConcurrencySettings(
            min_concurrency=at_once, desired_concurrency=at_once, max_concurrency=at_once
        ),
        **options,
    )
    with open(job.OUTPUT, "w") as output:

        @crawler.router.default_handler
        async def handle(context):
            body = await context.http_response.read() if job.KIND == "api" else b""
            item, links = job.read(context.request.url, lambda: context.selector, lambda: body)
            if item:
                output.write(json.dumps(item) + "\n")
            if links:
                await context.add_requests(links)

        await crawler.run([job.START])


uvloop.run(main())
