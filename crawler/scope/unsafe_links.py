"""Links that change something when a logged-in visitor follows them, although they are GETs."""

import functools
import re
from collections.abc import Sequence

from model.http import PAGE_TYPES, media_type
from model.reasons import DELETES, HAS_NONCE, LOGS_OUT
from model.request import Request
from page.page import Page
from support.urls import WEB_SCHEMES, Resolved, path_and_query

FEW_LINKS = 2  # a parser that asks for no more of a page's links than this has picked them

_OUT = r"(log|sign)[-_ ]?(out|off)|abmelden|deconnexion|cerrar[-_ ]sesion"
_DELETE = r"delete|destroy|remove|trash|erase|purge|unsubscribe|deactivate|revoke"
# The verb alone, or with one more word: "delete", "wp-logout", "deleteUser" and "user.remove".
_NAME = r"(?:[a-z]+(?:[-_.:]|(?-i:(?=[A-Z]))))?(?:{})(?:(?:[-_.]|(?-i:(?=[A-Z])))[a-z]+)?"
_OUT_NAME = re.compile(_NAME.format(rf"(user|customer|do)?({_OUT})"), re.IGNORECASE)
_DELETE_NAME = re.compile("del|" + _NAME.format(_DELETE), re.IGNORECASE)
_NONCE = re.compile(
    r"[?&;](\w*nonce|[\w-]*[cx]srf[\w-]*|_token|(authenticity|atl|form|action)_?token|sesskey|"
    r"sectok|form_?(key|hash)|_*RequestVerificationToken)=[^&;]|"
    r"[?&;](action|do)=.*[&;](token|hash)=[^&;]|[?&;](token|hash)=.*[&;](action|do)=",
    re.IGNORECASE,
)
_SCRIPT_ENDING = re.compile(r"\.(php|aspx?|jspa?|cgi|do|action)$")
_ARTICLE_ENDING = re.compile(r"\.(html?|md|pdf|png|gif|jpe?g|svg|zip)$")
# The values of these parameters only say what to show.
_SEARCH = re.compile(r"[qs]|query|search|tag|title|term|filter|folder|\w*status")
_OUT_LABEL = re.compile(rf"\W*({_OUT})\b.{{0,30}}", re.IGNORECASE)
_DELETE_LABEL = re.compile(r"\W*(delete|remove|(move to )?trash)( (this|permanently))?\W*", re.I)


def unsafe_reasons(requests: Sequence[Request], urls: Sequence[str], page: Page) -> list[str]:
    """Return why each request, whose whole URL is in `urls`, must be skipped, or "" if it need not.

    A request is safe from this if the parser has asked for that very one: it names a method or
    has a body, or else it neither comes from `page.follow` nor from a loop over the page's links.
    """
    is_html = media_type(page.headers) in PAGE_TYPES and not page.path
    labelled = _reasons_in_labels(page) if is_html else {}
    pairs = list(zip(requests, urls, strict=True))
    written = {url for request, url in pairs if type(request.url) is not Resolved}
    picked = written - _looped_over(written, page) if is_html else written
    reasons = []
    for request, url in pairs:
        is_spelled_out = request.method or request.data is not None or request.json is not None
        if is_spelled_out or url in picked or not url.startswith(WEB_SCHEMES):
            reasons.append("")
        else:
            reasons.append(reason_in_url(url) or labelled.get(url, ""))
    return reasons


@functools.lru_cache(maxsize=4096)  # most links on a page were on the last page too
def reason_in_url(url: str) -> str:
    """Return what the URL shows that it would do, or ""."""
    address = path_and_query(url)
    path, _, query = address.partition("?")
    segments = [_SCRIPT_ENDING.sub("", segment) for segment in path.split("/")]
    pairs = [pair.partition("=") for pair in re.split("[&;]", query)]
    values = [
        part for name, _, value in pairs if not _SEARCH.fullmatch(name) for part in _parts(value)
    ]
    in_query = [name for name, _, _ in pairs] + values
    titles = [value for name, _, value in pairs if name == "title" and ":" in value]
    if any(map(_OUT_NAME.fullmatch, segments + in_query + titles)):
        return LOGS_OUT
    # /manual/sql-delete.html is about deleting, and has no way to say what it would delete.
    is_article = not query and _ARTICLE_ENDING.search(path)
    if not is_article and any(map(_DELETE_NAME.fullmatch, segments + in_query)):
        return DELETES
    return HAS_NONCE if _NONCE.search(address) else ""


def _parts(value: str) -> list[str]:
    """Split a route such as "account/logout". A whole path is only a place to go back to."""
    return [] if re.match("/|%2f|http", value, re.IGNORECASE) else re.split("/|%2[fF]", value)


def _reasons_in_labels(page: Page) -> dict[str, str]:
    """Return the page's links whose words, or whose question "Are you sure?", give them away."""
    reasons = {}
    for link in page.document.select("a[href]"):
        label = link.text.strip() or str(link.attr("title") or link.attr("aria-label") or "")
        asks_first = "confirm(" in str(link.attr("onclick")) or link.attr("data-confirm")
        href = str(link.attr("href"))
        if _OUT_LABEL.fullmatch(label):
            reason = LOGS_OUT
        elif asks_first or (_DELETE_LABEL.fullmatch(label) and re.search(r"[?\d]", href)):
            reason = DELETES
        else:
            continue
        url = page.urljoin(href)
        if url and url != page.url and "#" not in href and not _ARTICLE_ENDING.search(url):
            reasons[url] = reason
    return reasons


def _looped_over(written: set[str], page: Page) -> set[str]:
    """Return those of a parser's own URLs that it must have taken from the page in a loop."""
    copied = written & set(page.links()) if len(written) > FEW_LINKS else set()
    return copied if len(copied) > FEW_LINKS else set()
