"""A `stop()` ends the run that it is meant for, even one that has not begun, and no other."""

import threading

import pytest

from skitter import task
from tests.helpers import wait_until


@pytest.fixture
def job(name):
    return task(name)(lambda n: None)


def launch(target):
    (thread := threading.Thread(target=target, daemon=True)).start()
    return thread


def wait_for_end(*threads):
    wait_until(lambda: not any(thread.is_alive() for thread in threads))


def launch_late(job):
    """A thread that calls `start` only when the event is set."""
    go = threading.Event()
    return launch(lambda: go.wait() and job.start()), go


def test_a_stop_before_the_first_start_holds_once(job):
    job.pub(1)
    job.stop()
    wait_for_end(launch(job.start))
    assert job.counts().done == 0
    assert job.start(until_empty=True).done == 1


def test_a_stop_holds_for_a_thread_that_has_not_reached_start(job):
    for done in range(1, 4):
        thread, go = launch_late(job)
        job.stop()
        go.set()
        wait_for_end(thread)
        job.pub(1)
        assert job.start(until_empty=True).done == done


@pytest.mark.parametrize("count", [1, 3])
def test_a_stop_right_after_the_threads_are_launched_ends_them_all(job, count):
    for _ in range(20):
        threads = [launch(job.start) for _ in range(count)]
        job.stop()
        wait_for_end(*threads)


@pytest.mark.parametrize("on_a_thread", [False, True])
def test_repeated_and_late_stops_leave_the_next_run_alone(job, on_a_thread):
    job.pub(1)
    thread = launch(job.start)
    wait_until(lambda: job.counts().done)
    job.stop()
    job.stop()
    wait_for_end(thread)
    for done in (2, 3):
        job.stop()
        wait_for_end(launch(job.stop))
        job.pub(1)
        if on_a_thread:
            wait_for_end(launch(lambda: job.start(until_empty=True)))
        else:
            job.start(until_empty=True)
        assert job.counts().done == done


def test_a_task_that_stops_its_run_leaves_the_next_run_alone(name):
    @task(name, workers=1)
    def job(stops):
        for _ in range(stops):
            job.stop()

    job.pub_list([2, 0, 0])
    assert [job.start().done, job.start(until_empty=True).done] == [1, 3]
