"""Calls the user's parser, and turns what it returns into an outcome that can be stored."""

import inspect
from pathlib import Path
from typing import Any

import msgspec

from crawler.parsing.item_kinds import ItemKinds
from crawler.parsing.parser_lock import Turn, Turns
from crawler.plan import Plan
from crawler.request.challenges import likeness, offers_to_log_out
from crawler.request.links import Links
from crawler.request.responses import failure
from engine.runtime.event_loop import EventLoop
from model.http import PAGE_TYPES, media_type
from model.job import Job, Outcome, Record, State
from model.request import ParseResult
from model.stored_request import FetchState, StoredRequest
from page.page import Page
from persist.items import DICT_TYPE, Item, StoredPage, store_item
from support.identity import headers_digest, instance_of, mark_repeats, page_key


class Parsing:
    def __init__(self, plan: Plan, links: Links, kinds: ItemKinds, loop: EventLoop) -> None:
        self._plan = plan
        self._links = links
        self._kinds = kinds
        self._loop = loop
        self._turns = Turns()

    def parse(self, job: Job, page: Page) -> Outcome:
        visit: StoredRequest = job.progress.visit
        parser: Any = self._links.names.find(visit.parser)
        with Turn(self._turns, visit.parser):
            result = parser(page, **(visit.args or {}))
            if type(result) is ParseResult or not inspect.isawaitable(result):
                return self._collect(job, page, result)
        return self._collect(job, page, self._loop.run(result))

    async def parse_async(self, job: Job, page: Page) -> Outcome:
        visit: StoredRequest = job.progress.visit
        parser: Any = self._links.names.find(visit.parser)
        result = parser(page, **(visit.args or {}))
        return self._collect(job, page, await result if inspect.isawaitable(result) else result)

    def _collect(self, job: Job, page: Page, result: Any) -> Outcome:
        trip: FetchState = job.progress
        try:
            check_result(result)
            base = page.base_url if result.requests else ""
            visits = [
                self._links.describe(request, base, page.encoding) for request in result.requests
            ]
            items = [self._store_item(item, trip.visit.parser) for item in result.items]
            outcome = self._done(job, page, items, visits)
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            parser = self._links.names.find(trip.visit.parser)
            reason = f"bad result from {trip.visit.parser}{_defined_at(parser)}: {error}"
            return failure(job, reason, reason)
        outcome.reason, outcome.is_gap = page.warning, bool(page.warning)
        return outcome

    def _store_item(self, item: Any, parser: str) -> Item:
        stored = store_item(item, self._plan.settings.key)
        if stored.identity and stored.type == DICT_TYPE and (n := self._kinds.number(parser, item)):
            stored.identity = stored.identity.replace(DICT_TYPE, f"{DICT_TYPE}#{n}", 1)
        return stored

    def _done(
        self, job: Job, page: Page, items: list[Item], visits: list[StoredRequest]
    ) -> Outcome:
        trip: FetchState = job.progress
        visit, key = trip.visit, page_key(trip)
        variant = headers_digest(visit) + visit.repeat_key
        asked = visit.url if trip.url != visit.url else ""
        stored = StoredPage(trip.url, asked, visit.parent, visit.parser, key, items)
        stored.instance, stored.refused_calls = instance_of(visit), trip.refused_calls
        stored.size = (
            page.path.stat().st_size if page.path and page.path.exists() else len(page.body)
        )
        stored.file = str(page.path or "")
        stored.is_data = not page.path and media_type(page.headers) not in PAGE_TYPES
        if not stored.is_data and (checksum := likeness(page)):
            stored.likeness, stored.has_form = checksum, b"<form" in page.body
        stored.is_logged_in = self._plan.has_credentials and offers_to_log_out(page)
        record = Record(
            f"{key} {variant}" if variant else key,
            msgspec.json.encode(stored).decode(),
            [item.identity for item in items],
        )
        if visits:
            mark_repeats(visits, visit, self._plan.site.args)
        if visit.kind == "login":
            # The login goes on up to its POST. Links after that are the crawl's.
            for each in visits:
                if each.method != "GET" or visit.method == "GET":
                    each.kind = "login"
        depth = 0 if visit.kind == "login" else visit.depth + 1
        jobs = self._links.admit(visits, trip.url, depth)
        return Outcome(job, State.DONE, is_page=visit.kind == "page", jobs=jobs, record=record)


def _defined_at(parser: Any) -> str:
    """The parser has returned, so there is no line in a traceback to point at."""
    code = getattr(inspect.unwrap(parser), "__code__", None)
    return f" ({Path(code.co_filename).name}:{code.co_firstlineno})" if code else ""


def check_result(result: Any) -> None:
    if not isinstance(result, ParseResult):
        got = "None" if result is None else f"a {type(result).__name__}"
        raise TypeError(f"a parser must return a ParseResult(requests, items), not {got}")
    if isinstance(result.items, dict | str) or not hasattr(result.requests, "__iter__"):
        raise TypeError("ParseResult's requests and items must be lists")
