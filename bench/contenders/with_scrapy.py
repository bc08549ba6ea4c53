import os

import job
import scrapy
from scrapy.crawler import AsyncCrawlerProcess


class Spider(scrapy.Spider):
    name = "bench"

    async def start(self):
        yield scrapy.Request(job.START)

    def parse(self, response):
        item, links = job.read(response.url, lambda: response, lambda: response.text)
        if item:
            yield item
        yield from map(scrapy.Request, links)


settings = {
    "CONCURRENT_REQUESTS": job.AT_ONCE,
    "CONCURRENT_REQUESTS_PER_DOMAIN": job.AT_ONCE,
    "DOWNLOAD_DELAY": 0,
    "LOG_ENABLED": False,
    "LOG_LEVEL": "CRITICAL",
    "TELNETCONSOLE_ENABLED": False,
    "ASYNCIO_EVENT_LOOP": "uvloop.Loop",
    "FEEDS": {job.OUTPUT: {"format": "jsonlines", "overwrite": True}},
}
if redis_url := os.environ.get("BENCH_REDIS"):
    settings["SCHEDULER"] = "scrapy_redis.scheduler.Scheduler"
    settings["DUPEFILTER_CLASS"] = "scrapy_redis.dupefilter.RFPDupeFilter"
    settings["REDIS_URL"] = redis_url
process = AsyncCrawlerProcess(settings)
process.crawl(Spider)
process.start()
