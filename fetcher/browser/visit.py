"""The steps of one rendered page: load it, run the user's script, act on it, and read it."""

import asyncio
import contextlib
import mimetypes
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote_plus, urlsplit

from playwright.async_api import Error as BrowserError

from fetcher.browser.actions import Actor
from fetcher.browser.calls import State, missing_data
from fetcher.browser.readiness import LongPolls, Readiness
from fetcher.browser.relay import Relay
from fetcher.browser.tab import Storage
from fetcher.errors import FetchError, TransientError
from fetcher.files import file_name
from model.http import PAGE_TYPES, REFUSED_STATUSES, Headers, HttpResponse
from model.rendering import Actions, Rendering
from page.shells import NEXT_TO_NOTHING
from support.atomic import replacing
from support.urls import WEB_SCHEMES, origin_of, route_of, split_credentials, with_route_only

WATCH_EVERY = 0.1  # seconds
MAX_HEIGHT = 16_384  # pixels of a screenshot

Script = Callable[..., Any]  # it gets Playwright's page


@dataclass(frozen=True)
class Order:
    """One page to render, whose document has been fetched."""

    url: str  # with its route
    document: HttpResponse
    actions: Actions
    script: Script | None
    proxy: str | None
    timeout: float
    spent: float  # of the timeout, by fetching the document
    max_actions: int
    folder: Path  # for a screenshot
    storage: Storage
    is_login: bool  # what it leaves in localStorage is for all later pages
    is_reload: bool  # the page has led to itself, and may do so again unless its storage stays


class Visit:
    """Renders one page in a tab."""

    def __init__(self, order: Order, relay: Relay, long_polls: LongPolls) -> None:
        self._order = order
        self._relay = relay
        self._tab = relay.tab
        self._long_polls = long_polls
        self._readiness = Readiness(relay, long_polls)
        self.actor = Actor(relay, self._readiness, order.max_actions, self._check)

    async def run(self) -> HttpResponse:
        """Return the page as it stands in the end, or a redirect if its scripts leave it."""
        relay = self._relay
        self._tab.listener = relay
        steps = asyncio.create_task(self._steps())
        try:
            while not (await asyncio.wait([steps], timeout=WATCH_EVERY))[0]:
                relay.clock.set_stopped(self._readiness.is_held_up())
                self._raise_any_trouble()
                if self._is_leaving(is_done=False):
                    return await self._redirect()
            self._raise_any_trouble(is_done=True)
            if self._is_leaving(is_done=True):
                return await self._redirect()
            return steps.result()
        finally:
            relay.is_over = True
            self._tab.listener = None
            steps.cancel()

    def _is_leaving(self, *, is_done: bool) -> bool:
        """A page that starts a download stays where it is, unless it has nothing else."""
        target, state = self._relay.leaves_for, self._readiness.state
        if not target or self._relay.after_action:
            return False
        if not _is_a_download(target):
            return True
        return is_done and (state is None or state.words < NEXT_TO_NOTHING)

    def _raise_any_trouble(self, *, is_done: bool = False) -> None:
        if self._relay.error:
            raise self._relay.error
        if self._tab.has_crashed:
            raise TransientError("the browser's tab crashed")
        if self._relay.clock.is_up and not is_done:
            raise self._timeout()

    def _timeout(self) -> FetchError:
        state, wait_for = self._readiness.state, self._order.actions.wait_for
        if state and (error := self._missing_data(state, is_vouched_for=False)):
            return error
        reason = f"rendering timed out after {self._order.timeout:g} s"
        if unanswered := [call for call in self._relay.calls if call.ended_at is None]:
            reason += f", with no answer from {unanswered[0].url.partition('?')[0]}"
        elif wait_for:
            reason += f", waiting for {wait_for!r}"
        elif state and state.placeholder:
            reason += f", and the page still shows {state.placeholder}"
        return TransientError(reason)

    async def _redirect(self) -> HttpResponse:
        await self._tab.cookies.from_browser()
        document = self._order.document
        return HttpResponse(document.url, 303, document.headers, b"", self._relay.leaves_for)

    async def _steps(self) -> HttpResponse:
        order, tab = self._order, self._tab
        with _as_fetch_error():
            await tab.cookies.to_browser(order.url)
            await tab.show(order.url)
            await self._readiness.wait()
        if order.script:
            await self._run_script(order.script)
        with _as_fetch_error():
            await self.actor.act(order.actions)
            state = self._readiness.state
            assert state is not None
            if self._is_a_dead_link(state):
                return await self._read(state, 404)
            self._check_at_the_end(state)
            return await self._read(state, order.document.status)

    def _is_a_dead_link(self, state: State) -> bool:
        """A page's word for it is not enough after an outage, or if its data has those words."""
        is_data = any(state.apology.encode() in call.body for call in self._relay.json)
        had_outage = any(call.may_recover for call in self._relay.calls)
        return state.says_not_found and not (is_data or had_outage)

    async def _run_script(self, script: Script) -> None:
        self._relay.clock.begin_step()
        self._relay.may_navigate = True
        await script(self._tab.page)
        self._relay.clock.begin_step()
        with _as_fetch_error():
            await self._readiness.wait()
        self._relay.may_navigate = False

    def _missing_data(self, state: State, *, is_vouched_for: bool) -> FetchError | None:
        ignored = self._readiness.ignored
        return missing_data(self._relay.calls, ignored, state, is_vouched_for=is_vouched_for)

    def _check(self, state: State) -> None:
        if error := self._missing_data(state, is_vouched_for=bool(self._order.actions.wait_for)):
            raise error

    def _check_at_the_end(self, state: State) -> None:
        self._check(state)
        if self._order.actions.wait_for or self._order.is_login:
            return
        if state.has_socket and (state.is_blank or state.placeholder):
            raise FetchError("the page waits for a WebSocket or an event stream, which stay closed")
        if state.is_blank and state.placeholder:
            raise FetchError(f"the page has finished, and still shows {state.placeholder}")
        if state.is_blank and state.apology:
            raise TransientError(f"the page has finished, and shows only: {state.apology}")

    async def _read(self, state: State, status: int) -> HttpResponse:
        order, relay = self._order, self._relay
        relay.clock.begin_step()
        screenshot = await self._screenshot() if order.actions.screenshot else ""
        items = await self._tab.page.evaluate("({...localStorage})") if order.is_login else None
        found = await self._tab.run("read")
        url, html = found["url"], found["html"]
        if not url.startswith(WEB_SCHEMES):
            raise FetchError("the page has replaced itself with one that is not on the web")
        is_dirty = found["usesDatabase"] or relay.frames
        await self._tab.leave(url, {origin_of(url), *relay.frames} if is_dirty else set())
        self._long_polls.learn(relay.calls, self._readiness.ignored)
        if self.actor.earlier:
            from fetcher.browser.lost_rows import with_lost_rows

            html = await asyncio.to_thread(with_lost_rows, [*self.actor.earlier, html])
        body = html.encode(errors="replace")
        if len(body) > relay.max_size:
            raise FetchError(
                f"larger than the size limit of {relay.max_size:,} bytes once rendered"
            )
        refused = sum(call.is_own and call.status in REFUSED_STATUSES for call in relay.calls)
        seen = Rendering(
            with_route_only(split_credentials(url)[0]),
            has_moved=_is_another_page(order.url, url) and not relay.after_action,
            calls=relay.json,
            screenshot=screenshot,
            warning=self.actor.warning,
            placeholder=state.placeholder,
            refused_calls=refused,
            storage={origin_of(url): items} if items else {},
        )
        document = order.document
        headers = Headers(document.headers | {"content-type": "text/html; charset=utf-8"})
        return HttpResponse(document.url, status, headers, body, rendering=seen)

    async def _screenshot(self) -> str:
        order, page = self._order, self._tab.page
        given = order.actions.screenshot
        path = Path(given) if isinstance(given, str) else order.folder
        if not path.suffix:
            name = file_name(order.url, {}, repr(order.actions).encode())
            path = path / Path(name).with_suffix(".png")
        area: Any = {"x": 0, "y": 0, "width": MAX_HEIGHT, "height": MAX_HEIGHT}
        kind: Any = "jpeg" if path.suffix.lower() in (".jpg", ".jpeg") else "png"
        picture = await page.screenshot(full_page=True, clip=area, type=kind, timeout=0)
        with replacing(path) as temporary:
            temporary.write_bytes(picture)
        return str(path)


def _is_another_page(asked: str, shown: str) -> bool:
    """A router's redirect changes the path. A page that only tidies its query is still itself."""
    first, second = ((re.split("[?#]", url)[0], route_of(url)) for url in (asked, shown))
    # An address that has lost what named the page, as /p?id=1 to /product has, is many pages'.
    kept = re.split("[/?&=#]", unquote_plus(shown))
    has_lost_its_name = any(value not in kept for _, value in parse_qsl(urlsplit(asked).query))
    return first != second and not has_lost_its_name


def _is_a_download(url: str) -> bool:
    kind = mimetypes.guess_type(urlsplit(url).path)[0] or ""
    return bool(kind) and kind not in PAGE_TYPES and not kind.startswith("application/x-httpd")


@contextlib.contextmanager
def _as_fetch_error() -> Iterator[None]:
    """An error in the user's script keeps its own traceback, so it does not come through here."""
    try:
        yield
    except BrowserError as error:
        raise TransientError(f"the browser failed: {error.message.splitlines()[0]}") from None
