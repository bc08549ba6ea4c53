"""The options of a task, checked when it is defined."""

import math
import os
import re
from dataclasses import dataclass, field

from model.errors import UsageError
from model.settings import check_number
from persist.stores.registry import KAFKA_SCHEME, REDIS_SCHEMES
from support.text import redact

SQLITE_SCHEME = "sqlite:///"
MODES = ("threads", "gevent", "asyncio")


def default_backend() -> str:
    return os.environ.get("SKITTER_BACKEND") or "sqlite"


@dataclass(frozen=True)
class Options:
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
        schemes = (*REDIS_SCHEMES, KAFKA_SCHEME, SQLITE_SCHEME)
        if self.backend not in ("sqlite", "memory") and not str(self.backend).startswith(schemes):
            raise UsageError(
                "the backend must be sqlite, sqlite:///folder, memory, redis://... or kafka://..., "
                f"not {redact(str(self.backend))!r}"
            )
        check_number("workers", self.workers, 1, whole=True)
        check_number("processes", self.processes, 1, whole=True)
        check_number("retries", self.retries, 0, whole=True)
        check_number("qps", self.qps or 0, 0)
        check_number("dedupe", self.dedupe, 0)
        check_number("timeout", 1 if self.timeout is None else self.timeout, 0.001)
        if self.mode not in MODES:
            raise UsageError(f"mode must be one of {', '.join(MODES)}")
        if self.backend == "memory" and self.processes > 1:
            raise UsageError("several processes cannot share a queue in memory")
        if self.is_kafka and "group.protocol=consumer" in self.backend:
            raise UsageError("group.protocol=consumer is not supported. Leave it out of the URL.")
        if self.is_kafka and self.dedupe:
            raise UsageError("Kafka cannot dedupe. Use sqlite or Redis.")
        if self.is_kafka and self.qps and self.processes > 1:
            raise UsageError("Kafka cannot share one qps between processes. Use sqlite or Redis.")

    @property
    def is_kafka(self) -> bool:
        return self.backend.startswith(KAFKA_SCHEME)

    @property
    def dedupe_for(self) -> float:
        return math.inf if isinstance(self.dedupe, bool) else self.dedupe
