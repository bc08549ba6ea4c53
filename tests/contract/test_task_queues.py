"""One contract for task queues, on every back end and in every mode."""

import asyncio
import collections
import inspect
import itertools
import os
import random
import signal
import subprocess
import sys
import threading
import time
from datetime import date
from pathlib import Path

import pytest

from skitter import SkitterError, TaskQueue, task
from tests.contract.test_transports import authority, tls_for  # noqa: F401
from tests.helpers import cli, need_module, ran, wait_until, write, write_tasks
from tests.servers import Redis
from tests.web import Web


def backend_fixture(*names):
    @pytest.fixture(params=names)
    def fixture(request):
        is_server = request.param in ("redis", "kafka")
        return request.getfixturevalue(request.param) if is_server else request.param

    return fixture


backend = backend_fixture("memory", "sqlite", "redis", "kafka")
lasting = backend_fixture("sqlite", "redis", "kafka")
ordered = backend_fixture("memory", "sqlite", "redis")


def test_tasks_run_once_with_their_arguments(backend, name):
    calls, before = [], set(threading.enumerate())  # an earlier test's may still be ending

    @task(name, backend=backend)
    def add(a, b=0, *, note=None):
        calls.append((a, b, note))
        return a + b

    assert add.pub(1, 2, note={"é": [None, 1.5]})
    assert add.pub_list(iter([{"a": 2}, (3, 4), 5])) == 3
    assert TaskQueue(name, backend=backend).pub_list({"a": n} for n in range(10, 3000)) == 2990
    assert (add.counts().waiting, calls) == (2994, [])
    counts = add.start(until_empty=True)
    assert sorted(calls)[:4] == [
        (1, 2, {"é": [None, 1.5]}),
        (2, 0, None),
        (3, 4, None),
        (5, 0, None),
    ]
    assert (len(calls), len({a for a, *_ in calls}), counts.done, counts.waiting) == (
        2994,
        2994,
        2994,
        0,
    )
    assert (add(1, 2), add.__name__, list(inspect.signature(add).parameters)) == (
        3,
        "add",
        ["a", "b", "note"],
    )
    left = set(threading.enumerate()) - before
    assert [t.name for t in left if t.name.startswith("skitter-w")] == []


def test_retries_back_off_then_the_task_is_dead_until_it_is_retried(backend, name):
    tries, broken = collections.defaultdict(list), {"always"}

    @task(name, backend=backend, retries=1)
    def flaky(kind):
        tries[kind].append(time.monotonic())
        if kind in broken or len(tries[kind]) == 1:
            raise ValueError(f"bad {kind}")

    flaky.pub_list(["once", "always"])
    counts = flaky.start(until_empty=True)
    assert (counts.done, counts.failed, [len(times) for times in tries.values()]) == (1, 1, [2, 2])
    assert tries["once"][1] - tries["once"][0] >= 0.49
    [dead] = flaky.failures()
    assert (dead.args, "ValueError: bad always (test_task_queues.py:" in dead.reason) == (
        ["always"],
        True,
    )
    assert "raise ValueError" in dead.traceback
    broken.clear()
    assert flaky.retry() == 1
    counts = flaky.start(until_empty=True)
    assert (counts.done, counts.failed, list(flaky.failures())) == (2, 0, [])


def test_a_queue_can_be_cleared(backend, name):
    calls = []
    job = task(name, backend=backend)(lambda n: calls.append(n))
    job.pub_list(range(5))
    job.clear()
    job.pub(9)
    job.start(until_empty=True)
    assert calls == [9]


def test_qps_counts_retries_and_saves_nothing_up(backend, name):
    times = []

    @task(name, backend=backend, qps=12.5, retries=1)
    def job(n):
        times.append(time.monotonic())
        assert n > 2

    job.pub_list(range(12))
    started = time.monotonic()
    job.start(until_empty=True)
    assert len(times) == 15
    assert all(at - started >= n / 12.5 - 0.005 for n, at in enumerate(sorted(times)))


def test_arguments_are_checked_when_they_are_published(ordered, name):
    job = task(name, backend=ordered)(lambda sku, currency="EUR": None)
    job.pub("A")
    for publisher in (job, TaskQueue(name, backend=ordered)):
        with pytest.raises(TypeError, match="missing a required argument: 'sku'"):
            publisher.pub(currency="USD")
        with pytest.raises(TypeError, match="is a date that JSON cannot hold"):
            publisher.pub(date.min)
    with pytest.raises(TypeError, match="The 2 before it were published"):
        job.pub_list(["B", "C", {"oops": 1}, "D"])
    assert job.counts().waiting == 3


def test_a_slow_source_is_published_as_it_goes(backend, name):
    tasks = TaskQueue(name, backend=backend)

    def source():
        for n in range(3):
            yield n
            wait_until(lambda: tasks.counts().waiting == n + 1)  # noqa: B023
        yield from range(2500)
        raise KeyError("the source broke")

    with pytest.raises(KeyError):
        tasks.pub_list(source())
    assert tasks.counts().waiting == 2503


def test_an_endless_source_ends_when_the_back_end_is_full(tmp_path):
    with Redis(tmp_path, "--maxmemory", "5mb") as server:
        tasks = TaskQueue("q", backend=server.url)
        with pytest.raises(SkitterError, match="is full"):
            tasks.pub_list(itertools.count())
        assert tasks.counts().waiting == server.client().zcard("skitter:{task:q}:waiting") > 0


def test_ctrl_c_ends_a_publisher_whose_redis_is_down(tmp_path, start):
    with Redis(tmp_path) as server:
        source = f"""
            import itertools, signal, skitter
            signal.signal(signal.SIGINT, signal.default_int_handler)  # a test runner may ignore it
            skitter.TaskQueue("q", backend={server.url!r}).pub_list(itertools.count())"""
        publisher = start(write("publish.py", source), script=True)
        wait_until(server.client().dbsize)
    assert "Lost the connection" in publisher.stdout.readline()
    publisher.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in publisher.communicate(timeout=60)[0]


def test_a_child_that_is_forked_in_the_middle_of_publishing_can_publish(start):
    source = """
        import os, signal, skitter
        tasks, children = skitter.TaskQueue("q"), []

        def source():
            for n in range(40_000):
                if n % 1000 == 300:
                    if not (pid := os.fork()):
                        signal.alarm(30)
                        os._exit(not tasks.pub("child"))
                    children.append(pid)
                yield n

        tasks.pub_list(source())
        print({os.waitpid(pid, 0)[1] for pid in children}, tasks.counts().waiting)"""
    assert "{0} 40040" in start(write("forks.py", source), script=True).communicate()[0]


def test_dedupe_covers_waiting_running_and_succeeded(ordered, name):
    while_running = []

    @task(name, backend=ordered, dedupe=True, retries=0)
    def job(sku, currency="EUR", **more):
        while_running.append(job.pub(sku, currency, **more))
        assert sku != "bad"

    by_name = TaskQueue(name, backend=ordered)
    assert [
        job.pub("A"),
        job.pub(sku="A"),
        job.pub("A", "EUR"),
        by_name.pub(currency="EUR", sku="A"),
    ] == [True, False, False, False]
    assert [job.pub("A", x={"a": 1, "b": 2}, y=1), job.pub(y=1, x={"b": 2, "a": 1}, sku="A")] == [
        True,
        False,
    ]
    assert job.pub_list(["bad", "bad", ("A", "USD")]) == 2
    job.start(until_empty=True)
    assert (while_running, job.pub("A"), job.pub("bad")) == ([False] * 4, False, True)


def test_dedupe_can_expire(ordered, name):
    job = task(name, backend=ordered, dedupe=0.2)(lambda n: None)
    job.pub(1)
    time.sleep(0.25)
    assert not job.pub(1)  # it is still waiting
    job.start(until_empty=True)
    assert wait_until(lambda: job.pub(1))


def test_delay_and_priority(ordered, name):
    calls = {}
    job = task(name, backend=ordered, workers=1)(lambda n: calls.update({n: time.monotonic()}))
    published = time.monotonic()
    job.using(delay=1.0, priority=9).pub("late")
    job.pub("plain")
    job.pub_list(["urgent"], priority=5)
    job.start(until_empty=True)
    assert [n for n in calls if n != "late"] == ["urgent", "plain"]
    assert calls["late"] - published >= 0.99


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "kafka://h", "dedupe": True}, "Kafka cannot dedupe"),
        ({"backend": "kafka://h", "qps": 1, "processes": 2}, "cannot share one qps"),
        ({"backend": "kafka://h?group.protocol=consumer"}, "is not supported"),
        ({"backend": "memory", "processes": 2}, "cannot share"),
        ({"backend": "amqp://h"}, "the backend must be"),
        ({"mode": "asyncio"}, "needs an `async def`"),
        ({"qps": -1}, "qps must be"),
    ],
)
def test_what_cannot_be_honoured_is_refused_when_the_task_is_defined(options, message):
    with pytest.raises(SkitterError, match=message):
        task("q", **options)(print)


def test_kafka_refuses_delays_and_priorities():
    with pytest.raises(SkitterError, match="no delays"):
        TaskQueue("q", backend="kafka://h").pub_list([1], priority=1)


def test_the_environment_can_set_the_backend(monkeypatch):
    monkeypatch.setenv("SKITTER_BACKEND", "sqlite:///elsewhere")
    TaskQueue("q").pub(1)
    assert Path("elsewhere/q.sqlite").exists()
    for command in (["status", "q"], ["status"], ["status", "--queue", "sqlite:///elsewhere"]):
        assert "q: 1 waiting" in cli(*command).stdout
    assert "Did you mean q?" in cli("status", "qq", status=2).text


def test_a_command_for_another_back_end_leaves_the_local_queue_alone(redis):
    job = task("q", retries=0)(lambda n: 1 / n)
    job.pub(0)
    job.start(until_empty=True)
    cli("retry", "--queue", redis, status=2)
    assert job.counts().failed == 1


def test_commands_name_the_back_end_and_the_queue_that_was_meant(redis, monkeypatch):
    monkeypatch.setenv("SKITTER_BACKEND", redis)
    TaskQueue("prices").pub(1)
    assert "Did you mean prices?" in cli("status", "price", status=2).text
    assert f"of prices ({redis})?" in cli("clear", "prices", input="n", status=1).text
    assert "Deleted 1 waiting task" in cli("clear", "prices", input="y").text


def test_threads_grow_with_the_queue_and_shrink_when_idle(name, monkeypatch):
    monkeypatch.setattr("engine.dispatcher.IDLE_SECONDS", 0.1)
    meeting = threading.Barrier(6)
    job = task(name, backend="memory", workers=6)(lambda: meeting.wait(30))

    def workers():
        return sum(thread.name == "skitter-worker" for thread in threading.enumerate())

    (consumer := threading.Thread(target=job.start)).start()
    for done in (12, 24):
        job.pub_list([()] * 5)
        wait_until(lambda: meeting.n_waiting == workers() == 5)
        job.pub_list([()] * 7)
        wait_until(lambda: job.counts().done == done and workers() == 0)  # noqa: B023
    job.stop()
    consumer.join()


def test_an_async_task_that_cancels_or_exits_fails_alone(name):
    async def leave(error):
        raise error

    @task(name, backend="memory", retries=0, workers=1)
    async def job(how):
        if how in ("cancel me", "cancel me and return"):
            asyncio.current_task().cancel()
        if how == "cancel me and return":
            return
        await asyncio.sleep(0)
        if error := {"cancel": asyncio.CancelledError, "exit": SystemExit}.get(how):
            raise error
        if error := {"helper exits": SystemExit, "helper interrupts": KeyboardInterrupt}.get(how):
            await asyncio.gather(leave(error))
        assert not asyncio.current_task().cancelling()

    fatal = ["cancel", "exit", "cancel me", "helper exits", "helper interrupts"]
    job.pub_list([*fatal, "cancel me and return", None])
    assert job.start(until_empty=True).done == 2
    assert [dead.args[0] for dead in job.failures()] == fatal


@pytest.fixture(params=["threads", "gevent", "asyncio"])
def mode(request):
    if request.param == "gevent":
        need_module("gevent", "gevent")
    return request.param


def sleeper(name, backend, mode, until, options=""):
    """A task that sleeps until a condition on `n` and `log`, the text of ran.log, holds."""
    sleep = "await asyncio.sleep" if mode == "asyncio" else "time.sleep"
    body = f'while not (log := open("ran.log").read()) or not ({until}): {sleep}(0.1)'
    return write_tasks(name, backend, body, f"mode={mode!r}, {options}", mode == "asyncio")


@pytest.mark.parametrize("processes", [1, 2])
def test_every_mode_overlaps_its_waits(queue, name, mode, processes):
    options = f"workers={60 // processes}, processes={processes}, timeout=60, retries=0"
    sleeper(name, queue, mode, 'log.count("start") == 60', options)
    TaskQueue(name, backend=queue).pub_list(range(60))
    assert "60 done" in cli("work", "jobs.py", "--until-empty").stdout
    assert (sorted(ran("end")), len(set(ran("end", 2)))) == (list(range(60)), processes)
    assert max(ran("start", 3)) < min(ran("end", 3))
    assert (max(ran("start", 4)) < 15) == (mode != "threads")


def test_a_timeout_stops_the_task_in_every_mode(name, mode):
    """Task 0 would end once task 1 has begun. The rest take a moment each, to let that show."""
    until = 'time.monotonic() > float(log.split()[-2]) + 0.1 if n else "start 1" in log'
    sleeper(name, "sqlite", mode, until, "timeout=3, retries=0, workers=1")
    TaskQueue(name).pub_list(range(7))
    assert "6 done, 1 dead" in cli("work", "jobs.py", "--until-empty", status=3).stdout
    assert (ran("end"), cli("failures").stdout) == (
        [1, 2, 3, 4, 5, 6],
        f"dead\t{name}(0)\ttimed out after 3 s\n",
    )
    assert "Queued 1 dead task" in cli("retry", name).stdout
    assert "Deleted 1 waiting task" in cli("clear", name, "--yes").stdout


def test_qps_holds_across_consumers(queue, name, start):
    write_tasks(name, queue, options="qps=20")
    consumers = [start("work", "jobs.py") for _ in range(3)]
    for consumer in consumers:
        consumer.stdout.readline()
    published = time.monotonic()
    TaskQueue(name, backend=queue).pub_list(range(50))
    wait_until(lambda: len(ran("end")) == 50)
    assert all(at - published >= n / 20 - 0.005 for n, at in enumerate(sorted(ran("start", 3))))
    assert len(set(ran("end", 2))) > 1


def test_kill_9_loses_no_task(lasting, name, start):
    dice = random.Random(7)
    write_tasks(name, lasting, "time.sleep(0.02)", "workers=4")
    TaskQueue(name, backend=lasting).pub_list(range(600))
    for _ in range(2):
        consumer, goal = start("work", "jobs.py"), len(ran("end")) + dice.randrange(20, 200)
        wait_until(lambda: len(ran("end")) > goal)  # noqa: B023
        consumer.kill()
    assert "600 done, 0 dead" in cli("work", "jobs.py", "--until-empty").stdout
    assert set(ran("end")) == set(range(600))
    assert len(ran("end")) < 800  # what was acknowledged is not run again


def test_a_long_task_is_not_handed_out_twice(lasting, name, start):
    """Consumers keep joining, so that on Kafka one rebalance begins in the middle of another."""
    write_tasks(name, lasting, "time.sleep(16)")
    TaskQueue(name, backend=lasting).pub_list(range(8))
    consumers = [start("work", "jobs.py", "--until-empty")]
    wait_until(lambda: len(ran("start")) == 8)
    for pause in (0, 5):
        time.sleep(pause)
        consumers.append(start("work", "jobs.py", "--until-empty"))
    assert [consumer.wait() for consumer in consumers] == [0, 0, 0]
    assert sorted(ran("start")) == sorted(ran("end")) == list(range(8))


def test_consumers_come_and_go_without_a_repeat(lasting, name, start):
    write_tasks(name, lasting, "time.sleep(0.1)", "workers=2")
    tasks = TaskQueue(name, backend=lasting)
    tasks.pub_list(range(2000))
    first = start("work", "jobs.py")
    wait_until(lambda: ran("end"))
    second = start("work", "jobs.py")
    wait_until(lambda: second.pid in ran("end", 2))
    first.terminate()
    last = start("work", "jobs.py", "--until-empty", "--workers", 100)
    second.terminate()
    assert [first.wait(), second.wait(), last.wait()] == [130, 130, 0]
    assert (sorted(ran("start")), tasks.counts().done) == (list(range(2000)), 2000)


def test_ctrl_c_lets_running_tasks_finish(lasting, name, start):
    write_tasks(name, lasting, "time.sleep(3)", "workers=2")
    tasks = TaskQueue(name, backend=lasting)
    tasks.pub_list(range(6))
    consumer = start("work", "jobs.py")
    wait_until(lambda: len(ran("start")) == 2)
    consumer.send_signal(signal.SIGINT)
    assert (consumer.wait(), len(ran("start")), len(ran("end"))) == (130, 2, 2)
    assert (tasks.counts().done, tasks.counts().waiting) == (2, 4)


def test_a_task_that_kills_its_worker_ends_in_the_dead_list(lasting, name):
    write_tasks(name, lasting, "n == 3 and os._exit(1); time.sleep(0.05)", "processes=2, retries=1")
    TaskQueue(name, backend=lasting).pub_list(range(12))
    assert "11 done, 1 dead" in cli("work", "jobs.py", "--until-empty", status=3).stdout
    assert "(3)\tits process died" in cli("failures", name, "--queue", lasting).stdout


def test_work_drains_queues_that_feed_each_other():
    write(
        "jobs.py",
        """
        import time
        from skitter import task

        @task("second")
        def second(n):
            print("got", n)

        @task("first")
        def first(n):
            time.sleep(0.3)
            second.pub(n + 1)
        """,
    )
    TaskQueue("first").pub(1)
    assert "got 2" in cli("work", "jobs.py", "--until-empty").stdout
    assert cli("status").stdout.count("1 done") == 2


def test_sigterm_to_the_whole_group_lets_running_tasks_finish(name, start):
    write_tasks(name, "sqlite", "time.sleep(2)", "processes=2")
    TaskQueue(name).pub(1)
    consumer = start("work", "jobs.py", start_new_session=True)
    wait_until(lambda: ran("start"))
    os.killpg(consumer.pid, signal.SIGTERM)
    assert (consumer.wait(), ran("end")) == (130, [1])


@pytest.mark.parametrize("processes", [1, 2])
def test_a_task_can_stop_its_consumer(name, processes):
    write_tasks(name, "sqlite", "job.stop()", f"processes={processes}")
    TaskQueue(name).pub(1)
    assert "1 done" in cli("work", "jobs.py").stdout


def test_two_functions_cannot_share_a_queue():
    write("jobs.py", "from skitter import task\na, b = task('q')(print), task('q')(repr)")
    assert "two functions for the queue q" in cli("work", "jobs.py", status=2).text


def test_greenlets_keep_up_with_a_flood_of_hand_overs():
    need_module("gevent", "gevent")
    source = """
        import time
        from skitter import task
        job = task("flood", mode="gevent")(lambda n: time.sleep(0.0001 * (n % 3 == 0)))
        job.pub_list(range(150_000))"""
    assert "150,000 done" in cli("work", write("jobs.py", source), "--until-empty").stdout


def test_a_changed_default_makes_no_call_a_duplicate_of_another(ordered, name):
    def versions():
        yield lambda sku, currency="EUR": None
        yield lambda sku, currency="USD": None
        yield lambda sku, currency="USD", shop="new": None

    first, second, third = (task(name, backend=ordered, dedupe=True)(f) for f in versions())
    assert first.pub("A")
    assert [second.pub("A", "EUR"), second.pub("A"), second.pub("A", "USD")] == [False, True, False]
    assert [third.pub("A"), third.pub("A", "EUR", "new"), third.pub("A", shop="old")] == [
        False,
        False,
        True,
    ]
    by_name = TaskQueue(name, backend=ordered)
    assert [by_name.pub("A"), by_name.pub("A", "EUR"), first.pub("A", "USD")] == [False] * 3


def test_dedupe_remembers_what_was_published_before_the_function_was_known(ordered, name):
    calls = ["A", {"sku": "B", "currency": "EUR"}]
    by_name = TaskQueue(name, backend=ordered, dedupe=True)
    assert by_name.pub_list(calls) == 2
    job = task(name, backend=ordered, dedupe=0.2)(lambda sku, currency="EUR": None)
    assert (job.pub_list([*calls, "C"]), by_name.pub_list([*calls, {"sku": "C"}])) == (1, 0)
    job.start(until_empty=True)
    time.sleep(0.25)
    assert job.pub_list(calls) == 2
    assert job.pub(sku="D")
    assert task(name, backend=ordered, dedupe=True)(lambda sku, currency="USD": 0).pub(sku="D")


def test_other_processes_run_the_very_function_that_was_given():
    source = """
        import functools, sys
        from skitter import task

        def send(to, subject="none"):
            sys.stdout.write(f"sent {to} {subject}\\n")

        @functools.wraps(send)
        def dry_run(to):
            send(to, "dry")

        class Mailer:
            def send(self, to, subject="none"):
                send(to, subject)

        wrapped = task("wrapped")(dry_run)
        method = task("method")(Mailer().send)
        partial = task("partial")(functools.partial(send, subject="fixed"))
        """
    for queue, args in (("wrapped", ["a"]), ("method", ["b", "news"]), ("partial", ["c"])):
        TaskQueue(queue).pub(*args)
    output = cli("work", write("jobs.py", source), "--until-empty", "--processes", 2).stdout
    assert sorted(output.splitlines()[:3]) == ["sent a dry", "sent b news", "sent c fixed"]
    with pytest.raises(SkitterError, match="a name at the top of a module"):
        task("nameless", processes=2)(lambda: None).start()
    with pytest.raises(SkitterError, match="only with its object"):
        task("unbound")(Path.touch)


def test_a_command_with_a_file_acts_on_the_back_end_that_it_is_given(redis):
    write("jobs.py", "import skitter\njob = skitter.task('q')(print)")
    here, there = TaskQueue("q"), TaskQueue("q", backend=redis)
    here.pub(1), there.pub(1), TaskQueue("other").pub(1)
    cli("clear", "jobs.py", "--queue", redis, "--yes")
    assert (here.counts().waiting, there.counts().waiting) == (1, 0)
    write_tasks("q", "sqlite")
    assert "on sqlite" in cli("clear", "jobs.py", "--queue", redis, "--yes", status=2).text
    assert "which queue? other, q" in cli("failures", status=2).text
    assert "the .py file that defines" in cli("work", "q", status=2).text


@pytest.mark.parametrize("package", ["app", "tasks"])
@pytest.mark.parametrize(("target", "processes"), [("{}/deep/jobs.py", 1), ("{}.deep.jobs", 2)])
def test_work_loads_a_module_of_a_package(package, target, processes):
    write(f"{package}/__init__.py", "")
    write(f"{package}/words.py", "FIRST, SECOND = 'far', 'near'")
    write(f"{package}/deep/__init__.py", "")
    source = f"""
        from skitter import task
        from {package}.words import FIRST
        from ..words import SECOND

        job = task("q")(lambda: print(FIRST, SECOND))"""
    write(f"{package}/deep/jobs.py", source)
    TaskQueue("q").pub()
    done = cli("work", target.format(package), "--until-empty", "--processes", processes)
    assert "far near" in done.stdout


def test_a_task_that_changes_folder_publishes_to_the_same_queues():
    Path("build").mkdir()
    write_tasks("first", "sqlite", "os.chdir('build'); task('second')(print).pub(1)")
    TaskQueue("first").pub(1)
    cli("work", "jobs.py", "--until-empty")
    assert TaskQueue("second").counts().waiting == 1


def test_the_stages_of_a_pipeline_run_side_by_side(lasting, name):
    source = f"""
        import threading, time
        from skitter import task

        was_run = threading.Event()
        down = task("{name}-down", backend={lasting!r})(lambda: was_run.set())

        @task({name!r}, backend={lasting!r}, retries=0)
        def up():
            time.sleep(0.5)
            down.pub()
            assert was_run.wait(60)
            time.sleep(0.5)
            down.pub()
        """
    TaskQueue(name, backend=lasting).pub()
    assert "2 done" in cli("work", write("jobs.py", source), "--until-empty").stdout


def test_a_stop_holds_while_tasks_are_waiting(name):
    write_tasks(name, "sqlite", "n == 1 and job.stop()", "workers=1")
    TaskQueue(name).pub_list(range(5))
    assert "3 waiting, 0 running, 2 done" in cli("work", "jobs.py", "--until-empty").stdout


@pytest.mark.parametrize(
    "patch", ["", "from gevent import monkey; monkey.patch_all(thread=False, queue=False)"]
)
def test_a_greenlet_can_use_what_was_imported_before_the_patch(authority, patch):  # noqa: F811
    need_module("gevent", "gevent")
    with Web(tls=tls_for(authority, "127.0.0.1")) as web:
        web["/"] = "hello"
        source = f"""
            {patch}
            from time import sleep
            import requests
            from skitter import task

            arrived = []

            @task("q", mode="gevent", retries=0, timeout=30)
            def job():
                arrived.append(requests.get({web.url!r}, verify="ca.pem").text)
                while arrived != ["hello"] * 2:
                    sleep(0.01)

            job.pub_list([(), ()])"""
        assert "2 done" in cli("work", write("jobs.py", source), "--until-empty").stdout


def test_one_file_can_hold_every_mode():
    need_module("gevent", "gevent")
    source = """
        import asyncio, time
        from skitter import task

        @task("a", backend="memory", retries=0)
        async def last():
            await asyncio.to_thread(time.sleep, 0.01)

        middle = task("g", mode="gevent")(lambda: last.pub())
        first = task("t")(lambda: middle.pub())
        first.pub()"""
    assert cli("work", write("jobs.py", source), "--until-empty").stdout.count(" 1 done") == 3


def test_a_timeout_spares_an_import_and_the_clean_up_of_a_task_that_never_waits(name, mode, start):
    slow = """
        import time
        end = time.monotonic() + 2
        while time.monotonic() < end:
            pass
        open("whole", "w").close()"""
    write("slow.py", slow)
    body = f"""try:
                import slow
                while True: pass
            finally:
                {"await asyncio" if mode == "asyncio" else "time"}.sleep(0.05)
                note("cleaned", n)"""
    write_tasks(name, "sqlite", body, f"mode={mode!r}, timeout=1, retries=0", mode == "asyncio")
    TaskQueue(name).pub(1)
    start("work", "jobs.py")
    wait_until(lambda: ran("cleaned"))
    assert Path("whole").exists()


@pytest.mark.parametrize(("given", "says"), [("greet", "hello"), ("loud", "does not give greet")])
def test_a_task_that_is_made_under_the_main_guard(start, given, says):
    source = f"""
        import functools
        from skitter import task

        def greet():
            print("hello")

        if __name__ == "__main__":
            loud = functools.wraps(greet)(lambda: print("HELLO"))
            greet = task("q", processes=2)({given})
            greet.pub()
            greet.start(until_empty=True)"""
    assert says in start(write("run.py", source), script=True).communicate()[0]


@pytest.mark.parametrize("is_package", [False, True])
def test_a_files_neighbours_go_before_the_current_folder(is_package):
    source = """
        from skitter import task

        @task("q")
        def job():
            import words
            print(words.WHERE, "beside", __file__[-12:])"""
    for folder in (".", "jobs"):
        write(f"{folder}/jobs.py", source)
        write(f"{folder}/words.py", f"WHERE = {folder!r}")
    write("model.py", "")
    if is_package:
        write("jobs/__init__.py", "from .jobs import job")
    for processes in (1, 2):
        TaskQueue("q").pub()
        done = cli("work", "jobs/jobs.py", "--until-empty", "--processes", processes)
        assert "jobs beside jobs/jobs.py" in done.stdout


def test_a_signal_that_does_not_wake_the_main_thread_still_stops_a_consumer(name):
    elsewhere = "time.sleep(0.5); import signal; signal.pthread_kill(threading.get_ident(), 15)"
    wait = "while not job._consumers[0].is_over: time.sleep(0.01)"
    write_tasks(name, "sqlite", f"{elsewhere}\n            {wait}", "timeout=30, retries=0")
    Path("jobs.py").write_text(Path("jobs.py").read_text() + "job.pub(1); job.start()")
    done = subprocess.run([sys.executable, "jobs.py"], capture_output=True, text=True, check=False)
    assert ("KeyboardInterrupt" in done.stderr, ran("end")) == (True, [1])
