"""Clicks and scrolls until nothing new appears, and waits for what the user has named."""

import asyncio
import re
from collections.abc import Callable

from playwright.async_api import Locator

from fetcher.browser.calls import State
from fetcher.browser.readiness import Readiness
from fetcher.browser.relay import Relay
from fetcher.browser.tab import DRIVER, Tab
from fetcher.errors import FetchError
from model.rendering import Actions
from page.selecting import is_xpath

IDLE_SCROLLS = 20  # for each action that is allowed, since a long page is many screens high
DEAD = 3.0  # seconds after which a page with no timer and no call will not change any more


class Actor:
    """Does a request's actions on its page. `check` raises if the page has lost some data."""

    def __init__(
        self, relay: Relay, readiness: Readiness, limit: int, check: Callable[[State], None]
    ) -> None:
        self.earlier: list[str] = []  # the page's HTML each time before some of its content went
        self.warning = ""
        self.has_clicked = False
        self._relay = relay
        self._tab = relay.tab
        self._readiness = readiness
        self._limit = limit
        self._check = check
        self._count = 0

    async def act(self, actions: Actions) -> None:
        """Click and scroll. Each may bring more for the other, and so may the wait."""
        await self._load_all(actions)
        if actions.wait_for and await self._wait_for(actions.wait_for):
            await self._load_all(actions)

    async def _load_all(self, actions: Actions) -> None:
        state = self._readiness.state
        scrolls = actions.scroll or bool(state and state.has_virtual_list)
        if not (actions.click or scrolls):
            return
        self._relay.after_action = True
        await self._compare()
        if scrolls:
            await self._scroll_down()
        if actions.click:
            await self._click_all(locate(self._tab, actions.click), scrolls=scrolls)

    async def _click_all(self, buttons: Locator, *, scrolls: bool) -> None:
        """With `scrolls`, what a click brings is scrolled through before the next takes it away."""
        fruitless = 0
        while not self.warning and fruitless < self._limit:
            self._relay.clock.begin_step()
            if not await buttons.evaluate_all(f"all => {DRIVER}.clickOneOf(all)"):
                return
            self.has_clicked = True
            has_new, has_lost = await self._settle()
            if self._relay.leaves_for:
                target, self._relay.leaves_for = self._relay.leaves_for, ""
                self.warning = f"a click leads to another page, which is for following: {target}"
            elif not has_new:
                fruitless += 1
                if await self._tab.run("giveUp"):
                    await self._settle()
            elif scrolls and not self.warning:
                if has_lost:
                    await self._tab.run("scroll", True)
                    await self._settle()
                await self._scroll_down()

    async def _scroll_down(self) -> None:
        for _ in range(IDLE_SCROLLS * self._limit):
            self._relay.clock.begin_step()
            has_moved = await self._tab.run("scroll")
            has_new, _ = await self._settle()
            if self.warning or not (has_moved or has_new):
                return
        self.warning = f"the page is over {IDLE_SCROLLS * self._limit:,} screens high"

    async def _settle(self) -> tuple[bool, bool]:
        """Wait for what an action brings. Say whether any content is new, and any has gone."""
        self._check(await self._readiness.wait())
        has_new, has_lost = await self._compare()
        self._count += has_new
        if self._count > self._limit:
            self.warning = (
                f"the page had yet more after {self._limit:,} clicks and scrolls: "
                "raise --max-actions"
            )
        return has_new, has_lost

    async def _compare(self) -> tuple[bool, bool]:
        found = await self._tab.run("compare")
        if found["earlier"]:
            self.earlier.append(found["earlier"])
        return found["hasNew"], bool(found["earlier"])

    async def _wait_for(self, selector: str) -> bool:
        """Return whether there was any need to wait."""
        wanted = locate(self._tab, selector)
        if await wanted.count():
            return False
        while not await wanted.count():
            state = await self._readiness.wait()
            if not state.is_alive and state.idle_for > DEAD and not await wanted.count():
                self._check(state)
                raise FetchError(f"the page has finished, and nothing matches {selector!r}")
            await asyncio.sleep(0.05)
        await self._readiness.wait()  # what has just appeared may still be loading
        return True


def locate(tab: Tab, selector: str) -> Locator:
    """Return what a selector finds, in shadow roots too. It is written as for `page.fields`."""
    if is_xpath(selector):
        return tab.page.locator(f"xpath={selector}")
    return tab.page.locator("css=" + re.sub(r":contains\(", ":has-text(", selector))
