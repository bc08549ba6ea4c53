"""The line that -v shows for each request, once what came of it is stored."""

import logging

from model.job import Outcome
from model.stored_request import decode_request

log = logging.getLogger("skitter")


def log_outcomes(outcomes: list[Outcome]) -> None:
    """Log each outcome at the DEBUG level."""
    if not log.isEnabledFor(logging.DEBUG):
        return
    for outcome in outcomes:
        request = decode_request(outcome.job.payload)
        facts = [outcome.reason] if outcome.reason else []
        if outcome.record:
            name = request.on_error if outcome.job.failure else request.parser
            facts.append(f"{name.rpartition(':')[2]}, items: {len(outcome.record.identities):,}")
        log.debug("%s %s %s %s", outcome.state, request.method, request.url, "; ".join(facts))
