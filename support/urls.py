"""URLs: resolved as a browser does, sent unchanged, and normalised only to find repeats."""

import functools
import re
import string
from collections.abc import Collection
from urllib.parse import quote_from_bytes

from ada_url import join_url, normalize_url

from model.errors import UsageError
from support.text import redact

WEB_SCHEMES = ("http://", "https://")
LOGIN_PATH = re.compile(
    r"/((wp-)?(log|sign)[-_]?[io]n|o?auth2?|authorize|sso|sessions?/new)([/.;]|$)|userlogin",
    re.IGNORECASE,
)
_FEW_LINKS = 8
_LONG_LINK = 300
_FROM_THE_ROOT = ("/", *WEB_SCHEMES)
_UNRESERVED = frozenset(string.ascii_letters + string.digits + "-._~")
_ESCAPE = re.compile(r"%([0-9a-fA-F]{2})?")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")


class Resolved(str):
    """A URL that has been through `resolve`, and so need not go through it again."""

    __slots__ = ()


def resolve(base: str, href: str, encoding: str = "utf-8") -> str | None:
    """Return the absolute http(s) URL that a link leads to, without its fragment, or None."""
    url = absolute(base, href, encoding)
    return url.partition("#")[0] if url.startswith(WEB_SCHEMES) else None


def resolve_many(base: str, hrefs: Collection[str], encoding: str) -> list[str | None]:
    """Resolve a page's links. Most are in its menus, and so were on the last page too.

    Such a link is remembered with only that part of the base on which it depends.
    """
    folder = resolve(base, ".") if len(hrefs) > _FEW_LINKS else None
    if folder is None:
        return [resolve(base, href, encoding) for href in hrefs]
    root = f"{origin_of(folder)}/"
    urls = []
    for href in hrefs:
        if len(href) > _LONG_LINK or len(folder) > _LONG_LINK:
            urls.append(resolve(base, href, encoding))
        elif href.startswith(_FROM_THE_ROOT):
            urls.append(_remembered(root, href, encoding))
        elif (href[:1].isalnum() or href[:1] == ".") and ":" not in href:
            urls.append(_remembered(folder, href, encoding))
        else:
            urls.append(resolve(base, href, encoding))
    return urls


_remembered = functools.lru_cache(maxsize=4096)(resolve)


def absolute(base: str, href: str, encoding: str = "utf-8") -> str:
    """Return a link of any scheme as an absolute URL, or "" if it is not a valid one."""
    if not href.isascii() and not encoding.startswith("utf"):
        # A browser writes the path in UTF-8, but the query in the page's own encoding.
        href, hash_mark, fragment = href.partition("#")
        path, mark, query = href.partition("?")
        query = _NOT_ASCII.sub(lambda run: _escape(run[0], encoding), query)
        href = path + mark + query + hash_mark + fragment
    try:
        return join_url(base, href)
    except ValueError:
        return ""


def route_of(url: str) -> str:
    """Return a fragment such as "#/cart" or "#!cart", which to a script is another page, or ""."""
    fragment = url.partition("#")[2].rstrip()
    return f"#{fragment}" if fragment.startswith(("/", "!")) and fragment.strip("/!") else ""


def with_route_only(url: str) -> str:
    """Return the URL without its fragment, unless that is a route."""
    return url.partition("#")[0] + route_of(url)


def _escape(text: str, encoding: str) -> str:
    from support.encoders import bytes_of

    escaped = []
    for character in text:
        code = bytes_of(character, encoding)
        is_reference = code.startswith(b"&#")  # its marks must not divide the query
        escaped.append(quote_from_bytes(code, "" if is_reference else string.punctuation))
    return "".join(escaped)


def typed_url(text: str) -> str:
    """Read a URL as a person types it, which may be without a scheme."""
    url = text.strip().removeprefix("//")
    if not re.match(r"[a-z][a-z0-9+.-]*:(?!\d+(/|\?|$))", url, re.IGNORECASE):
        host = re.split("[/?#]", url)[0]
        if not re.fullmatch(r"localhost(:\d+)?|\[.*|[^\s@]+[.:][^\s@]+", host, re.IGNORECASE):
            raise UsageError(f"{redact(text)!r} is not a URL")
        # Machines named by address or port seldom have a certificate.
        plain = re.fullmatch(r"localhost|[\d.]+|\[.*\]|.*:(?!443$)\d+", host, re.IGNORECASE)
        url = ("http://" if plain else "https://") + url
    try:
        url = normalize_url(url)
    except ValueError:
        raise UsageError(f"{redact(text)!r} is not a valid URL") from None
    if not url.startswith(WEB_SCHEMES):
        raise UsageError(f"{redact(text)!r} is not an http or https URL")
    return url


# The functions below take URLs that were resolved above, so plain splitting is exact.


def host_of(url: str) -> str:
    """Return the host, with its port unless that is the scheme's default."""
    return url.split("/", 3)[2].rpartition("@")[2]


def origin_of(url: str) -> str:
    """Return the part before the path, such as "https://shop.example:8443"."""
    return url[: url.index("/", len("https://"))]


def path_and_query(url: str) -> str:
    """Return the rest of the URL, after its origin."""
    return url[url.index("/", len("https://")) :]


def host_key(url: str) -> str:
    """Return the host without www., as the two share a ticker and a place in the scope."""
    return host_of(url).removeprefix("www.")


def split_credentials(url: str) -> tuple[str, str]:
    """Return the URL without its user:password part, and that part."""
    if "@" not in url:
        return url, ""
    scheme, _, authority, rest = url.split("/", 3)
    credentials, _, host = authority.rpartition("@")
    return f"{scheme}//{host}/{rest}", credentials


def dedupe_key(url: str) -> str:
    """Return one string for all URLs that differ only in needless escapes or parameter order."""
    if "%" in url:
        url = _ESCAPE.sub(_plainest_escape, url)
    if "?" not in url or "#" in url:
        return url
    path, _, query = url.partition("?")
    # The sort is stable, so the values of a repeated name keep their order.
    pairs = sorted(query.split("&"), key=lambda pair: pair.partition("=")[0])
    return f"{path}?{'&'.join(pairs)}" if query else path


def _plainest_escape(escape: re.Match[str]) -> str:
    if not escape[1]:
        return "%25"  # a stray percent sign must not join the characters decoded after it
    character = chr(int(escape[1], 16))
    return character if character in _UNRESERVED else escape[0].upper()
