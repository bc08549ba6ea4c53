"""Recognises the pages that a site shows in place of the one asked for: challenges and logins.

A false alarm would cost a real page, so each rule asks for a page that holds little else.
"""

import re
import zlib
from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

from page.page import Page
from support.urls import LOGIN_PATH, path_and_query

MAX_CHALLENGE = 200_000  # bytes
MAX_LINKS = 5
MAX_TEXT = 1000  # characters that a challenge page shows
_LINK = re.compile(rb"<[aA]\s")
_HINT = re.compile(
    rb"captcha|challenge|person|incapsula|ddos|_cf_chl|human|robot|bot\b|browser|moment|denied|traffic|blocked|interruption"
)
_VENDORS = re.compile(
    r"_cf_chl_opt|captcha-delivery\.com|px-captcha|anubis_challenge|"
    r"<iframe[^>]{0,200}_Incapsula_Resource|/\.well-known/(ddos-guard|sgcaptcha)"
)
_WIDGET = re.compile(r"g-recaptcha|h-captcha|cf-turnstile")
_TITLE = re.compile(
    r"just a moment|attention required.*|access denied|(re|h)?captcha( required| challenge)?|"
    r"(ro)?bot (check|verification)|human verification|pardon our interruption|ddos-guard"
)
_WORDING = re.compile(
    r"(verify|verifying|confirm|prove|sure)( that)? you('re| are) "
    r"(a |not a )?(human|(real )?person|(ro)?bot)|"
    r"are you (a )?(human|(ro)?bot)\?|(solve|complete|enter)( the| this| a)? captcha|"
    r"checking (your browser|if the site connection)|unusual traffic from your|"
    r"you have been blocked"
)
_CHALLENGE_PATH = re.compile(r"captcha|/(challenge|blocked|sorry)([/.]|$)", re.IGNORECASE)
_TOKEN = re.compile(rb"\b(?=[a-zA-Z]{0,20}\d)[a-zA-Z0-9]{12,}")  # such as the id of a visit
_LOGOUT = re.compile(rb"(?i)(log|sign)[-_ ]?(out|off)\b")
_ACCOUNT_PAGE = re.compile(
    r"(log|sign)[-_]?([io]n|up)|regist|account|password|settings|profile", re.IGNORECASE
)
_LOGIN_WORDS = re.compile(r"\b((log|sign)[- ]?in|session (has )?(expired|ended))\b")
_SHOWN = "//body//text()[not(ancestor::script or ancestor::style)]"


def is_challenge(url: str, headers: Mapping[str, str], body: bytes) -> bool:
    """Say whether a response asks the visitor to prove that it is a person or a browser."""
    if "challenge" in (headers.get("cf-mitigated"), headers.get("x-vercel-mitigated")):
        return True
    if headers.get("x-amzn-waf-action") in ("challenge", "captcha"):
        return True
    if len(body) > MAX_CHALLENGE or "html" not in headers.get("content-type", "html"):
        return False
    if _has_many_links(body) or b"<" not in body or not _HINT.search(body.lower()):
        return False
    page = Page(url, body, headers)
    if len(text := _words(page, _SHOWN)) > MAX_TEXT:
        return False
    if _VENDORS.search(page.text) or _WORDING.search(text):
        return True
    if _TITLE.fullmatch(_words(page, "(//title)[1]//text()").rstrip(".…! ")):
        return len(text) < MAX_TEXT / 3
    # A form that people fill in may have such a widget too.
    fields = page.css("textarea, select, input:not([type=hidden]):not([type=submit])")
    return bool(_WIDGET.search(page.text)) and not fields and len(text) < MAX_TEXT / 3


def leads_to_a_challenge(url: str) -> bool:
    """Judge by its address a redirect that cannot be followed."""
    return bool(_CHALLENGE_PATH.search(urlsplit(url).path))


def leads_to_a_login(asked: str, target: str) -> bool:
    """Say whether a redirect's target has a login's address, or names the page to come back to."""
    path, got = urlsplit(asked).path.rstrip("/"), urlsplit(target)
    if path == got.path.rstrip("/") and not LOGIN_PATH.search(got.query):
        return False
    leads_back = bool(path) and path in unquote(got.query)
    is_login = leads_back or LOGIN_PATH.search(got.path) or LOGIN_PATH.search(got.query)
    return bool(is_login) and not LOGIN_PATH.search(asked)


def is_login_form(asked: str, page: Page) -> bool:
    """Say whether a login form has come back where another page was asked for."""
    is_sent_to_login = page.url != asked and leads_to_a_login(asked, page.url)
    if not (is_sent_to_login or b"assword" in page.body or b"ASSWORD" in page.body):
        return False
    kinds = [kind.lower() for kind in page.extract(kinds=["input::attr(type)"])["kinds"]]
    if is_sent_to_login and "password" not in kinds:  # it asks for the user's name first
        return bool(LOGIN_PATH.search(urlsplit(page.url).path)) and not _has_many_links(page.body)
    if kinds.count("password") != 1:  # a form that changes a password has more such boxes
        return False
    if is_sent_to_login:
        return True
    if _ACCOUNT_PAGE.search(asked.split("/", 3)[3]) or not page.css("form input"):
        return False
    # The form is shown in place. Many real pages have a login box too, but also other content.
    if _LOGIN_WORDS.search(_words(page, "(//title)[1]//text() | (//h1)[1]//text()")):
        return True
    rest = _words(page, f"{_SHOWN}[not(ancestor::form)]")
    return len(rest) < 40 and (not rest or bool(_LOGIN_WORDS.search(rest)))


def likeness(url: str, body: bytes) -> int:
    """Return a checksum that pages which stand in for others would share, or 0 for a full page."""
    if not body or len(body) > MAX_CHALLENGE or _has_many_links(body):
        return 0
    path = path_and_query(url).encode()
    return zlib.crc32(_TOKEN.sub(b"", body.replace(path, b"") if len(path) > 1 else body))


def offers_to_log_out(body: bytes) -> bool:
    """Say whether the page has a way to log out. Some sites show an ended session only by that."""
    return _LOGOUT.search(body) is not None


def _has_many_links(body: bytes) -> bool:
    """Count only the first few links, as every page of a crawl comes through here."""
    position = 0
    for _ in range(MAX_LINKS + 1):
        if (link := _LINK.search(body, position)) is None:
            return False
        position = link.end()
    return True


def _words(page: Page, xpath: str) -> str:
    text = " ".join(page.xpath(xpath).getall()).replace("’", "'")
    return " ".join(text.lower().split())
