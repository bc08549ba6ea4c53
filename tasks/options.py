"""The options of a task, checked when it is defined."""

import functools
import math
import os
import re
from dataclasses import dataclass, field

from model.errors import UsageError
from model.settings import check_number
from persist.stores.registry import DEFAULT_BACKEND, Backend, backend_of, driver_for
from persist.stores.store import TaskStore

MODES = ("threads", "gevent", "asyncio")


def default_backend() -> str:
    """Return the back end of a task that names none."""
    return os.environ.get("SKITTER_BACKEND") or DEFAULT_BACKEND


@dataclass(frozen=True)
class Options:
    """The arguments of `@task`."""

    name: str
    backend: str = field(repr=False)
    qps: float | None = None
    workers: int = 16
    retries: int = 3
    timeout: float | None = None
    dedupe: bool | float = False  # a number is how many seconds a success is remembered
    mode: str = "threads"
    processes: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(
            r"\w[\w.-]{0,99}", self.name, re.ASCII
        ):
            raise UsageError(
                "a queue needs a name of letters, digits, '.', '_' and '-', as in "
                f'@task("prices"), not {self.name!r}'
            )
        backend = self.capabilities
        check_number("workers", self.workers, 1, whole=True)
        check_number("processes", self.processes, 1, whole=True)
        check_number("retries", self.retries, 0, whole=True)
        check_number("qps", self.qps or 0, 0)
        check_number("dedupe", self.dedupe, 0)
        check_number("timeout", 1 if self.timeout is None else self.timeout, 0.001)
        if self.mode not in MODES:
            raise UsageError(f"mode must be one of {', '.join(MODES)}")
        if self.processes > 1 and not backend.is_durable:
            raise UsageError("several processes cannot share a queue in memory")
        for option in backend.refused_options:
            if option in self.backend:
                raise UsageError(f"{option} is not supported. Leave it out of the URL.")
        if self.dedupe and not backend.can_dedupe:
            raise UsageError(f"{backend.name} cannot dedupe. Use sqlite or Redis.")
        if self.qps and self.processes > 1 and not backend.can_share_rate:
            raise UsageError(
                f"{backend.name} cannot share one qps between processes. Use sqlite or Redis."
            )

    @functools.cached_property
    def capabilities(self) -> Backend:
        """The registry's row for the back end."""
        return backend_of(self.backend)

    def open_queue(self, node: str = "") -> TaskStore:
        """Open the task's job queue."""
        dedupe_for = math.inf if isinstance(self.dedupe, bool) else self.dedupe
        return driver_for(self.backend).open_queue(self.name, dedupe_for, node)
