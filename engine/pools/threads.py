"""Workers as threads."""

import contextlib
import functools
import threading
import time

from engine.protocols import WorkerContext
from engine.runtime.interrupting import Abandoned, interrupt_until_it_ends
from engine.worker import worker_loop
from model.job import Channel


class ThreadPool:
    """Runs `worker_loop` on a thread for each worker."""

    def __init__(self, context: WorkerContext) -> None:
        self._context = context
        self._channels: dict[threading.Thread, Channel] = {}

    def start_worker(self) -> None:
        def main() -> None:
            with contextlib.suppress(Abandoned):  # it can land even after the loop has ended
                try:
                    worker_loop(channel, self._context, functools.partial(self.interrupt, thread))
                except Abandoned:
                    pass
                except BaseException as error:
                    self._context.send_error(error)
                self._channels.pop(thread, None)

        channel = self._context.scheduler.worker_channel()
        thread = threading.Thread(target=main, name="skitter-worker", daemon=True)
        self._channels[thread] = channel
        thread.start()

    def interrupt(self, worker: threading.Thread) -> None:
        """Stop a worker in the middle of its job, as far as a thread can be stopped."""
        self._channels.pop(worker, None)
        interrupt_until_it_ends(worker, worker.is_alive)

    def close(self) -> None:
        channels = self._channels.copy()
        for channel in channels.values():
            channel.put(None)
        # After a Ctrl-C some workers may be stuck on a slow page. They are left to end alone.
        deadline = time.monotonic() + 60.0
        for thread in channels:
            while thread.is_alive() and time.monotonic() < deadline:
                if self._context.running:
                    deadline = min(deadline, time.monotonic() + 0.2)
                thread.join(0.05)
