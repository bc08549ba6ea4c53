"""What each origin's robots.txt allows, after RFC 9309. The crawler does the fetching."""

import math
import re
import threading
import time
from dataclasses import dataclass

from protego import Protego

MAX_BYTES = 1024 * 1024  # the standard asks that at least 500 KiB be read
MAX_REDIRECTS = 5
DAY = 86400.0
MAX_ORIGINS = 20_000
_AGENT_LINE = re.compile(r"\s*user[- ]?agent(?:\s*:|\s)([^#]*)")
_TOKEN = re.compile(r"[\w-]+(\.[a-z][\w-]*)*")
_OF_BROWSERS = re.compile(
    "mozilla|applewebkit|gecko|like|chrome|chromium|safari|firefox|version|mobile|edg|opr|msie|"
    "trident|build"
)


@dataclass(slots=True)
class RobotRules:
    """The rules of one origin, and how long they hold."""

    parsed: Protego | None = None  # None allows everything
    unreachable: str = ""  # why the file could not be read; that forbids everything
    expires: float = math.inf
    delay: float = 0.0
    status: int = 0  # that the file was answered with

    def allows(self, url: str) -> bool:
        """Say whether the rules let our agent fetch the URL."""
        return self.parsed is None or self.parsed.can_fetch(url, "us")


class Robots:
    """The rules of the origins that were met most recently. Threads may share it."""

    def __init__(self, user_agent: str) -> None:
        self._tokens = product_tokens(user_agent)
        self._known: dict[str, RobotRules] = {}
        self._lock = threading.Lock()

    def rules(self, origin: str) -> RobotRules | None:
        """Return the origin's rules, or None if its file has to be fetched."""
        rules = self._known.get(origin)
        return rules if rules and rules.expires > time.monotonic() else None

    def learn(self, origin: str, body: bytes, status: int = 0) -> RobotRules:
        """Parse an origin's robots.txt, and keep its rules for a day."""
        if len(body) > MAX_BYTES:
            body = body[:MAX_BYTES].rpartition(b"\n")[0]  # half a rule could match too much
        rules = RobotRules(expires=time.monotonic() + DAY, status=status)
        if body:
            text = _mark_our_groups(body.decode("utf-8-sig", "replace"), self._tokens)
            rules.parsed = Protego.parse(text)
            delay = rules.parsed.crawl_delay("us") or 0.0
            rules.delay = min(delay, DAY) if delay > 0 else 0.0
        return self._keep(origin, rules)

    def give_up(self, origin: str, reason: str) -> RobotRules:
        """For the next minute, go by the old rules if there are any, or else fetch nothing."""
        rules = self._known.get(origin) or RobotRules(unreachable=reason)
        rules.expires = time.monotonic() + 60
        return self._keep(origin, rules)

    def _keep(self, origin: str, rules: RobotRules) -> RobotRules:
        with self._lock:
            self._known[origin] = rules
            if len(self._known) > MAX_ORIGINS:
                del self._known[next(iter(self._known))]
        return rules


def product_tokens(user_agent: str) -> list[str]:
    """Return the names that the user agent gives itself, in lower case and the likeliest first.

    A browser's names are left out, so "Mozilla/5.0 (X11) Chrome/140 MyBot/1.0" is only MyBot.
    """
    text = re.sub(r"\+?(https?://|www\.|[\w.:+-]+@)[^\s;)]*", "", user_agent.lower())
    first, *words = re.sub(r"\([^)]*\)?", " ", text).split() or [""]
    names = [first, *re.findall(r"compatible;\s*([^\s;)]+)", text)]
    if first.startswith("mozilla"):  # the crawler's name may then be anywhere
        names += words + re.findall(r"[\w.-]+/", text)
    else:
        names += [word for word in words if "/" in word]
    tokens = [token for token in map(_token, names) if token and not _OF_BROWSERS.fullmatch(token)]
    return tokens or [_token(first) or "skitter"]


def _token(name: str) -> str:
    found = _TOKEN.search(name)
    return found[0] if found else ""


def _mark_our_groups(text: str, tokens: list[str]) -> str:
    """Rename each group to "us", "them" or "*", as Protego would match part of a name.

    A group is ours if its product token is, whatever version follows it.
    """
    lines = text.splitlines()
    groups: dict[int, str] = {}  # by the number of the line
    for number, line in enumerate(lines):
        if found := _AGENT_LINE.match(line.lower()):
            name = found[1].strip()
            # "Mozilla/4.0 (compatible; BadBot)" is not addressed to every Mozilla.
            groups[number] = name if name.startswith("mozilla") else _token(name)
            if name.split()[:1] == ["*"]:
                groups[number] = "*"
    ours = next((token for token in tokens if token in groups.values()), None)
    for number, token in groups.items():
        lines[number] = "User-agent: " + {ours: "us", "*": "*"}.get(token, "them")
    return "\n".join(lines)
