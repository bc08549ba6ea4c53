"""Runs consumers side by side, until they are interrupted or all their queues are empty at once."""

import contextlib
import threading

from engine.runtime.signals import join, on_interrupt
from scheduler.job_queue import POLL
from support.periodic import every
from tasks.consumer import Consumer


def run_consumers(consumers: list[Consumer], *, until_empty: bool) -> bool:
    """Run each on a thread until all have ended. Return whether they were interrupted."""
    interrupted = False
    errors: list[BaseException] = []

    def stop() -> None:
        nonlocal interrupted
        interrupted = True
        for consumer in consumers:
            consumer.stop()

    def run(consumer: Consumer) -> None:
        try:
            consumer.run(until_empty=until_empty and len(consumers) == 1)
        except BaseException as error:
            errors.append(error)
            stop()

    threads = [
        threading.Thread(target=run, args=[c], name="skitter-engine", daemon=True)
        for c in consumers
    ]
    with on_interrupt(stop), contextlib.ExitStack() as stack:
        if until_empty and len(consumers) > 1:
            stack.enter_context(every(POLL, lambda: _stop_if_drained(consumers), "drain"))
        for thread in threads[1:]:
            thread.start()
        run(consumers[0])  # here, so that a second Ctrl-C ends it at once
        if not (errors and isinstance(errors[-1], KeyboardInterrupt)):
            for thread in threads[1:]:
                join(thread)
    if errors:
        raise errors[0]
    return interrupted


def _stop_if_drained(consumers: list[Consumer]) -> None:
    """A task may publish to a queue that has just been found empty. The counts would show that."""
    job_queues = [consumer.job_queue for consumer in consumers if not consumer.is_over]
    before = [job_queue.counts() for job_queue in job_queues]
    are_empty = all(job_queue.is_empty() for job_queue in job_queues)
    if are_empty and before == [job_queue.counts() for job_queue in job_queues]:
        for consumer in consumers:
            consumer.stop()
