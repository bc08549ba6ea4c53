"""How each scheduler pairs requests with workers. No thread runs, so every order can be tried."""

import random

import pytest

from model.job import Job
from scheduler.queued import QueuedScheduler
from scheduler.simple import SimpleScheduler


def job(number):
    return Job("host", str(number))


def drain(channel):
    return [channel.get() for _ in range(channel.qsize())]


def run(scheduler):
    """Let it deal with the messages so far."""
    scheduler.close()
    scheduler.run()


def test_the_simple_scheduler_has_one_channel_for_all_workers():
    scheduler = SimpleScheduler()
    first, second = scheduler.worker_channel(), scheduler.worker_channel()
    for request in (job(1), job(2), None):
        scheduler.submit(request)
    assert first is second
    assert drain(first) == [job(1), job(2), None]


def test_the_queued_scheduler_gives_each_worker_a_channel_of_its_own():
    scheduler = QueuedScheduler()
    assert scheduler.worker_channel() is not scheduler.worker_channel()


def test_a_worker_that_has_not_said_it_is_ready_gets_nothing():
    scheduler = QueuedScheduler()
    ready, busy = scheduler.worker_channel(), scheduler.worker_channel()
    scheduler.submit(job(1))
    scheduler.submit(job(2))
    scheduler.worker_ready(ready)
    run(scheduler)
    assert (drain(ready), drain(busy)) == ([job(1)], [])


def test_only_the_schedulers_own_loop_hands_out_requests():
    scheduler = QueuedScheduler()
    channel = scheduler.worker_channel()
    scheduler.worker_ready(channel)
    scheduler.submit(job(1))
    assert channel.empty()
    run(scheduler)
    assert drain(channel) == [job(1)]


@pytest.mark.parametrize("seed", range(20))
def test_the_nth_request_goes_to_the_nth_ready_worker_in_any_order_of_arrival(seed):
    dice, scheduler = random.Random(seed), QueuedScheduler()
    requests, channels = [], []
    for number in range(40):
        if dice.random() < 0.5:
            requests.append(job(number) if dice.random() < 0.9 else None)
            scheduler.submit(requests[-1])
        else:
            channels.append(scheduler.worker_channel())
            scheduler.worker_ready(channels[-1])
    run(scheduler)
    unpaired = [[]] * (len(channels) - len(requests))
    assert list(map(drain, channels)) == [[each] for each in requests[: len(channels)]] + unpaired
