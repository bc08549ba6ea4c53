import os

import job

from skitter import ParseResult, Request, Site


def parse_list(page):
    # The same parsel selectors as the peers, though page.follow is what one would write.
    more = [Request(href, parse_list) for href in page.css(job.LINKS["next"]).getall()]
    hrefs = page.css(job.LINKS["product"]).getall()
    return ParseResult(requests=more + [Request(href, parse_product) for href in hrefs])


def parse_product(page):
    return ParseResult(items=[job.product(page)])


def scan_list(page):
    return ParseResult(
        requests=page.follow("a.next", scan_list) + page.follow("a.product", scan_product)
    )


def scan_product(page):
    item = page.extract(
        name="h1::text",
        sku="span.sku::text",
        price="p.price::text",
        photo="img.photo::attr(src)",
        tags=["ul.tags li::text"],
    )
    return ParseResult(items=[item])


def parse_api_list(page):
    listing = page.json()
    more = [Request(href, parse_api_list) for href in listing["next"]]
    return ParseResult(requests=more + [Request(h, parse_api_product) for h in listing["products"]])


def parse_api_product(page):
    return ParseResult(items=[job.api_product(page.json())])


def parse_manual(page):
    links = [request for request in page.follow("a", parse_manual) if job.in_manual(request.url)]
    return ParseResult(links, [{"url": page.url, **page.extract(title="title::text")}])


shop = scan_list if os.environ.get("BENCH_EXTRACT") else parse_list
first = {"shop": shop, "api": parse_api_list, "manual": parse_manual}[job.KIND]
site = Site(job.START, first, rate=0, workers=job.AT_ONCE, per_host=job.AT_ONCE, output=job.OUTPUT)
