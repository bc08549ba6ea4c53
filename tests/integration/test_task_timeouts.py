"""A timeout stops a task that hides from it in a child, or that swallows its exception."""

import textwrap
import threading
import time
from pathlib import Path

import pytest

from skitter import TaskQueue, task
from tests.helpers import cli, need_module, wait_until, write

PRELUDE = """
import asyncio, time
from skitter import task

def spin():
    while True:
        pass

async def spin_async():
    spin()

def swallow():
    while True:
        try:
            spin()
        except BaseException:
            pass

async def swallow_async():
    swallow()
"""


def write_task(name, body, mode):
    """Task 0 runs the body, and the others do nothing."""
    if mode == "gevent":
        need_module("gevent", "gevent")
    kind = "async def" if mode in ("asyncio", "wrapped") else "def"
    body = textwrap.indent(textwrap.dedent(body), " " * 8)
    source = f"{PRELUDE}\n{kind} function(n):\n    if n == 0:\n{body}\n"
    function = "lambda n: function(n)" if mode == "wrapped" else "function"
    options = f"mode={mode.replace('wrapped', 'threads')!r}, timeout=1, retries=0, workers=1"
    write("jobs.py", f"{source}\njob = task({name!r}, {options})({function})")
    TaskQueue(name).pub(0)


@pytest.mark.parametrize(
    ("mode", "body"),
    [
        ("asyncio", "await asyncio.create_task(spin_async())"),
        ("asyncio", "await asyncio.gather(spin_async(), spin_async())"),
        ("asyncio", "await asyncio.create_task(swallow_async())"),
        ("asyncio", "swallow()"),
        ("asyncio", "asyncio.get_running_loop().call_soon(spin); await asyncio.sleep(600)"),
        ("gevent", "import gevent; gevent.spawn(spin).join()"),
        ("gevent", "swallow()"),
    ],
)
def test_code_that_blocks_the_loop_is_stopped_and_the_next_task_runs(name, mode, body, start):
    write_task(name, body, mode)
    (tasks := TaskQueue(name)).pub(1)
    consumer = start("work", "jobs.py", "--until-empty")
    wait_until(lambda: consumer.poll() is not None)
    assert [(dead.args, dead.reason) for dead in tasks.failures()] == [([0], "timed out after 1 s")]
    assert tasks.counts().done == 1


def test_a_consumer_ends_although_its_last_task_spins_in_a_child(name):
    write_task(name, "await asyncio.create_task(spin_async())", "asyncio")
    assert "1 dead" in cli("work", "jobs.py", "--until-empty", status=3).stdout


def test_a_child_that_outlives_its_task_cannot_block_the_loop(name, start):
    write_task(name, "asyncio.create_task(spin_async())", "asyncio")
    (tasks := TaskQueue(name)).pub(1)
    start("work", "jobs.py")
    wait_until(lambda: tasks.counts().done == 2)


@pytest.mark.parametrize("wait", ["asyncio.sleep(600)", "asyncio.create_task(spin_async())"])
def test_a_timeout_reaches_the_coroutine_that_a_plain_function_returns(name, wait, start):
    write_task(name, f"try: await {wait}\nfinally: open('ended', 'w').close()", "wrapped")
    start("work", "jobs.py")
    wait_until(Path("ended").exists)


@pytest.mark.parametrize(
    ("mode", "sleep"), [("asyncio", "await asyncio.sleep"), ("gevent", "time.sleep")]
)
def test_a_task_that_swallows_its_cancellation_is_cancelled_again(name, mode, sleep, start):
    body = f"""
        try: {sleep}(600)
        except BaseException: pass
        try: {sleep}(600)
        finally: open("ended", "w").close()"""
    write_task(name, body, mode)
    start("work", "jobs.py")
    wait_until(Path("ended").exists)


def nap():
    while True:
        time.sleep(0.01)


def swallows_once():
    try:
        nap()
    except BaseException:
        time.sleep(0)
    nap()


def swallows_always():
    while True:
        try:
            nap()
        except BaseException:
            continue


def never_leaves_its_handler():
    try:
        nap()
    finally:
        nap()


def run_until_its_thread_ends(name, function):
    threads = []

    @task(name, backend="memory", timeout=0.5, retries=0)
    def job():
        threads.append(threading.current_thread())
        function()

    job.pub()
    assert job.start(until_empty=True).failed == 1
    wait_until(lambda: not any(thread.is_alive() for thread in threads))


@pytest.mark.parametrize("function", [swallows_once, swallows_always, never_leaves_its_handler])
def test_a_thread_that_swallows_the_timeout_still_ends(name, function, monkeypatch):
    monkeypatch.setattr("engine.runtime.interrupting.CLEAN_UP_SECONDS", 1.0, raising=False)
    run_until_its_thread_ends(name, function)


def test_a_thread_has_time_to_clean_up(name, monkeypatch):
    monkeypatch.setattr("engine.runtime.interrupting.REPEAT_SECONDS", 0.1, raising=False)
    monkeypatch.setattr("engine.runtime.interrupting.CLEAN_UP_SECONDS", 3600, raising=False)
    cleaned = []

    def cleans_up_slowly():
        try:
            nap()
        finally:
            for n in range(10):
                time.sleep(0.1)
                cleaned.append(n)

    run_until_its_thread_ends(name, cleans_up_slowly)
    assert cleaned == list(range(10))
