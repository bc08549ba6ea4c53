"""A queue stays right while its function changes, and before it has met that function."""

import pytest

from skitter import TaskQueue, task
from tests.contract.test_task_queues import ordered  # noqa: F401
from tests.helpers import cli, wait_until, write


@pytest.fixture
def define(ordered, name):  # noqa: F811
    return lambda function, **options: task(name, backend=ordered, workers=1, **options)(function)


@pytest.fixture
def by_name(ordered, name):  # noqa: F811
    return lambda **options: TaskQueue(name, backend=ordered, **options)


@pytest.mark.parametrize(
    "history",
    [
        ["new publishes", "old publishes"],
        ["new consumes", "old publishes"],
        ["old publishes", "new publishes", "old publishes"],
        ["old consumes", "new publishes", "old publishes"],
        ["old consumes", "new consumes", "old consumes"],
    ],
    ids=", ".join,
)
def test_old_code_does_not_take_a_new_parameter_away(define, by_name, history):
    functions = {"old": lambda sku: None, "new": lambda sku, shop="main": None}
    for version, action in map(str.split, history):
        job = define(functions[version])
        job.pub("A")
        if action == "consumes":
            job.start(until_empty=True)
    assert by_name().pub("D", shop="other")
    assert by_name().pub_list([{"sku": "E", "shop": "other"}, "F"]) == 2
    with pytest.raises(TypeError, match="unexpected keyword argument 'oops'"):
        by_name().pub("G", oops=1)


def test_a_version_that_consumers_have_left_behind_is_refused(define, by_name):
    define(lambda sku, shop="main": None).counts()
    define(lambda sku: None, dedupe=True).start(until_empty=True)
    define(lambda sku, shop="main": None).counts()
    by_name().clear()
    with pytest.raises(TypeError, match="'shop'"):
        by_name().pub("A", shop="other")
    assert [by_name().pub("A"), by_name().pub(sku="A")] == [True, False]


def test_a_waiting_call_runs_with_the_default_that_its_key_has(define):
    calls = []

    def version(default):
        return define(lambda sku, currency=default: calls.append((sku, currency)), dedupe=True)

    for currency in ("EUR", "USD", "GBP"):
        assert version(currency).pub_list(["A", ("B", currency), {"sku": "C"}]) == 3
    version("USD").start(until_empty=True)
    assert calls == [(sku, currency) for currency in ("EUR", "USD", "GBP") for sku in "ABC"]


def test_every_kind_of_parameter_keeps_its_default(define):
    calls = []

    async def new(a, b=0, c=30, /, d=40, *rest, e=50, added=60, **more):
        calls.append((a, b, c, d, rest, e, added, more))

    old = define(lambda a, b=0, c=3, /, d=4, *rest, e=5, gone=6, **more: None, dedupe=True)
    old.pub_list([1, (1, 2, 3, 4, 5)])
    old.pub(1, d=7, x=8)
    define(new, dedupe=True).start(until_empty=True)
    assert calls == [
        (1, 0, 3, 4, (), 5, 60, {}),
        (1, 2, 3, 4, (5,), 5, 60, {}),
        (1, 0, 3, 7, (), 5, 60, {"x": 8}),
    ]


def test_a_running_consumer_learns_of_a_newer_default(queue, name, start):
    source = f"""
        from skitter import task

        @task({name!r}, backend={queue!r}, dedupe=True)
        def job(n, unit="old"):
            print(n, unit)"""
    consumer = start("work", write("jobs.py", source))
    task(name, backend=queue, dedupe=True)(lambda n, unit="old": None).pub(1)
    wait_until(lambda: TaskQueue(name, backend=queue).counts().done == 1)
    (new := task(name, backend=queue, dedupe=True)(lambda n, unit="new": None)).pub(2)
    wait_until(lambda: new.counts().done == 2)
    consumer.terminate()
    assert "1 old\n2 new\n" in consumer.communicate()[0]
    assert "2 done" in cli("status", "jobs.py").stdout


def test_a_default_that_has_not_changed_is_the_functions_own_object(define):
    calls, sizes = [], (1, 2)
    define(lambda n, sizes=sizes, unit="old": None, dedupe=True).pub(1)
    new = define(lambda n, sizes=sizes, unit="new": calls.append((sizes, unit)), dedupe=True)
    new.start(until_empty=True)
    assert calls == [((1, 2), "old")]


def test_a_default_that_the_task_changes_in_place_is_not_a_new_default(define):
    calls = []
    job = define(lambda n, seen=calls: seen.append(n), dedupe=True)
    for n in range(3):
        job.pub(n)
        job.start(until_empty=True)
    assert calls == [0, 1, 2]


WAYS = [(["A"], {}), ([], {"sku": "A"}), (["A", "EUR"], {}), (["A"], {"currency": "EUR"})]


@pytest.mark.parametrize(("args", "kwargs"), WAYS)
def test_an_early_call_matches_later_ones_however_they_are_written(define, by_name, args, kwargs):
    early = by_name(dedupe=True)
    assert early.pub(*args, **kwargs)
    job = define(lambda sku, currency="EUR": None, dedupe=True)
    for publisher in (job, early, by_name()):
        assert [publisher.pub(*a, **k) for a, k in WAYS] == [False] * 4
    changed = define(lambda sku, currency="USD": None, dedupe=True)
    assert [changed.pub("A", "EUR"), changed.pub("A"), changed.pub("B")] == [False, True, True]


def test_early_calls_with_variable_arguments_match_only_their_equals(define, by_name):
    assert by_name(dedupe=True).pub_list([(1, 2, 3), {"a": 1, "x": 2}]) == 2
    job = define(lambda a, *rest, **more: None, dedupe=True)
    assert [job.pub(1, 2, 3), job.pub(1, x=2)] == [False, False]
    assert [job.pub(1), job.pub(1, 2), job.pub(1, y=2), job.pub(1, 2, 3, x=2)] == [True] * 4


@pytest.mark.parametrize("ways", [WAYS, WAYS[2:], WAYS[::-1]])
def test_of_equal_early_calls_only_one_runs(define, by_name, ways):
    calls, early = [], by_name(dedupe=True)
    for args, kwargs in [*ways, (["A", "USD"], {}), (["B"], {}), ([], {"oops": 1})]:
        early.pub(*args, **kwargs)
    job = define(lambda sku, currency="EUR": calls.append((sku, currency)), dedupe=True, retries=0)
    counts = job.start(until_empty=True)
    assert calls == [("A", "EUR"), ("A", "USD"), ("B", "EUR")]
    assert (counts.done, counts.waiting, len(list(job.failures()))) == (3, 0, 1)
    assert not job.pub("A")


def test_an_early_call_runs_with_the_default_that_the_queue_first_met(define, by_name):
    calls = []
    by_name(dedupe=True).pub("A")
    define(lambda sku, currency="EUR": None, dedupe=True).counts()
    job = define(lambda sku, currency="USD": calls.append(currency), dedupe=True)
    job.pub("A")
    job.start(until_empty=True)
    assert calls == ["EUR", "USD"]


def test_a_stream_that_began_early_learns_of_the_function(define, by_name):
    def source():
        define(lambda sku: None, dedupe=True).pub(sku="A")
        yield from "AB"

    assert by_name(dedupe=True).pub_list(source()) == 1
