"""The dispatcher, on a real frontier and store. The test plays the clock and the other threads."""

import math
import random
from collections import Counter

import pytest
from msgspec.structs import replace

from engine.dispatcher import BATCH, BATCH_SECONDS, IDLE_SECONDS, MAX_WAITING, Dispatcher
from model.job import Job, Outcome, State
from persist.stores.sqlite.store import SqliteStore
from scheduler.frontier import Frontier
from scheduler.host_queue import HostLimits
from scheduler.job_queue import POLL


def jobs(*names, host="a"):
    return [Job(host, str(name), key=f"{host} {name}") for name in names]


class Bench:
    """Stands in for the scheduler, and plays the other threads one step at a time."""

    def __init__(self, seeds, workers=4, until_empty=True, **limits):
        self.now, self.is_over, self.until_empty = 1000.0, False, until_empty
        self.running, self.started, self.workers = [], [], 0
        self.store = SqliteStore(None, shared=False)
        self.store._clock.now = lambda: self.now
        self.store.add(seeds)
        self.dispatcher = Dispatcher(
            Frontier(self.store, HostLimits(**limits), list), self, workers
        )

    def submit(self, request):
        if request is None:
            self.workers -= 1
        else:
            self.running.append(request)
            self.started.append((self.now, request))

    def start_worker(self):
        self.workers += 1

    def step(self, seconds=0.0):
        self.now += seconds
        messages = self.dispatcher.receive(0)
        self.sleep = self.dispatcher.step(messages, self.now, self.start_worker, self.until_empty)
        self.is_over = self.sleep is None

    def finish(self, job=None, state=State.DONE, **more):
        job = job or self.running[0]
        self.running.remove(job)
        self.dispatcher.send(Outcome(job, state, **more))

    def finish_all(self):
        while self.running:
            self.finish()

    def commit(self):
        batches = self.dispatcher.batches
        while not batches.empty() and (batch := batches.get()) is not None:
            self.store.commit(batch, {})
            self.dispatcher.committed(len(batch))

    def run_for(self, seconds):
        """Answer each request at once, and wake just when the dispatcher asks."""
        end = self.now + seconds
        self.step()
        while self.now < end and not self.is_over:
            is_idle = not self.running and self.dispatcher.batches.empty()
            self.finish_all()
            self.commit()
            self.step(max(self.sleep, 1e-6) if is_idle else 0.0)
        self.commit()


# Pairing.


def test_no_more_requests_are_submitted_than_there_are_workers():
    bench = Bench(jobs(*range(10)), workers=3)
    bench.step()
    bench.step(10)
    assert ([job.payload for job in bench.running], bench.workers) == (["0", "1", "2"], 3)
    bench.finish()
    bench.step()
    assert ([job.payload for job in bench.running], bench.workers) == (["1", "2", "3"], 3)


def test_workers_start_only_when_needed_and_leave_when_idle():
    bench = Bench(jobs(1, 2, 3), workers=100, until_empty=False)
    bench.step()
    assert bench.workers == 3
    bench.finish()
    bench.finish()
    bench.step(IDLE_SECONDS / 2)
    assert bench.workers == 3
    bench.step(IDLE_SECONDS + 1)
    bench.step(IDLE_SECONDS + 1)
    assert bench.workers == len(bench.running) == 1


def test_a_lost_worker_is_replaced_and_its_job_is_stored():
    bench = Bench(jobs(1, 2), workers=1)
    bench.step()
    bench.dispatcher.worker_lost(Outcome(bench.running.pop(), State.FAILED, "hung"))
    bench.run_for(10)
    assert (bench.workers, bench.store.counts().failed, bench.store.counts().done) == (2, 1, 1)


def test_each_host_has_its_own_in_flight_limit():
    bench = Bench(jobs(*range(9)) + jobs(*range(9), host="b"), workers=16, in_flight=2)
    bench.step()
    bench.step(10)
    assert Counter(job.host for job in bench.running) == {"a": 2, "b": 2}


@pytest.mark.parametrize("rate", [0.5, 5, 200])
def test_requests_start_at_exactly_the_rate(rate):
    bench = Bench(jobs(*range(21)), rate=rate)
    bench.run_for(100)
    times = [at - bench.started[0][0] for at, _ in bench.started]
    assert times == pytest.approx([n / rate for n in range(21)], abs=0.003)


def test_a_host_that_must_wait_holds_no_worker():
    bench = Bench(jobs(1, 2) + jobs(*range(30), host="b"), workers=1)
    bench.step()
    bench.finish(pause=60.0)
    bench.run_for(100)
    assert [job.host for _, job in bench.started] == ["a"] + ["b"] * 30 + ["a"]
    assert bench.started[-2][0] < 1001 < 1060 <= bench.started[-1][0] < 1061


def test_a_redirect_goes_first_on_its_new_host_and_is_stored_under_its_old_one():
    bench = Bench(jobs(1) + jobs(2, 3, host="b"), in_flight=1)
    bench.step()
    bench.finish(state=State.AGAIN, next_host="b")
    bench.step()
    assert [job.payload for job in bench.running] == ["2"]
    bench.finish()
    bench.step()
    assert [(job.host, job.payload) for job in bench.running] == [("b", "1")]
    bench.finish(state=State.FAILED, reason="HTTP 404")
    bench.run_for(10)
    bench.store.requeue_failed()
    assert bench.store.due_hosts() == ["a"]


def test_a_redirect_goes_before_the_jobs_that_its_host_has_claimed():
    bench = Bench(jobs(*range(40)), in_flight=1)
    for _ in range(20):  # by then the host claims several jobs at a time
        bench.step()
        bench.finish()
    for _ in range(10):
        bench.step()
        redirected = bench.running[0].payload
        bench.finish(state=State.AGAIN)
        bench.step()
        assert bench.running[0].payload == redirected
        bench.finish()


def test_nothing_starts_while_the_work_is_paused():
    bench = Bench(jobs(1))
    bench.dispatcher.set_paused(True)
    bench.run_for(10)
    assert (bench.started, bench.is_over) == ([], False)
    bench.dispatcher.set_paused(False)
    bench.run_for(10)
    assert (len(bench.started), bench.is_over) == (1, True)


# Ending.


def test_the_work_is_not_over_until_the_last_outcome_is_committed_and_brings_no_links():
    bench = Bench(jobs("first"))
    bench.step()
    bench.step(60)
    assert not bench.is_over  # the queue is empty, but a worker has a job
    bench.finish(jobs=jobs("link"))
    bench.step()
    bench.step(60)
    assert not bench.is_over  # nobody is working, but the link is not committed yet
    bench.commit()
    bench.step(POLL)
    assert [job.payload for job in bench.running] == ["link"]
    bench.finish()
    bench.step()
    bench.commit()
    bench.step()
    assert bench.is_over
    assert bench.dispatcher.batches.queue[-1] is None


def test_the_work_is_not_over_while_this_node_holds_a_job_that_another_has_ended():
    bench = Bench(jobs(1))
    bench.step()
    bench.store.commit([Outcome(bench.running[0], State.DONE)], {})
    bench.step(60)
    assert (bench.store.is_empty(), bench.is_over) == (True, False)


def test_the_work_waits_for_a_retry():
    bench = Bench(jobs(1))
    bench.step()
    bench.finish(state=State.RETRY, delay=30.0)
    bench.run_for(100)
    (first, _), (second, job) = bench.started
    assert (bench.is_over, job.attempts) == (True, 1)
    assert 30 <= second - first < 31


def test_a_consumer_goes_on_when_its_queue_is_empty():
    bench = Bench([], until_empty=False)
    bench.run_for(5)
    bench.store.add(jobs(1))
    bench.run_for(5)
    assert (len(bench.started), bench.is_over) == (1, False)


@pytest.mark.parametrize("grace", [2.0, math.inf])
def test_a_stop_starts_nothing_more_and_keeps_what_ends_within_its_grace(grace):
    bench = Bench(jobs(*range(9)), workers=2)
    bench.step()
    bench.dispatcher.stop(grace)
    bench.finish()
    bench.step()
    bench.step(1.9)
    assert not bench.is_over
    bench.step(0.2)
    assert bench.is_over == (grace == 2.0)
    if not bench.is_over:
        bench.finish()
        bench.step()
    bench.commit()
    done = 1 if grace == 2.0 else 2
    assert (bench.is_over, len(bench.started), bench.store.counts().done) == (True, 2, done)


def test_a_later_stop_never_lengthens_the_wait():
    bench = Bench(jobs(1))
    bench.step()
    bench.dispatcher.stop(2.0)
    bench.dispatcher.stop(math.inf)
    bench.step()
    bench.step(2.1)
    assert bench.is_over


@pytest.mark.parametrize("seed", range(15))
def test_any_order_of_events_runs_each_job_of_a_graph_once_and_then_ends(seed):
    dice = random.Random(seed)
    links = {n: dice.sample(range(60), 3) for n in range(60)}
    reached = {0}
    while more := {k for n in reached for k in links[n]} - reached:
        reached |= more
    bench = Bench(jobs(0), workers=dice.choice([1, 3, 16]), rate=dice.choice([0, 40]))
    for _ in range(20_000):
        if bench.running and dice.random() < 0.5:
            job = dice.choice(bench.running)
            found = [
                replace(each, host=f"h{int(each.payload) % 3}")
                for each in jobs(*links[int(job.payload)])
            ]
            bench.finish(job, jobs=found)
        if dice.random() < 0.2:
            bench.commit()
        bench.step(dice.choice([0, 0.001, 0.06]))
        if bench.is_over:
            break
    assert bench.is_over
    assert sorted(int(job.payload) for _, job in bench.started) == sorted(reached)
    assert bench.store.counts().done == len(reached)


# Batches and back-pressure.


def test_nothing_starts_while_the_engine_is_behind_with_its_commits():
    bench = Bench(jobs(*range(200)), workers=4)
    for _ in range(40):
        bench.step(2 * BATCH_SECONDS)
        bench.finish_all()
    assert len(bench.started) <= 4 * (MAX_WAITING + 2)
    assert bench.dispatcher.batches.qsize() <= MAX_WAITING + 1
    bench.run_for(60)
    assert (bench.is_over, bench.store.counts().done) == (True, 200)


def test_outcomes_are_batched_while_there_is_other_work():
    bench = Bench(jobs(*range(3 * BATCH)), workers=4)
    bench.step()
    bench.finish()
    bench.step()  # the first outcome goes at once
    bench.commit()
    while bench.dispatcher.batches.empty():
        bench.finish()
        bench.step()
    assert len(bench.dispatcher.batches.get()) == BATCH


def test_an_outcome_waits_only_a_moment_for_others():
    bench = Bench(jobs(*range(50)), workers=4)
    bench.step()
    for seconds, batches in [(0.0, 1), (0.0, 1), (1.1 * BATCH_SECONDS, 2)]:
        bench.finish()
        bench.step(seconds)
        assert bench.dispatcher.batches.qsize() == batches


def test_an_outcome_does_not_wait_when_the_workers_need_its_links():
    bench = Bench(jobs(0))
    for n in range(1, 4):
        bench.step(0.001)
        bench.finish(jobs=jobs(n))
        bench.step()
        assert bench.dispatcher.batches.qsize() == 1
        bench.commit()
