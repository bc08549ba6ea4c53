"""Takes out of a URL what tells visitors apart, and not pages: session ids and tracking."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable

_TRACKING = (
    r"(utm|mtm|hsa)_\w+|pk_(campaign|kwd|source|medium|content|cid|vid)|mc_[ce]id|mkt_tok|"
    r"(g|d|fb|y|tt|tw)clid|msclkid|[gw]braid|gad_(source|campaignid)|srsltid|igshid|"
    r"li_fat_id|_ga|_gl|_hsenc|_hsmi|__hs(tc|sc|fp)|ref_src|vero_id|oly_(anon|enc)_id"
)
_SESSION = r"jsessionid|phpsessid|aspsessionid\w*|oscsid|zenid|cfid|cftoken|cgisessid"
# These names can also mean a story or a talk at a conference, so the value must look random.
_MAYBE_SESSION = r"(sid|sess(ion)?[-_]?(id)?)=(?=[a-z]*\d)[0-9a-z]{16,}"
_PARAMETER = re.compile(rf"({_TRACKING}|{_SESSION})(=.*)?|{_MAYBE_SESSION}", re.IGNORECASE)
# Java writes /cart;jsessionid=1A2B, and ASP.NET writes /(S(1a2b))/cart.
_IN_PATH = re.compile(
    rf";(({_SESSION})=[^/;]*|{_MAYBE_SESSION})|/\(S\([0-9a-z]{{24}}\)\)(?=/)", re.IGNORECASE
)
_MAYBE_SESSION_IN_QUERY = re.compile(rf"(?<=[?&]){_MAYBE_SESSION}", re.IGNORECASE)
_HINT = re.compile(r"[?;(]")


def clean_url(url: str, keep: Container[str] = ()) -> str:
    """Return the URL without its session id and tracking parameters, apart from those to keep."""
    if not _HINT.search(url):
        return url
    path, _, query = url.partition("?")
    path = _IN_PATH.sub(lambda found: found[0] if found[0] in keep else "", path)
    pairs = query.split("&")
    kept = [pair for pair in pairs if pair in keep or not _PARAMETER.fullmatch(pair)]
    if len(kept) == len(pairs) and url.startswith(f"{path}?"):
        return url
    return f"{path}?{'&'.join(kept)}" if any(kept) else path


def page_ids_in(urls: Iterable[str]) -> set[str]:
    """Return the parameters that look like session ids, but are all that tells links apart."""
    found: defaultdict[str, set[str]] = defaultdict(set)
    for url in urls:
        if "=" in url and (pair := _MAYBE_SESSION_IN_QUERY.search(url)):
            found[url.replace(pair[0], "")].add(pair[0])
    return {pair for pairs in found.values() if len(pairs) > 1 for pair in pairs}


def sessions_in(urls: Iterable[str]) -> set[str]:
    """Return the session ids in these URLs, as `clean_url` takes them in `keep`."""
    sessions = set()
    for url in urls:
        path, _, query = url.partition("?")
        sessions |= {found[0] for found in _IN_PATH.finditer(path)}
        for pair in query.split("&"):
            if re.fullmatch(rf"({_SESSION})=.*|{_MAYBE_SESSION}", pair, re.IGNORECASE):
                sessions.add(pair)
    return sessions
