"""Decides which pages go to the browser, and hands them over. Playwright loads with the first."""

import importlib.util
import math
import threading
import time
from dataclasses import replace
from typing import TYPE_CHECKING

import msgspec

from crawler.plan import Plan
from crawler.request.parser_names import ParserNames
from crawler.request.rendering.subresources import Subresources
from engine.runtime.event_loop import EventLoop
from fetcher.errors import FetchError, NoBrowserError
from model.errors import install_command, require
from model.http import PAGE_TYPES, HttpResponse, media_type
from model.job import Job
from model.metadata import LOCAL_STORAGE
from model.rendering import Actions
from model.stored_request import CrawlJob
from page.generic import needs_scripts, parse_page
from page.page import Page
from persist.stores.store import Store
from support.urls import route_of

if TYPE_CHECKING:
    from fetcher.browser.renderer import Renderer
    from fetcher.browser.visit import Order

MAX_REMEMBERED = 1000
IS_A_SHELL = "the page is empty until its scripts have run"


class Browser:
    """Renders pages for any worker."""

    def __init__(
        self, plan: Plan, network: Subresources, names: ParserNames, store: Store, loop: EventLoop
    ) -> None:
        self._plan = plan
        self._network = network
        self._names = names
        self._store = store
        self._loop = loop
        self._renderer: Renderer | None = None
        self._why_not = ""  # why shells cannot be rendered, once that is known
        self._ended_at: dict[int, float] = {}  # by job; infinite while it is being rendered
        self._lock = threading.Lock()

    def is_needed(self, job: CrawlJob, page: Page) -> bool:
        """Say whether the page has been asked for rendered, or is a bare URL's and needs it."""
        request = job.request
        if page.rendering or page.status >= 300 or media_type(page.headers) not in PAGE_TYPES:
            return False
        if request.render or (route_of(job.url) and _has_playwright()):
            return True
        return self._names.find(request.parser) is parse_page and needs_scripts(page, request.args)

    def render(self, job: CrawlJob, response: HttpResponse) -> HttpResponse:
        """Return the page once its scripts have run, or a redirect if they leave it."""
        if job.request.render:
            return self._render(job, response)
        if not _has_playwright():
            self._why_not = f"install the browser's driver with: {install_command('render')}"
        if not self._why_not:
            try:
                return self._render(job, response)
            except NoBrowserError as error:  # the crawl's other pages do not need one
                self._why_not = str(error)
        raise FetchError(f"{IS_A_SHELL}; {self._why_not}")

    def seconds_since_render(self, job: Job) -> float:
        """Return how long ago the job left the browser, which keeps its own deadlines."""
        return time.monotonic() - self._ended_at.get(job.id, -math.inf)

    def close(self) -> None:
        if self._renderer:
            self._loop.run(self._renderer.close())

    def _render(self, job: CrawlJob, response: HttpResponse) -> HttpResponse:
        renderer = self._begin(job)
        try:
            meanwhile = self._network.bridge.serve if self._network.bridge else None
            rendered = self._loop.run(renderer.render(self._order(job, response)), meanwhile)
        finally:
            self._ended_at[job.id] = time.monotonic()
        if rendered.rendering and rendered.rendering.storage:
            stored = msgspec.json.encode(rendered.rendering.storage).decode()
            self._store.set_metadata(LOCAL_STORAGE, stored)
        return rendered

    def _begin(self, job: CrawlJob) -> "Renderer":
        with self._lock:
            if self._renderer is None:
                require("playwright", "render", "Rendering")
                from fetcher.browser.renderer import Renderer

                if self._plan.settings.engine == "gevent":
                    from crawler.request.rendering.greenlet_bridge import GreenletBridge

                    self._network = replace(self._network, bridge=GreenletBridge())
                self._renderer = Renderer(self._network.fetcher, self._network)
            if len(self._ended_at) > MAX_REMEMBERED:
                for ended in [id for id, when in self._ended_at.items() if when < math.inf][:500]:
                    del self._ended_at[ended]
            self._ended_at[job.id] = math.inf
            return self._renderer

    def _order(self, job: CrawlJob, response: HttpResponse) -> "Order":
        from fetcher.browser.visit import Order

        request, settings = job.request, self._plan.settings
        actions = request.actions or Actions()
        script = self._names.find(actions.script) if actions.script else None
        if actions.script and script is None:
            raise FetchError(f"the site no longer has the script {actions.script}")
        is_login = request.kind == "login"
        stored = self._store.get_metadata(LOCAL_STORAGE) if settings.login else None
        return Order(
            job.url,
            response,
            actions,
            script,
            request.proxy,
            timeout=request.timeout or settings.timeout,
            spent=job.seconds_spent + response.seconds,
            max_actions=settings.max_actions,
            folder=self._plan.folder.path / "screenshots",
            storage=msgspec.json.decode(stored) if stored and not is_login else {},
            is_login=is_login,
            is_reload=job.redirects > 1 and job.redirect_referrer == job.url,
        )


def _has_playwright() -> bool:
    return importlib.util.find_spec("playwright") is not None
