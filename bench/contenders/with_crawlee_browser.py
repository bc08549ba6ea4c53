import json
import logging
import os
from urllib.parse import urljoin

import job
import uvloop
from crawlee import ConcurrencySettings, Request
from crawlee.crawlers import PlaywrightCrawler
from crawlee.storage_clients import MemoryStorageClient
from parsel import Selector


def request(url):
    return Request.from_url(url, keep_url_fragment=True)


async def main():
    logging.disable(logging.CRITICAL)
    at_once = job.AT_ONCE
    crawler = PlaywrightCrawler(
        storage_client=MemoryStorageClient(),
        configure_logging=False,
        fingerprint_generator=None,
        browser_launch_options={
            "executable_path": os.environ["SKITTER_CHROMIUM"],
            "chromium_sandbox": False,
            "args": ["--disable-gpu"],
        },
        concurrency_settings=ConcurrencySettings(
            min_concurrency=at_once, desired_concurrency=at_once, max_concurrency=at_once
        ),
    )
    with open(job.OUTPUT, "w") as output:

        @crawler.router.default_handler
        async def handle(context):
            await context.page.wait_for_selector(".value")
            page = Selector(await context.page.content())
            output.write(json.dumps(job.rendered(page)) + "\n")
            hrefs = page.css("a.page::attr(href)").getall()
            await context.add_requests([request(urljoin(context.page.url, h)) for h in hrefs])

        await crawler.run([request(job.START)])


uvloop.run(main())
