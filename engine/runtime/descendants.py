"""Finds the threads and programs that this process has started lately. Linux only.

Linux numbers threads and processes from one counter. So the new ones can be found by their ids,
which is far cheaper than listing the children of every worker.
"""

import os
from pathlib import Path


def last_id() -> int:
    """Return the id of the newest thread or process on this machine."""
    return int(Path("/proc/loadavg").read_text().split()[-1])


def ids_since(old: int, new: int) -> list[int]:
    """Return the ids that were given out between two readings of `last_id`."""
    if old <= new:
        return list(range(old + 1, new + 1))
    limit = int(Path("/proc/sys/kernel/pid_max").read_text())  # the counter has wrapped around
    return [*range(old + 1, limit), *range(1, new + 1)]


def is_ours(thread_id: int) -> bool:
    """Say whether the thread belongs to this process, or to one that descends from it."""
    while thread_id > 0:
        lines = Path(f"/proc/{thread_id}/status").read_bytes().splitlines()
        status = dict(line.split(b":", 1) for line in lines)
        if int(status[b"Tgid"]) == os.getpid():
            return True
        thread_id = int(status[b"PPid"])
    return False
