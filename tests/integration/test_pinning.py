"""What user code starts does not inherit the core that busy workers are pinned to."""

import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from skitter import ParseResult, task
from tests.helpers import crawl, paths, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux pins threads")


def placement(thread_id=0):
    return os.sched_getaffinity(thread_id), os.sched_getscheduler(thread_id)


def is_pinned():
    return os.sched_getscheduler(0) == os.SCHED_BATCH and len(os.sched_getaffinity(0)) == 1


@pytest.fixture(params=["threads", "asyncio"])
def when_pinned(request, name, monkeypatch):
    """Run a function in a task whose worker is pinned, and return its result."""
    # With this clock and this rate, the engine counts as busy however loaded the machine is.
    cpu = itertools.count(step=1000)
    monkeypatch.setattr("engine.runtime.one_core.time.process_time", lambda: next(cpu))
    monkeypatch.setattr("engine.runtime.one_core.BUSY", -1)

    def run(function):
        results = []

        def plain():
            wait_until(is_pinned)
            results.append(function())

        async def on_the_loop():
            plain()

        body = plain if request.param == "threads" else on_the_loop
        job = task(name, backend="memory", retries=0)(body)
        job.pub()
        job.start(until_empty=True)
        assert [dead.traceback for dead in job.failures()] == []
        return results[0]

    return run


def parse_when_pinned(page):
    return ParseResult(items=[{"path": wait_until(is_pinned)}])


def test_a_busy_crawl_is_pinned_and_leaves_its_caller_free(web, when_pinned):
    free = placement()
    assert paths(crawl(web.tree(1), parse_when_pinned)) == [True]
    assert placement() == free


def in_a_thread():
    seen = []
    thread = threading.Thread(target=lambda: seen.append(placement()))
    thread.start()
    thread.join()
    return seen[0]


def in_a_program():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as program:
        return placement(program.pid)


def in_a_spawned_process():
    child = multiprocessing.get_context("spawn").Process(target=time.sleep, args=[120])
    child.start()
    try:
        return placement(child.pid)
    finally:
        child.kill()
        child.join()


def in_a_fork():
    if not (child := os.fork()):
        os.execvp("sleep", ["sleep", "120"])
    try:
        return placement(child)
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("look", [in_a_thread, in_a_program, in_a_spawned_process, in_a_fork])
def test_what_a_task_starts_has_every_core_and_its_worker_is_pinned_again(when_pinned, look):
    assert when_pinned(lambda: (look(), wait_until(is_pinned))) == (placement(), True)


@pytest.mark.parametrize("run_ends", [False, True])
def test_a_process_that_is_started_from_c_is_unpinned(when_pinned, run_ends):
    free, children = placement(), []

    def start():
        children.append(os.posix_spawnp("sleep", ["sleep", "120"], os.environ))
        if not run_ends:
            wait_until(lambda: placement(children[0]) == free)

    try:
        when_pinned(start)
        assert placement(children[0]) == free
    finally:
        for child in children:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def test_a_process_that_chose_a_core_for_itself_keeps_it(when_pinned):
    def start():
        cores = os.sched_getaffinity(0)
        program = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
        os.sched_setaffinity(program.pid, cores)
        return program, cores

    program, cores = when_pinned(start)
    with program:
        assert os.sched_getaffinity(program.pid) == cores
