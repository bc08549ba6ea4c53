"""What the three example crawlers share: two types, the demo site's parsers, and the worker's job.

Start the site with `python main.py demo --serve`. Nothing here imports Skitter.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import urljoin

import requests
from parsel import Selector


@dataclass
class Request:
    """A page to fetch, and the function that will parse it."""

    url: str
    parser: Callable[[str, Selector], "ParseResult"]


@dataclass
class ParseResult:
    """The requests to follow and the items to keep."""

    requests: list[Request] = field(default_factory=list)
    items: list[dict[str, str]] = field(default_factory=list)


def parse_list(url: str, page: Selector) -> ParseResult:
    """Parse the list of cities, or one page of a city's people."""
    result = ParseResult()
    for href in page.css("a.city::attr(href), a.next::attr(href)").getall():
        result.requests.append(Request(urljoin(url, href), parse_list))
    for href in page.css("a.person::attr(href)").getall():
        result.requests.append(Request(urljoin(url, href), parse_person))
    return result


def parse_person(url: str, page: Selector) -> ParseResult:
    """Parse one person's profile."""
    return ParseResult(items=[{"name": page.css("h1::text").get(""), "url": url}])


def fetch_and_parse(request: Request) -> ParseResult:
    """Crawl one page. A failure gives an empty result, so every request gets exactly one."""
    try:
        response = requests.get(request.url, timeout=10)
        response.raise_for_status()
        return request.parser(request.url, Selector(response.text))
    except Exception as error:
        print(f"{request.url} failed: {error}", file=sys.stderr)
        return ParseResult()


def start_request() -> Request:
    """Return the request for the URL on the command line, or else for the demo site."""
    url = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8765/"
    return Request(url, parse_list)
