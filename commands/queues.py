"""Commands for task queues: work and clear, and how the other commands find and show a queue."""

import difflib
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from commands.console import plural, say
from commands.options import given, queue_option
from model.errors import UsageError
from support.text import redact

if TYPE_CHECKING:
    from tasks.queue import TaskQueue
    from tasks.task import Task


@click.command()
@click.argument("file")
@click.argument("names", nargs=-1)
@click.option("--until-empty", is_flag=True, help="End when the queues are drained.")
@click.option("--workers", type=int, metavar="N", help="Override each task's own setting.")
@click.option("--processes", type=int, metavar="N", help="Override each task's own setting.")
@click.option("--qps", type=float, metavar="R", help="Override each task's own setting.")
@queue_option
def work(file: str, names: tuple[str, ...], until_empty: bool, **options: Any) -> None:
    """Consume the tasks of a .py file, or only the named queues."""
    from tasks.running import run_consumers

    file = _file_of(file)
    path = os.path.abspath(file)  # first, as the file may change the current folder
    found = tasks_in(file, options.pop("queue"))
    if not found:
        raise UsageError(f"{file} has no @task")
    if not set(names) <= set(found):
        raise UsageError(f"{file} has only {', '.join(found)}")
    tasks = [found[name] for name in names or found]
    consumers = [task.consumer(path, **given(options)) for task in tasks]
    say(f"Working on {', '.join(map(_named, tasks))}. Ctrl-C lets running tasks finish.", err=True)
    interrupted = run_consumers(consumers, until_empty=until_empty)
    for task in tasks:
        show_queue(task)
    if interrupted:
        sys.exit(130)
    sys.exit(3 if any(task.counts().failed for task in tasks) else 0)


@click.command()
@click.argument("name")
@queue_option
@click.option("--yes", is_flag=True, help="Do not ask first.")
def clear(name: str, queue: str | None, yes: bool) -> None:
    """Delete a queue's tasks, its counts, and what it remembers for dedupe."""
    if (tasks := find_queue(name, queue)) is None:
        raise UsageError(f"there is no task queue {name}")
    if not yes:
        click.confirm(f"Delete all the tasks of {_named(tasks)}?", abort=True)
    counts = tasks.counts()
    tasks.clear()
    waiting = plural(counts.waiting, "waiting task")
    say(f"Deleted {waiting} and {counts.failed:,} dead from {_named(tasks)}.")


def _file_of(target: str) -> str:
    """Find the file that jobs.py, jobs or app.jobs names."""
    for file in (target, f"{target}.py", f"{target.replace('.', os.sep)}.py"):
        if file.endswith(".py") and Path(file).is_file():
            return file
    raise UsageError(f"there is no file {target}. Give the .py file that defines the tasks.")


def _named(tasks: "TaskQueue") -> str:
    return f"{tasks.options.name} ({_backend(tasks)})"


def _backend(tasks: "TaskQueue") -> str:
    return redact(tasks.options.backend).partition("?")[0]


def tasks_in(file: str, backend: str | None) -> "dict[str, Task[Any, Any]]":
    """Import a file, and return its tasks by the names of their queues."""
    from support.loader import load_module
    from tasks.task import Task

    if backend:
        os.environ["SKITTER_BACKEND"] = backend  # the default for tasks that name none
    found: dict[str, Task[Any, Any]] = {}
    for task in vars(load_module(file)).values():
        if isinstance(task, Task) and found.setdefault(task.options.name, task) is not task:
            raise UsageError(f"{file} has two functions for the queue {task.options.name}")
    return found


def find_queue(name: str | None, backend: str | None) -> "TaskQueue | None":
    """Return the task queue that a command names, or None if it must mean a crawl."""
    from persist.finding import local_crawls
    from persist.stores.registry import backend_of, driver_for
    from tasks.options import default_backend
    from tasks.queue import TaskQueue

    setting = backend or default_backend()
    driver = driver_for(setting)
    is_local = not backend_of(setting).is_distributed
    if name is None and is_local and not local_crawls() and (names := driver.queues()):
        name = _only(list(names))
    if name and _defines_tasks(Path(name)):
        return _only_task(name, backend)
    if name is None or Path(name, "job.json").exists() or "/" in name:
        return None
    if driver.has_queue(name):
        return TaskQueue(name, backend=setting)
    if not (backend or local_crawls() or Path(name).exists()):  # so it is no crawl either
        for close in difflib.get_close_matches(name, driver.queues(), 1):
            raise UsageError(
                f"there is no task queue {name} on {redact(setting)}. Did you mean {close}?"
            )
    return None


def _defines_tasks(file: Path) -> bool:
    """Look at the text, because importing a site's file may have effects."""
    if file.suffix != ".py" or not file.is_file():
        return False
    return re.search(rb"(@|= *)(\w+\.)?task\(", file.read_bytes()) is not None


def _only_task(file: str, backend: str | None) -> "TaskQueue | None":
    if not (found := tasks_in(file, backend)):
        return None
    task = found[_only(list(found))]
    if backend and backend != task.options.backend:
        raise UsageError(f"{file} keeps its queue on {_backend(task)}. Leave out --queue.")
    return task


def _only(names: list[str]) -> str:
    if len(names) > 1:
        raise UsageError(f"which queue? {', '.join(names)}")
    return names[0]


def show_queue(tasks: "TaskQueue") -> None:
    """Print a queue's counts on one line."""
    counts = tasks.counts()
    say(
        f"{tasks.options.name}: {counts.waiting:,} waiting, {counts.running:,} running, "
        f"{counts.done:,} done, {counts.failed:,} dead ({_backend(tasks)})"
    )


COMMANDS = (work, clear)
