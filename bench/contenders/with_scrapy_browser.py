import os

import job
import scrapy
from scrapy.crawler import AsyncCrawlerProcess
from scrapy_playwright.page import PageMethod


def request(url):
    # Scrapy's filter takes routes for one page. No page is linked to twice, so none is needed.
    methods = [PageMethod("wait_for_selector", ".value")]
    meta = {"playwright": True, "playwright_page_methods": methods}
    return scrapy.Request(url, meta=meta, dont_filter=True)


class Spider(scrapy.Spider):
    name = "bench"

    async def start(self):
        yield request(job.START)

    def parse(self, response):
        yield job.rendered(response)
        for href in response.css("a.page::attr(href)").getall():
            yield request(response.urljoin(href))


handler = "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"
process = AsyncCrawlerProcess(
    {
        "CONCURRENT_REQUESTS": job.AT_ONCE,
        "CONCURRENT_REQUESTS_PER_DOMAIN": job.AT_ONCE,
        "DOWNLOAD_DELAY": 0,
        "DOWNLOAD_HANDLERS": {"http": handler},
        "LOG_ENABLED": False,
        "TELNETCONSOLE_ENABLED": False,
        "FEEDS": {job.OUTPUT: {"format": "jsonlines", "overwrite": True}},
        "PLAYWRIGHT_LAUNCH_OPTIONS": {
            "executable_path": os.environ["SKITTER_CHROMIUM"],
            "args": ["--disable-gpu"],
        },
    }
)
process.crawl(Spider)
process.start()
