"""Small sites with the traps and habits of real ones, for the tests of a bare URL's crawl."""

import random
from urllib.parse import parse_qsl, urlencode

import skitter
from tests.web import Answer

_SYLLABLES = [a + b for a in "bdfgklmnprst" for b in "aeiou"]


def prose(seed, words=60):
    """Return a text that is the same for the same seed, and unlike that of any other."""
    rng = random.Random(str(seed))
    return " ".join("".join(rng.choices(_SYLLABLES, k=2)) for _ in range(words)) + "."


def article(title, text="", links=(), head="", extra=""):
    """Each link is a URL, or a URL with its words."""
    pairs = [(link, "more") if isinstance(link, str) else link for link in links]
    anchors = "".join(f'<li><a href="{href}">{words}</a></li>' for href, words in pairs)
    return (
        f"<!doctype html><title>{title}</title>{head}"
        f"<main><h1>{title}</h1><p>{text}</p>{extra}</main><nav><ul>{anchors}</ul></nav>"
    )


def real(name, *links, head=""):
    return article(f"About {name}", prose(name), links, head)


def canonical(url):
    return f'<link rel="canonical" href="{url}">'


def robots(rules, name="robots"):
    return f'<meta name="{name}" content="{rules}">'


def query_of(hit):
    return dict(parse_qsl(hit.path.partition("?")[2]))


def bare(url, **settings):
    """Crawl by URL alone, which must end well."""
    report = skitter.crawl(url, **{"rate": 0, **settings})
    assert report.status == 0, (report.alarms, report.failures)
    return report


def stored(report):
    return sorted("/" + item["url"].split("/", 3)[3] for item in report.items())


def limited(page, most=3000):
    """Answer 404 after so many requests, so that a crawl which misses a trap still ends."""
    left = iter(range(most))
    return lambda hit: page(hit) if next(left, None) is not None else Answer("", 404)


FILTERS = {
    "status": ["open", "closed", "stale"],
    "owner": ["1", "2", "3", "4"],
    "label": ["bug", "docs", "idea"],
    "sort": ["id", "age", "title"],
    "dir": ["asc", "desc"],
}


def tracker(web, issues=45, footer=lambda: ""):
    """An issue tracker whose filter and sort links combine in 960 ways, with no nofollow."""

    def listing(hit):
        asked = query_of(hit)
        shown = [
            n
            for n in range(issues)
            if all(
                FILTERS[name][n * (step + 1) // (step + 2) % len(FILTERS[name])] == asked[name]
                for step, name in enumerate(("status", "owner", "label"))
                if name in asked
            )
        ]
        random.Random(asked.get("sort", "") + asked.get("dir", "")).shuffle(shown)
        links = [(f"/issue/{n}", prose(f"title {n}", 4)) for n in shown]
        for name, values in FILTERS.items():
            links += [(f"/issues?{urlencode(asked | {name: value})}", value) for value in values]
        heading = "Issues " + " ".join(f"{name}: {value}" for name, value in asked.items())
        return article(heading, f"{len(shown)} found", links) + footer()

    web["/"] = real("home", "/issues")
    web["/issues"] = limited(listing)
    for n in range(issues):
        web[f"/issue/{n}"] = real(f"issue {n}", "/issues", "/")
    return {f"/issue/{n}" for n in range(issues)}
