"""The concurrent engine: it wires the scheduler to the workers, and commits what comes out.

The dispatcher and the scheduler each have a thread, and so has each worker. The thread that calls
`run` does the commits. docs/tour.md has a diagram.
"""

import threading
from collections.abc import Callable
from contextlib import closing

from engine.dispatcher import Dispatcher
from engine.protocols import CommitHooks, Handler, Scheduler, WorkerContext, WorkerPool
from engine.runtime.heartbeat import Heartbeat
from engine.runtime.one_core import on_one_core_while_busy
from engine.runtime.signals import receive
from engine.runtime.watchdog import watchdog
from scheduler.frontier import Frontier


class ConcurrentEngine:
    """Does what the simple engine does, with many jobs in flight. It runs once."""

    def __init__(
        self,
        frontier: Frontier,
        scheduler: Scheduler,
        handler: Handler,
        hooks: CommitHooks,
        make_pool: Callable[[WorkerContext], WorkerPool],
        max_workers: int,
    ) -> None:
        self._frontier = frontier
        self._scheduler = scheduler
        self._handler = handler
        self._hooks = hooks
        self._make_pool = make_pool
        self._dispatcher = Dispatcher(frontier, scheduler, max_workers)

    def run(self, *, until_empty: bool = True) -> None:
        """Start the other threads, and commit their outcomes on this one until the work is over."""
        scheduler, dispatcher = self._scheduler, self._dispatcher
        context = WorkerContext(
            scheduler,
            self._handler,
            send_outcome=dispatcher.send,
            send_error=dispatcher.batches.put,
        )
        self._frontier.store.listen(dispatcher.wake)
        with (
            Heartbeat(self._frontier, context.send_error, dispatcher.set_paused),
            closing(self._make_pool(context)) as pool,
            watchdog(context, dispatcher.worker_lost),
            on_one_core_while_busy(lambda: dispatcher.finished),
        ):
            threads = [
                self._start("scheduler", scheduler.run),
                self._start("dispatcher", lambda: dispatcher.run(pool.start_worker, until_empty)),
            ]
            try:
                self._commit_batches()
            finally:
                dispatcher.stop(grace=0.0)
                scheduler.close()
                for thread in threads:
                    thread.join(2.0)

    def stop(self, grace: float = 0.0) -> None:
        """Start no more jobs, and wait this long for those that are running."""
        self._dispatcher.stop(grace)

    def _commit_batches(self) -> None:
        while (batch := receive(self._dispatcher.batches)) is not None:
            if isinstance(batch, BaseException):
                raise batch
            kept = self._frontier.store.commit(batch, self._hooks.take_metadata())
            # These jobs count as over only now, when the requests that they found are queued.
            self._dispatcher.committed(len(batch))
            self._hooks.on_committed(kept)

    def _start(self, name: str, loop: Callable[[], None]) -> threading.Thread:
        """Run a loop on a new thread. If it raises, `run` raises the same error."""

        def main() -> None:
            try:
                loop()
            except BaseException as error:
                self._dispatcher.batches.put(error)

        thread = threading.Thread(target=main, name=f"skitter-{name}", daemon=True)
        thread.start()
        return thread
