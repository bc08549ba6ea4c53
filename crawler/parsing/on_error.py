"""Calls a request's `on_error` function with its final failure."""

import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from crawler.report import Failure
from model.job import Outcome
from model.request import Parser
from model.stored_request import StoredRequest


@dataclass(frozen=True)
class RequestFailure(Failure):
    """What `on_error` is given."""

    status: int | None = None  # of the last response, if that is why the request failed
    args: dict[str, Any] = field(default_factory=dict)  # those that its parser would have got


def describe_failure(
    request: StoredRequest, outcome: Outcome, args: dict[str, Any]
) -> RequestFailure:
    """Put a failed outcome in the form that the user's function sees."""
    found = None if outcome.detail else re.search(r"\bHTTP (\d{3})\)?$", outcome.reason)
    return RequestFailure(
        request.url,
        str(outcome.state),
        outcome.reason,
        request.parent,
        outcome.detail,
        outcome.is_gap,
        status=int(found[1]) if found else None,
        args=args,
    )


def accepted_by(function: Parser, args: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of the args that the function takes as keywords, after its first parameter."""
    _, *parameters = inspect.signature(function).parameters.values()
    if any(each.kind is each.VAR_KEYWORD for each in parameters):
        return dict(args)
    return {each.name: args[each.name] for each in parameters if each.name in args}
