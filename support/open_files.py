"""The system's limit on open files, which counts every socket too."""

import contextlib
import errno
import os
import sys


def limit() -> int:
    """Return how many files this process may have open."""
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return soft if soft > 0 else sys.maxsize


def raise_limit(count: int) -> None:
    """Raise the limit towards `count`. Many systems start a process at only 256 or 1,024."""
    if limit() < count:
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (min(count, hard) if hard > 0 else count, hard)
            )


def in_use() -> int:
    """Return how many files this process has open, or 0 if the system does not say."""
    try:
        return len(os.listdir("/dev/fd"))
    except OSError as error:
        return limit() if error.errno in (errno.EMFILE, errno.ENFILE) else 0
