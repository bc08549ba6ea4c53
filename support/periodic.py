"""Something to be done every so often, beside the main work."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator

from model.errors import SkitterError

MAX_FAILING = 5.0  # seconds. It is well within a lease, so a node stops before it looks dead.
log = logging.getLogger("skitter")


@contextlib.contextmanager
def every(
    seconds: float,
    action: Callable[[], object],
    name: str,
    patience: float | None = 2.0,
    *,
    on_failure: Callable[[SkitterError], object] | None = None,
) -> Iterator[None]:
    """Repeat an action on another thread for as long as the block runs.

    An unexpected error is logged, and the action is tried again. If the action keeps failing,
    `on_failure` is called, so that work which depends on it can stop. At the end, an action that
    is under way is given `patience` seconds to finish, or as long as it needs if that is None.
    """
    over = threading.Event()

    def repeat() -> None:
        failing_since: float | None = None
        logged: set[type[BaseException]] = set()
        while not over.wait(seconds):
            try:
                # The main loop uses the same store, and it is the one that reports its troubles.
                with contextlib.suppress(SkitterError):
                    action()
                failing_since = None
            except BaseException as error:
                if type(error) not in logged:
                    logged.add(type(error))
                    log.exception("The %s thread met an error, and will try again.", name)
                if failing_since is None:
                    failing_since = time.monotonic()
                elif on_failure and time.monotonic() - failing_since > MAX_FAILING:
                    on_failure(SkitterError(f"the {name} thread keeps failing: {error!r}"))
                    failing_since = None

    thread = threading.Thread(target=repeat, name=f"skitter-{name}", daemon=True)
    thread.start()
    try:
        yield
    except KeyboardInterrupt:
        if patience:
            patience = 0.1  # this is the second Ctrl-C, so the user does not want to wait
        raise
    finally:
        over.set()
        thread.join(patience)  # it may be waiting for a server that is down
