"""The job that every contender does, read from the environment, and the selectors they share."""

import json
import os
from urllib.parse import urldefrag, urljoin

START = os.environ["BENCH_START"]
KIND = os.environ["BENCH_KIND"]  # shop, api or manual
AT_ONCE = int(os.environ["BENCH_AT_ONCE"])
OUTPUT = "items.jsonl"
FOLDER = START.rpartition("/")[0] + "/"

LINKS = {"product": "a.product::attr(href)", "next": "a.next::attr(href)"}


def product(page):
    return {
        "name": page.css("h1::text").get(),
        "sku": page.css("span.sku::text").get(),
        "price": page.css("p.price::text").get(),
        "photo": page.css("img.photo::attr(src)").get(),
        "tags": page.css("ul.tags li::text").getall(),
    }


def rendered(page):
    return {"name": page.css("main h1 ::text").get(), "value": page.css(".value::text").get()}


def api_product(data):
    return {name: data[name] for name in ("sku", "name", "price", "tags")}


def in_manual(url):
    return url.startswith(FOLDER) and url.endswith(".html")


def read(url, selector, text):
    """For the peers: a page's item, if it has one, and the absolute URLs to follow."""
    if KIND == "manual":
        hrefs = dict.fromkeys(h.partition("#")[0] for h in selector().css("a::attr(href)").getall())
        links = [link for href in hrefs if in_manual(link := urldefrag(urljoin(url, href)).url)]
        return {"url": url, "title": selector().css("title::text").get()}, links
    if "/product/" in url:
        return api_product(json.loads(text())) if KIND == "api" else product(selector()), []
    if KIND == "api":
        listing = json.loads(text())
        hrefs = listing["next"] + listing["products"]
    else:
        hrefs = selector().css(LINKS["next"]).getall() + selector().css(LINKS["product"]).getall()
    return None, [urljoin(url, href) for href in hrefs]
