"""Checks the keywords that few requests have, and puts them in their stored form."""

import functools
import inspect
import json
import re

from msgspec.structs import replace

from crawler.request.parser_names import ParserNames
from fetcher.policy.proxy_list import proxy_url
from model.errors import UsageError
from model.request import Parser, Request
from model.settings import check_number, read_headers, read_statuses
from model.stored_request import StoredRequest
from support.arguments import check_json


def with_options(stored: StoredRequest, request: Request, names: ParserNames) -> StoredRequest:
    """Add the request's statuses, error function, proxy and timeout."""
    proxy = request.proxy
    try:
        statuses = read_statuses(request.statuses)
        if request.timeout is not None:
            check_number("a Request's timeout", request.timeout, 0.001)
        if not isinstance(proxy, str | None):
            raise TypeError(f"a Request's proxy must be a string, not a {type(proxy).__name__}")
        if proxy:
            proxy = proxy_url(proxy, "a Request's proxy")
    except UsageError as error:  # this would stop the crawl, and only one page is at fault
        raise ValueError(str(error)) from None
    on_error = names.name(request.on_error) if request.on_error else ""
    if request.on_error:
        _check_on_error(request.on_error, frozenset(request.args or ()))
    timeout = float(request.timeout or 0.0)
    return replace(stored, statuses=statuses, on_error=on_error, proxy=proxy, timeout=timeout)


@functools.lru_cache(maxsize=256)
def check_args(parser: Parser, args: tuple[str, ...]) -> None:
    """Refuse args that do not fit the parser now, while the line that gave them is known."""
    try:
        signature = inspect.signature(parser, follow_wrapped=False)  # a decorator may add some
    except ValueError:  # it is not written in Python
        return
    try:
        signature.bind(None, **dict.fromkeys(args))
    except TypeError as error:
        problem = f"the request's args do not fit {parser.__name__}: {error}."
        for name in args:
            if name not in signature.parameters and name in Request.__dataclass_fields__:
                problem += f" To set its {name}, write Request(url, parser, {name}=...)."
        raise TypeError(problem) from None


@functools.lru_cache(maxsize=256)
def _check_on_error(function: Parser, args: frozenset[str]) -> None:
    """Find a wrong signature now, and not on the day that a request fails."""
    signature = inspect.signature(function)
    try:
        signature.bind(None, **dict.fromkeys(args & signature.parameters.keys()))
    except TypeError as error:
        raise TypeError(f"on_error must take the failure, and any of the args: {error}") from None


def with_method_and_body(stored: StoredRequest, request: Request, has_body: bool) -> StoredRequest:
    """Add the request's method and headers, and its data or JSON as bytes."""
    from requests import PreparedRequest

    method = (request.method or ("POST" if has_body else "GET")).upper()
    if not re.fullmatch("[A-Z-]+", method):
        raise ValueError(f"{request.method!r} is not an HTTP method")
    draft = PreparedRequest()  # `requests` knows how to encode a form
    draft.prepare_method(method)
    draft.prepare_headers(read_headers(request.headers or {}))
    if request.json is not None:
        if request.data is not None:
            raise ValueError("a Request takes data or json, not both")
        check_json(request.json, "the request's json")
        draft.prepare_body(json.dumps(request.json), None)
        draft.headers.setdefault("Content-Type", "application/json")
    elif isinstance(request.data, str | bytes | dict | list | tuple):
        draft.prepare_body(request.data, None)
    elif has_body:
        raise TypeError("a Request's data must be text, bytes, a dict or a list of pairs")
    body = draft.body.encode() if isinstance(draft.body, str) else draft.body
    draft.headers.pop("Content-Length", None)
    headers = {name.title(): str(value) for name, value in draft.headers.items()}
    return replace(stored, method=method, body=body or b"", headers=headers or None)
