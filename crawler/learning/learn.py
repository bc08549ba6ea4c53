"""Learns a site from examples: its fields, the links that lead to its pages, and its pagination."""

import difflib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from turbohtml import Element

from crawler.learning.examples import Given
from crawler.selection.url_parts import UrlParts
from model.errors import UsageError
from page.learning import links
from page.learning.fields import Field, learn_field
from page.learning.lists import learn_rows
from page.learning.places import View, squeezed
from page.learning.values import example_of
from page.page import Page
from page.reading.matching import select_elements
from support.urls import host_key

FURTHER_PAGES = 5

# Fetches the URLs as a crawl would. A URL that fails has its reason in place of its page.
Fetch = Callable[[list[str]], dict[str, Page | str]]


@dataclass
class Learnt:
    """All that the site's file is written from."""

    start: list[str]
    fields: list[Field]
    rows: str = ""  # the selector of a list's records, if the values are on a list
    item_links: str = ""
    next_link: str = ""
    examples: list[Page] = field(default_factory=list)
    further: list[Page] = field(default_factory=list)  # on which the selectors were checked
    lists: list[Page] = field(default_factory=list)  # the first pages of --from
    remarks: list[str] = field(default_factory=list)


def learn(
    given: list[Given], lists: set[str], list_url: str | None, fetch: Fetch, *, is_single: bool
) -> Learnt:
    """Fetch the examples and a few more pages, and choose the selectors."""
    urls = list(dict.fromkeys(each.url for each in given))
    views = _views([*urls, *filter(None, [list_url])], fetch)
    examples = [(views[each.url], each.values) for each in given if each.values]
    for view, values in examples:
        for name, members in values.items():
            for value in members:
                _check_presence(view, name, value)
    learnt = Learnt([list_url] if list_url else urls, [])
    learnt.examples = [views[url].page for url in urls]

    is_sure = len(urls) < len(given) or list_url in urls
    rows = None if is_single else learn_rows(examples, lists, is_sure=is_sure)
    if rows and list_url and not select_elements(views[list_url].root, rows.step.css):
        if is_sure:
            raise UsageError(f"{list_url} is not a list like the examples'. Leave --from out.")
        rows = None  # they were things shown beside the example, such as related products
    if rows:
        learnt.rows, learnt.fields = rows.step.css, rows.fields
        learnt.start = [list_url or urls[0]]
        _learn_pagination(learnt, views[learnt.start[0]], fetch)
        if not learnt.next_link:
            learnt.start = list(dict.fromkeys(learnt.start + urls))
        learnt.further = [page for page in learnt.lists if page.url not in urls]
        return learnt
    if len(urls) < len(given):
        raise UsageError("one URL has several examples, but no repeating record holds them all")

    known = {*urls, *(page.url for page in learnt.examples)}
    if list_url:
        candidates = _learn_item_links(learnt, views[list_url], known)
        _learn_pagination(learnt, views[list_url], fetch)
    else:
        candidates = [url for each in urls for url in _links_like(views[each], known)]
    further = _further_views(_spread(url for url in candidates if url not in known), fetch)
    if not list_url:  # a link that only looks like an example's may lead to any type of page
        further = [view for view in further if view.is_built_like(examples[0][0])]
    further += [views[each.url] for each in given if not each.values]
    for name in dict.fromkeys(name for _, values in examples for name in values):
        own = [example_of(view, name, values) for view, values in examples if name in values]
        if (found := learn_field(name, own, further, is_list=name in lists)) is None:
            raise UsageError(
                f"no one selector gives each example's {name}. Check that they are the same "
                "part of their pages, or give the value with the words around it."
            )
        learnt.fields.append(found)
    learnt.further = [view.page for view in further if view.page not in learnt.examples]
    return learnt


def _views(urls: list[str], fetch: Fetch) -> dict[str, View]:
    views = {}
    for url, page in fetch(urls).items():
        if isinstance(page, str):
            raise UsageError(f"cannot fetch {url}: {page}")
        if page.text.lstrip()[:1] in ("{", "["):
            raise UsageError(f"{url} is JSON, which needs no selectors. Crawl it as a bare URL.")
        views[url] = View(page)
    return views


def _further_views(urls: list[str], fetch: Fetch) -> list[View]:
    return [View(page) for page in fetch(urls).values() if isinstance(page, Page)]


def _spread(urls: Iterable[str]) -> list[str]:
    """Take a few from all over a list, as its first entries are often alike."""
    distinct = list(dict.fromkeys(urls))
    return distinct[:: max(len(distinct) // FURTHER_PAGES, 1)][:FURTHER_PAGES]


def _check_presence(view: View, name: str, value: str) -> None:
    if view.places(value) or any(squeezed(each) == squeezed(value) for _, each in view.embedded):
        return
    texts = [" ".join(text.text.split()) for text in view.texts]
    advice = "Copy it as the page shows it."
    if view.has(value):
        near = next((text for text in texts if squeezed(value) in squeezed(text)), "")
        advice = f"It is only a part of a word, a number or a long text, as in {near[:80]!r}."
    elif close := difflib.get_close_matches(value, texts[:5000], 1, 0.6):
        advice = f"The nearest text is {close[0][:200]!r}."
    elif view.root.select_one("script") is not None:
        advice += " If a script adds it, add --render."
    raise UsageError(f"{name}={value!r} is not on {view.page.url}. {advice}")


def _is_like(known: Iterable[str]) -> Callable[[str], bool]:
    """Return a test for URLs that have the same host, shape and query names as a known one."""
    kinds = {UrlParts.of(url).kind for url in known}
    depths = set(map(_host_and_depth, known))

    def is_like(url: str) -> bool:
        parts = UrlParts.of(url)
        if parts.kind in kinds:
            return True
        # Examples such as /lamp and /desk share no shape, but only a depth.
        depth = _host_and_depth(url)
        return depth in depths and not parts.query and (len(kinds) > 1 or depth[1] == 3)

    return is_like


def _host_and_depth(url: str) -> tuple[str, int]:
    return host_key(url), url.partition("?")[0].rstrip("/").count("/")


def _links_like(view: View, known: set[str]) -> list[str]:
    is_like = _is_like(known)
    return [url for _, url in links.anchors_of(view) if is_like(url)]


def _learn_item_links(learnt: Learnt, view: View, known: set[str]) -> list[str]:
    """Choose the selector of the links to the items, and return their URLs."""
    is_like = _is_like(known)
    groups = links.item_groups(view, known, is_like)
    # A list may add a query of its own to each link, as in ?ref=list.
    groups = groups or links.item_groups(view, known, lambda url: is_like(url.partition("?")[0]))
    learnt.item_links = links.selector_of_groups(view, groups) if groups else ""
    if not learnt.item_links:
        raise UsageError(
            f"{view.page.url} has no list of links to pages like the examples. Give --from the "
            "page that lists them, and take an example from among those."
        )
    followed: list[str] = list(view.page.links(learnt.item_links))
    in_the_body = {url for anchor, url in links.anchors_of(view) if not links.is_aside(anchor)}
    if others := sorted(filter(is_like, in_the_body.difference(followed))):
        learnt.remarks.append(
            f"The file follows {len(followed)} of the list's links, but not {len(others)} like "
            f"them, such as {others[0]}. If it should, learn again with that page as an example."
        )
    return followed


def _learn_pagination(learnt: Learnt, first: View, fetch: Fetch) -> None:
    """The second page shows whether it is more of the list, and whether a selector leads on."""
    next_url, anchors = _next_page(first, 1)
    pages, step = [(first, next_url, anchors)], None
    second = _further_views([next_url], fetch) if next_url else []
    if next_url and all(_is_more_of(learnt, first, view) for view in second):
        pages += [(view, *_next_page(view, 2)) for view in second]
        step = links.next_selector(pages)
        # A link back may reach the first page under another URL, and its rows would come twice.
        if not step and learnt.item_links:
            step = links.pager_selector(first, next_url)
    learnt.lists = [view.page for view, _, _ in pages]
    if step:
        learnt.next_link = step.css
    else:
        learnt.remarks.append(
            f"No link to a next page was found on {first.page.url}, so only that page is read."
        )


def _is_more_of(learnt: Learnt, first: View, second: View) -> bool:
    """A manual's "Next" leads from its contents to a chapter, which is no second page of them."""
    if learnt.rows:
        return bool(select_elements(second.root, learnt.rows))
    old, new = (set(view.page.links(learnt.item_links)) for view in (first, second))
    return second.page.url not in old and bool(new - old - {first.page.url, second.page.url})


def _next_page(view: View, number: int) -> tuple[str, list[Element]]:
    own = UrlParts.of(view.page.url)
    return links.next_page(view, number, lambda url: UrlParts.of(url).is_later_page_of(own))
