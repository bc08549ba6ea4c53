"""The retry rule."""

import random

from model.job import Job, Outcome, State


def backoff(attempts: int) -> float:
    """Return about 0.5, 1, 2... seconds, up to a minute.

    The jitter keeps jobs that failed together from coming back together.
    """
    return min(0.5 * 2.0 ** min(attempts, 10), 60.0) * random.uniform(1.0, 1.25)


def retry_or_fail(job: Job, retries: int, reason: str, detail: str = "") -> Outcome:
    """Send the job back to the job queue, where its wait holds no worker, or else fail it."""
    if job.attempts < retries:
        return Outcome(job, State.RETRY, reason, delay=backoff(job.attempts))
    return Outcome(job, State.FAILED, reason, detail, is_gap=True, is_page=True)
