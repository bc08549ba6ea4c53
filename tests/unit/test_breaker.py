"""The circuit breaker, through a real frontier and store, on a clock that the test moves."""

import contextlib
import itertools
import random
from collections import Counter

import pytest

from model.job import HostProblem, Job, Outcome, ProblemKind, State
from persist.stores.sqlite.store import SqliteStore
from scheduler.frontier import Frontier
from scheduler.host_queue import HostLimits

OUTAGE, REFUSAL = ProblemKind.OUTAGE, ProblemKind.REFUSAL
PATIENCE = 180


class Simulation:
    """`answer(page, now)` gives a kind of trouble, or None to serve the page."""

    def __init__(self, answer, pages=100, in_flight=4, hosts=("a",), should_work=False):
        self.answer, self.should_work = answer, should_work
        self.now, self.asked, self.served, self.retries = 0.0, [], {}, Counter()
        with contextlib.closing(SqliteStore(None, shared=False)) as store:
            store._clock.now = lambda: self.now
            store.add([Job(host, f"{host}{n}") for host in hosts for n in range(pages)])
            rules = HostLimits(in_flight=in_flight, retries=3, outage_timeout=PATIENCE)
            self.run(store, Frontier(store, rules, list))
            self.counts = store.counts()
            self.failed = {each.payload for each in store.failures()}

    def run(self, store, frontier):
        while not frontier.is_exhausted(self.now):
            assert self.now < 2000, "the crawl does not end"
            outcomes = list(map(self.fetch, iter(lambda: frontier.pop(self.now), None)))
            self.now += 0.1
            for outcome in outcomes:
                frontier.finish(outcome, self.now)
            batch = frontier.take_outcomes()
            self.retries.update(o.job.payload for o in batch if o.state is State.RETRY)
            store.commit(batch, {})
            frontier.committed(len(batch), self.now)

    def fetch(self, job):
        self.asked.append((self.now, job.payload))
        if (kind := self.answer(job.payload, self.now)) is None:
            self.served[job.host] = job.payload
            return Outcome(job, State.DONE, is_served=not job.is_probe)
        probe = Job(job.host, self.served[job.host], first_host=job.host, is_probe=True)
        state = State.RETRY if kind is OUTAGE and job.attempts < 3 else State.FAILED
        problem = HostProblem(kind, job.payload, probe, self.should_work)
        return Outcome(job, state, "trouble", delay=0.5 * 2**job.attempts, problem=problem)

    def asked_between(self, start, end):
        return [at for at, page in self.asked if start <= at < end and page[0] == "a"]


def number(page):
    return int(page[1:])


@pytest.mark.parametrize("kind", [OUTAGE, REFUSAL])
@pytest.mark.parametrize("in_flight", [1, 4, 16])
def test_two_minutes_of_trouble_lose_nothing_and_cost_few_requests(kind, in_flight):
    run = Simulation(lambda page, now: kind if 0.5 < now < 120.5 else None, 200, in_flight)
    assert (run.counts.done, run.failed) == (200, set())
    assert len(run.asked_between(2, 120)) <= 10
    assert run.retries.total() <= 2 * max(in_flight, 5)


@pytest.mark.parametrize("kind", [OUTAGE, REFUSAL])
def test_trouble_at_the_last_page_is_waited_out_too(kind):
    run = Simulation(lambda page, now: kind if 0.85 < now < 120 else None, 10, in_flight=1)
    assert (run.counts.done, run.failed) == (10, set())


def test_trouble_that_lasts_stops_the_crawl_once_other_hosts_are_done():
    run = Simulation(lambda page, now: OUTAGE if page[0] == "a" and now > 1 else None, hosts="ab")
    assert (run.counts.failed, run.served["b"]) == (0, "b99")
    assert 100 < run.counts.done < 200
    assert PATIENCE < run.now < PATIENCE + 5
    gaps = [b - a for a, b in itertools.pairwise(run.asked_between(40, 170))]
    assert min(gaps) >= 20


@pytest.mark.parametrize("kind", [OUTAGE, REFUSAL])
@pytest.mark.parametrize("broken", [[50], [99], range(40, 55), range(85, 100)], ids=str)
def test_pages_that_are_broken_by_themselves_fail_without_a_pause(kind, broken):
    run = Simulation(lambda page, now: kind if number(page) in broken else None)
    assert run.failed == {f"a{n}" for n in broken}
    assert run.now < 15


@pytest.mark.parametrize("kind", [OUTAGE, REFUSAL])
def test_a_host_that_refuses_all_but_its_first_pages_is_not_asked_for_them_all(kind):
    run = Simulation(lambda page, now: kind if number(page) >= 4 else None)
    assert (run.counts.done, run.counts.failed) == (4, 0)
    assert len({page for _, page in run.asked}) < 45


@pytest.mark.parametrize(("should_work", "failed"), [(False, 60), (True, 0)])
def test_a_private_section_of_a_large_site_is_no_block(should_work, failed):
    def answer(page, now):
        return REFUSAL if 200 <= number(page) < 260 else None

    assert Simulation(answer, 300, should_work=should_work).counts.failed == failed


def test_a_page_that_brings_its_host_down_fails_in_the_end():
    down_until = [0.0]

    def answer(page, now):
        if page == "a9" and now >= down_until[0]:
            down_until[0] = now + 8
        return OUTAGE if now < down_until[0] else None

    assert Simulation(answer, 10, in_flight=1).failed == {"a9"}


@pytest.mark.parametrize("seed", range(20))
def test_any_mix_of_outages_and_broken_pages_ends_with_just_the_broken_ones_failed(seed):
    dice = random.Random(seed)
    broken = {n: dice.choice([OUTAGE, REFUSAL]) for n in dice.sample(range(16, 150), 6)}
    first = dice.uniform(0.2, 3)
    second = first + 150 + dice.uniform(0, 3)
    spells = [
        (at, at + dice.uniform(5, 120), dice.choice([OUTAGE, REFUSAL])) for at in (first, second)
    ]

    def answer(page, now):
        trouble = [kind for start, end, kind in spells if start < now < end]
        return trouble[0] if trouble else broken.get(number(page))

    run = Simulation(answer, 150, dice.choice([1, 3, 16]))
    assert (run.failed, run.counts.done) == ({f"a{n}" for n in broken}, 144)
