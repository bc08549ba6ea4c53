"""The requests that a page makes, and whether the page is incomplete without one that failed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import msgspec

from fetcher.errors import FetchError, TransientError
from model.reasons import FORBIDDEN
from page.shells import NEXT_TO_NOTHING
from support.urls import host_of, path_and_query

# What counts visits, keeps a connection open or asks about the visitor has none of a page's data.
_SIDE_PATH = re.compile(
    r"/_?(analytics|telemetry|beacon|pixel|heartbeat|keepalive|sentry|matomo|piwik|cdn-cgi)([/.]|$)"
    r"|/(collect|track(er|ing)?|hit|hits|hit-?count(er)?|counter|page-?views?|rum|ping|log|"
    r"notifications|cart|me|whoami|session)(\.\w+|/)?$",
    re.IGNORECASE,
)
_LONG_POLL = re.compile(
    r"/(longpoll(ing)?|long-poll|socket\.io|sockjs(-node)?|cometd|message-bus)([/.]|$)"
    r"|/(poll|subscribe)(\.\w+|/)?$",
    re.IGNORECASE,
)
_SIDE_HOST = re.compile(r"analytics|telemetry|tagmanager|doubleclick|sentry|^(stats|metrics)\.")


class Kind(Enum):
    """What a request is for."""

    DATA = auto()  # fetch(), XMLHttpRequest, or a document that a form or user code leads to
    FILE = auto()  # a script or a style sheet
    SIDE = auto()  # a tracker's, a frame's or an image's, which the page's HTML does not need


@dataclass
class Call:
    """One request of a page. Its times are by the page's clock."""

    url: str
    method: str
    body: bytes
    kind: Kind
    asked: str  # the URL that the script named, before any redirect
    is_own: bool  # it goes to the page's own site
    after_action: bool  # a click or a scroll came before it
    started_at: float
    sent_at: float | None = None  # None while it waits for its turn
    ended_at: float | None = None
    was_delayed: bool = False  # its turn was long in coming
    status: int = 0
    error: FetchError | None = None
    is_fatal: bool = False  # an uncaught error followed its failure

    @property
    def may_recover(self) -> bool:
        """Whether it has failed in a way that another try may mend."""
        return isinstance(self.error, TransientError)

    @property
    def may_hold_data_up(self) -> bool:
        """Whether the page's data may come by it or after it, as after a look at the visitor."""
        is_poll = _LONG_POLL.search(self.url.partition("?")[0])
        return self.kind is Kind.DATA or (self.kind is Kind.SIDE and self.is_own and not is_poll)

    @property
    def endpoint(self) -> str:
        """The method and the URL less its query and numbers, which like calls share."""
        return f"{self.method} {re.sub(r'[0-9]+', '0', self.url.partition('?')[0])}"

    @property
    def question(self) -> tuple[str, str, bytes]:
        """What it asks, less a time or a random number that only defeats caches."""
        return self.method, re.sub(r"\b(1\d{9}(\d{3})?|0\.\d{6,})\b", "", self.url), self.body


class State(msgspec.Struct, rename="camel"):
    """How a page stands, as watcher.js describes it. The lists hold the URLs of calls."""

    is_busy: bool  # it is loading, has work to do, or has a timer that is worth waiting for
    is_parsed: bool
    is_alive: bool  # it has any timer, call or worker at all
    idle_for: float  # seconds since it changed
    has_socket: bool  # it wants a WebSocket or an event stream, which are never connected
    words: int  # outside its header, menus and footer
    placeholder: str  # such as "Loading…"
    apology: str  # such as "Something went wrong"
    has_picture: bool
    has_virtual_list: bool  # it holds only the rows in view
    open: list[str]  # it waits for these now
    awaited: list[str]  # it waits for these, or has done so
    background: list[str]  # it polls with these, or ignores their answers
    timed_out: list[str]  # it has given up on these
    loaded: list[str]

    @property
    def is_blank(self) -> bool:
        """Whether it shows nothing, or next to nothing but a placeholder or an apology."""
        has_excuse = bool(self.placeholder or self.apology)
        return self.words < (NEXT_TO_NOTHING if has_excuse else 1)

    @property
    def says_not_found(self) -> bool:
        """Whether it shows next to nothing but a message that there is no such page."""
        return self.is_blank and bool(re.search(r"(?i)not found|\b404\b", self.apology))

    @property
    def looks_unfinished(self) -> bool:
        """Whether it is blank, or has a placeholder or an apology among its content."""
        return bool(self.is_blank or self.placeholder or self.apology)


def is_side_url(url: str) -> bool:
    """Say whether the URL's name shows that the page does not need it."""
    path = path_and_query(url).partition("?")[0]
    return bool(
        _SIDE_PATH.search(path) or _LONG_POLL.search(path) or _SIDE_HOST.search(host_of(url))
    )


def missing_data(
    calls: Sequence[Call], ignored: set[str], state: State, *, is_vouched_for: bool
) -> FetchError | None:
    """Return the error for a page that lacks what a failed request was to bring, or None.

    `is_vouched_for` says that what the user waits for is there.
    """
    wanted = [call for call in calls if call.asked not in ignored]
    answered = [call for call in wanted if call.ended_at is not None and not call.error]
    failed = [call for call in wanted if call.error and not _was_made_good(call, answered)]
    failed.sort(key=lambda call: (call.kind is Kind.SIDE, not call.is_own, not call.may_recover))
    for call in failed:
        if _is_missed(call, answered, state, is_vouched_for=is_vouched_for):
            kind = TransientError if call.may_recover else FetchError
            return kind(f"the page lacks what it loads: {call.error}: {call.url.partition('?')[0]}")
    return None


def _was_made_good(call: Call, answered: list[Call]) -> bool:
    return any(other.question == call.question for other in answered)


def _is_missed(call: Call, answered: list[Call], state: State, *, is_vouched_for: bool) -> bool:
    if call.after_action and call.status in (400, 404, 410, 416):
        return False  # this is how many APIs say that a list has ended
    if call.kind is Kind.SIDE:
        return state.is_blank and bool(state.placeholder or state.apology)  # the name has misled
    if call.kind is Kind.FILE and not call.is_own:
        return state.is_blank and not state.has_picture
    # A 404 is often the answer to a guess, after which the page finds another way.
    has_fallback = any(
        other.kind is Kind.DATA and other.started_at >= (call.ended_at or 0.0) for other in answered
    )
    is_excused = call.status == 404 and (has_fallback or is_vouched_for) and not state.apology
    if state.looks_unfinished and (state.is_blank or not is_excused):
        return call.kind is Kind.DATA or state.is_blank or bool(state.placeholder)
    if call.after_action and call.kind is Kind.DATA and call.may_recover:
        return True  # the list would be cut short, on whichever site its API is
    if not call.is_own:  # it is a widget's, unless the page breaks on it and has no other data
        has_data = is_vouched_for or any(other.kind is Kind.DATA for other in answered)
        return call.is_fatal and call.may_recover and call.status > 0 and not has_data
    if call.may_recover:
        return True
    if call.kind is Kind.FILE or (is_vouched_for and not call.after_action):
        return False
    if call.is_fatal:
        return True
    # A visitor gets a 401 or a 404 too. But a page that is forbidden a call has lost something.
    return (call.status in (403, 451) or str(call.error) == FORBIDDEN) and not has_fallback
