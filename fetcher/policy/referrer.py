"""The Referer header, by the policy that browsers have unless a page names another."""

from support.urls import WEB_SCHEMES, origin_of, split_credentials

MAX_REFERRER = 4096  # characters, past which a browser sends only the origin


def referrer_for(source: str, url: str) -> str:
    """Return what a request for the URL may tell of the page that led to it, or "".

    That is strict-origin-when-cross-origin. Another origin learns only the page's origin, and a
    request without TLS learns nothing of a page that had it.
    """
    if not source.startswith(WEB_SCHEMES):
        return ""
    if source.startswith("https:") and not url.startswith("https:"):
        return ""
    source = split_credentials(source.partition("#")[0])[0]
    origin = origin_of(source) + "/"
    return source if url.startswith(origin) and len(source) <= MAX_REFERRER else origin
