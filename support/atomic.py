"""Files that appear whole or not at all."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and move it onto `path` if the block succeeds."""
    path = path.resolve()  # through a link, so that the link survives
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.parent / f".{path.name[:100]}.{os.urandom(4).hex()}.partial"
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def version_of(path: Path) -> str:
    """Return a stamp that changes whenever the file does."""
    stat = path.stat()
    return f"{stat.st_size} {stat.st_mtime_ns}"
