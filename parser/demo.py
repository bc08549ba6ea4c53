"""The demo site: a list of cities, paged listings of each city, and a profile for each person."""

from datetime import date

from model.people import Profile
from skitter import Page, ParseResult, Site


def parse_cities(page: Page) -> ParseResult:
    """Follow the link to each city."""
    return ParseResult(requests=page.follow("a.city", parse_city))


def parse_city(page: Page) -> ParseResult:
    """Follow each person on one page of a city's list, and the link to its next page."""
    city = page.css("h1::text").get()
    people = page.follow("a.person", parse_profile, city=city)
    return ParseResult(requests=people + page.follow("a.next", parse_city))


def parse_profile(page: Page, city: str) -> ParseResult:
    """Read one person. `city` comes from the page that linked here."""
    found = page.extract(
        id="article::attr(data-id)",
        name="h1::text",
        age=".age::text",
        occupation=".occupation::text",
        joined="time::attr(datetime)",
        hobbies=[".hobbies li::text"],
    )
    profile = Profile(
        id=int(found["id"]),
        name=found["name"],
        city=city,
        age=int(found["age"]),
        occupation=found["occupation"],
        joined=date.fromisoformat(found["joined"]),
        hobbies=found["hobbies"],
    )
    return ParseResult(items=[profile])


# `demo --serve` listens here. The server is ours, so the crawl may go faster than is polite.
site = Site("http://127.0.0.1:8765/", parse_cities, rate=0, key="id")
