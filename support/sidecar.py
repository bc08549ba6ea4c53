"""A helper process that lives only as long as a block, and takes nothing from the GIL."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def sidecar(target: Callable[..., None], *args: Any) -> Iterator[None]:
    """Run `target(*args)` in another process, until the block or this process ends."""
    context = multiprocessing.get_context("spawn")
    process = context.Process(target=_main, args=(target, *args), daemon=True)
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def _main(target: Callable[..., None], *args: Any) -> None:
    def leave_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent may still need it while it winds down
    threading.Thread(target=leave_with_parent, daemon=True).start()
    target(*args)
