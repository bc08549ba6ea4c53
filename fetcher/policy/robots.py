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


@dataclass(slots=True)
class RobotRules:
    """The rules of one origin, and how long they hold."""

    agent: str
    parsed: Protego | None = None  # None allows everything
    unreachable: str = ""  # why the file could not be read; that forbids everything
    expires: float = math.inf
    delay: float = 0.0
    status: int = 0  # that the file was answered with

    def allows(self, url: str) -> bool:
        """Say whether the rules let our agent fetch the URL."""
        return self.parsed is None or self.parsed.can_fetch(url, self.agent)


class Robots:
    """The rules of the origins that were met most recently. Threads may share it."""

    def __init__(self, user_agent: str) -> None:
        # Rules are addressed to the product's name. "Mozilla/5.0 (compatible; Bot/1.0)" is Bot.
        token = re.search(r"compatible;\s*([\w-]+)", user_agent) or re.search(
            r"([\w-]+)", user_agent
        )
        self._agent = token[1] if token else "skitter"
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
        rules = RobotRules(self._agent, expires=time.monotonic() + DAY, status=status)
        if body:
            rules.parsed = Protego.parse(body.decode("utf-8-sig", "replace"))
            delay = rules.parsed.crawl_delay(self._agent) or 0.0
            rules.delay = min(delay, DAY) if delay > 0 else 0.0
        return self._keep(origin, rules)

    def give_up(self, origin: str, reason: str) -> RobotRules:
        """For the next minute, go by the old rules if there are any, or else fetch nothing."""
        rules = self._known.get(origin) or RobotRules(self._agent, unreachable=reason)
        rules.expires = time.monotonic() + 60
        return self._keep(origin, rules)

    def _keep(self, origin: str, rules: RobotRules) -> RobotRules:
        with self._lock:
            self._known[origin] = rules
            if len(self._known) > MAX_ORIGINS:
                del self._known[next(iter(self._known))]
        return rules
