"""Waits until a page is ready: it is idle, and no timer or call of it is worth waiting for."""

import asyncio
import logging
from collections import Counter

import msgspec
from playwright.async_api import Error as BrowserError

from fetcher.browser.calls import Call, Kind, State
from fetcher.browser.relay import Relay
from fetcher.errors import TransientError

BRIEFLY = 0.5  # seconds that are given to what is unlikely to matter
FOR_A_PLACEHOLDER = 5.0  # seconds that one among a page's content gets to go away
PAUSE = 0.03
MAX_ENDPOINTS = 10_000
log = logging.getLogger("skitter")


class LongPolls:
    """Tells a long poll from a slow call by what became of its endpoint on earlier pages."""

    def __init__(self) -> None:
        self._answering: set[str] = set()
        self._outlasting: Counter[str] = Counter()  # on how many pages each stayed open

    def patience_for(self, call: Call, usual: float) -> float:
        """Return the seconds that the call gets, if its page looks finished without it."""
        if call.endpoint in self._answering:
            return float("inf")
        return 2 * BRIEFLY if self._outlasting[call.endpoint] >= 3 else usual

    def learn(self, calls: list[Call], ignored: set[str]) -> None:
        """Note which of a finished page's data calls were answered, and which were not."""
        if len(self._answering) + len(self._outlasting) > MAX_ENDPOINTS:
            self._answering.clear()
            self._outlasting.clear()
        sent = [c for c in calls if c.may_hold_data_up and c.sent_at is not None]
        sent = [call for call in sent if call.asked not in ignored]
        answered = {call.endpoint for call in sent if call.ended_at is not None}
        unanswered = {call.endpoint: call for call in sent if call.ended_at is None}
        self._answering |= answered - unanswered.keys() - self._outlasting.keys()
        for endpoint, call in unanswered.items():
            is_new = not self._outlasting[endpoint] and endpoint not in answered
            if is_new and call.kind is Kind.DATA:
                log.warning(
                    "A page was read with no answer yet from %s, which seems to be a long poll. "
                    "If the page needs it, add --wait-for.",
                    call.url.partition("?")[0][:200],
                )
            self._outlasting[endpoint] += 1


class Readiness:
    """Watches one page."""

    def __init__(self, relay: Relay, long_polls: LongPolls) -> None:
        self.state: State | None = None  # the latest
        self._relay = relay
        self._clock = relay.clock
        self._long_polls = long_polls
        self._loaded: set[str] = set()
        self._background: set[str] = set()
        self._awaited: set[str] = set()

    @property
    def ignored(self) -> set[str]:
        """The URLs that the page only polls, or whose answers it never uses."""
        return self._background - self._awaited

    async def wait(self) -> State:
        """Return the page's state once it is ready."""
        while True:
            images = self._relay.images
            state = await self._look()
            if state and not self._expects_more(state):
                # This takes a trip through the browser, so any request on its way arrives first.
                await self._relay.tab.cookies.from_browser()
                may_react = self._relay.images > images and self._clock.step_seconds < 2 * BRIEFLY
                if not (may_react or self._expects_more(state)):
                    return state
            await asyncio.sleep(PAUSE)

    def is_held_up(self) -> bool:
        """Say whether a request that the page needs is waiting for its turn."""
        queued = [c for c in self._relay.calls if c.sent_at is None and c.ended_at is None]
        return any(c.kind is not Kind.SIDE and not self._is_repeated(c) for c in queued)

    async def _look(self) -> State | None:
        try:
            self.state = msgspec.convert(await self._relay.tab.run("settle"), State)
        except BrowserError:
            return None  # the tab is between two documents
        self._background.update(self.state.background)
        self._awaited.update(self.state.awaited)
        for call in self._relay.calls if self.state.timed_out else ():
            if call.asked in self.state.timed_out and (call.sent_at is None or call.was_delayed):
                call.error = TransientError("it gave up on a call that waited for --rate")
        self._loaded.update(self.state.loaded)
        return self.state

    def _expects_more(self, state: State) -> bool:
        clock, calls = self._clock, self._relay.calls
        is_patient = clock.step_seconds < clock.patience
        if not state.is_parsed or (state.is_busy and is_patient):
            return True
        pending = [call for call in calls if call.ended_at is None]
        if any(self._is_worth_waiting_for(call, state) for call in pending):
            return True
        # An answer takes a moment to reach the page.
        if is_patient and set(state.open) - {call.asked for call in pending}:
            return True
        recent = [c for c in calls if c.ended_at and clock.now() < c.ended_at + 2 * BRIEFLY]
        if any(c.kind is Kind.FILE and c.status == 200 and self._is_on_its_way(c) for c in recent):
            return True
        if is_patient and state.is_alive and self._is_being_prepared():
            return True
        return self._may_fill_in(state)

    def _is_being_prepared(self) -> bool:
        """Say whether the last answer from some endpoint was 202, which asks for another try."""
        reads = [c for c in self._relay.calls if c.kind is Kind.DATA and c.method == "GET"]
        return 202 in {call.endpoint: call.status for call in reads if call.status}.values()

    def _is_on_its_way(self, call: Call) -> bool:
        return call.asked not in self._loaded

    def _is_worth_waiting_for(self, call: Call, state: State) -> bool:
        if call.kind is Kind.FILE:
            return True
        has_excuse = bool(state.placeholder) and state.is_blank
        if self._is_repeated(call) and not has_excuse:
            is_first = not any(c.asked == call.asked for c in self._relay.calls if c is not call)
            if not is_first:
                return False
        is_awaited = call.may_hold_data_up and call.asked in state.open
        if call.sent_at is None:
            is_needed = is_awaited or call.kind is Kind.DATA
            return is_needed or self._clock.now() < call.started_at + 4 * BRIEFLY
        seconds = self._clock.now() - call.sent_at
        if not is_awaited and (call.kind is Kind.SIDE or call.asked in self._background):
            return seconds < BRIEFLY
        if state.is_blank or (state.placeholder and not self._has_been_answered(call)):
            return True
        if self._has_been_answered(call) and not call.after_action:
            # A long poll's first call is often answered at once, and each of its news is too.
            return max(seconds, self._clock.step_seconds) < self._clock.patience
        if call.after_action and call.started_at >= self._clock.step_start:
            return True
        return seconds < self._long_polls.patience_for(call, self._clock.patience)

    def _has_been_answered(self, call: Call) -> bool:
        """Say whether this page has had an answer from the endpoint before it made this call."""
        earlier = (c for c in self._relay.calls if c.ended_at and c.ended_at <= call.started_at)
        return any(each.endpoint == call.endpoint for each in earlier)

    def _is_repeated(self, call: Call) -> bool:
        """Say whether the call polls: a timer repeats it, or it has been answered twice."""
        if self.state and call.asked in self._background and call.asked not in self.state.open:
            return True
        start = self._clock.step_start
        answered = [c for c in self._relay.calls if c.ended_at and c.started_at >= start]
        return sum(each.question == call.question for each in answered) >= 2

    def _may_fill_in(self, state: State) -> bool:
        """A page that looks unfinished gets more time, for as long as anything may yet happen."""
        if not (state.is_blank or state.placeholder):
            return False
        if self._relay.after_action and not state.is_blank:
            return False  # a list's spinner may be there for good
        if not state.is_alive:
            return state.is_blank and state.idle_for < BRIEFLY
        has_failed = any(call.error and call.kind is not Kind.SIDE for call in self._relay.calls)
        if state.is_blank and state.placeholder and not has_failed:
            return True
        limit = self._clock.patience if state.is_blank else FOR_A_PLACEHOLDER
        return self._clock.step_seconds < min(limit, self._clock.patience)
