"""Something to be done every so often, beside the main work."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from model.errors import SkitterError


@contextlib.contextmanager
def every(
    seconds: float, action: Callable[[], object], name: str, patience: float | None = 2.0
) -> Iterator[None]:
    """Repeat an action on another thread for as long as the block runs."""
    over = threading.Event()

    def repeat() -> None:
        while not over.wait(seconds):
            # The main loop uses the same store, and it is the one that reports its troubles.
            with contextlib.suppress(SkitterError):
                action()

    thread = threading.Thread(target=repeat, name=f"skitter-{name}", daemon=True)
    thread.start()
    try:
        yield
    except KeyboardInterrupt:
        patience = patience and 0.1  # the user has asked twice
        raise
    finally:
        over.set()
        thread.join(patience)  # it may be waiting for a server that is down
