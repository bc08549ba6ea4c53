"""What is particular to Kafka. The contract that it shares is in test_tasks.py."""

import contextlib
import json
import random
import signal
import threading
import time
from pathlib import Path

import pytest

from model.job import Job
from persist.stores.kafka.window import MAX_LISTED, Window
from skitter import TaskQueue, task
from tests.helpers import cli, crawl, need_module, ran, tree_paths, wait_until, write_tasks


@pytest.fixture
def topic(kafka, name):
    from persist.stores.kafka.client import split_url
    from persist.stores.kafka.topic import Topic

    with contextlib.closing(Topic(split_url(kafka, needs_topic=False)[0], name)) as opened:
        yield opened


def test_a_crawls_items_go_to_kafka(web, kafka, topic):
    crawl(web.tree(30), output=f"{kafka.partition('?')[0]}/{topic.name}")
    paths = [json.loads(message.value())["path"] for message in topic.unread(topic.spans())]
    assert sorted(paths) == tree_paths(30)


def test_two_sites_that_share_a_topic_do_not_share_its_keys(web, other, kafka, topic):
    for site in (web, other, web):
        crawl(site.tree(5), key="path", output=f"{kafka.partition('?')[0]}/{topic.name}")
    keys = [message.key() for message in topic.unread(topic.spans())]
    assert (len(keys), len(set(keys))) == (15, 10)


def test_work_that_finished_behind_a_retry_is_not_run_again(kafka, name):
    calls = []

    @task(name, backend=kafka, retries=99)
    def job(n):
        calls.append(n)
        assert n >= 40

    job.pub_list(range(24_000))
    with running(job):
        wait_until(lambda: job.counts().done == 24_000 - 40)
    calls.clear()
    with running(job):
        wait_until(lambda: len(calls) >= 80 and set(calls) >= set(range(40)))
    assert set(calls) == set(range(40))


@contextlib.contextmanager
def running(job):
    (thread := threading.Thread(target=job.start)).start()
    try:
        yield
    finally:
        job.stop()
        thread.join()


def test_a_consumer_that_was_taken_for_dead_does_not_undo_the_others_work(kafka, name, start):
    write_tasks(name, kafka, "time.sleep(0.2)", "workers=2")
    tasks = TaskQueue(name, backend=kafka)
    tasks.pub_list(range(200))
    frozen = start("work", "jobs.py", "--until-empty")
    wait_until(lambda: ran("end"))
    frozen.send_signal(signal.SIGSTOP)
    start("work", "jobs.py", "--workers", 50)
    wait_until(lambda: tasks.counts().done == 200)
    before = len(ran("start"))
    frozen.send_signal(signal.SIGCONT)
    assert (frozen.wait(), tasks.counts().done, set(ran("end"))) == (0, 200, set(range(200)))
    assert len(ran("start")) <= before + 4  # those that it had claimed


def test_a_commit_beyond_the_end_of_its_log_skips_nothing(kafka, topic):
    from persist.stores.kafka.topic import Position

    topic.commit(Position(at.partition, 500) for at in topic.positions())
    calls = []
    job = task(topic.name, backend=kafka)(lambda n: calls.append(n))
    job.pub_list(range(60))
    assert (job.start(until_empty=True).done, sorted(calls)) == (60, list(range(60)))


def test_the_largest_task_can_die_and_be_retried(kafka, name):
    text, calls = '"' * 499_900, []
    job = task(name, backend=kafka, retries=0)(
        lambda text: calls.append(text) or 1 / len(calls[1:])
    )
    job.pub(text)
    assert job.start(until_empty=True).failed == 1
    [dead] = job.failures()
    assert (dead.args == [text], "ZeroDivisionError" in dead.traceback) == (True, True)
    assert (job.retry(), job.start(until_empty=True).done, calls == [text] * 2) == (1, 1, True)


WAITS = "while n < 0 and not os.path.exists('go'): time.sleep(0.05)"


def test_a_stopping_consumer_keeps_only_the_partition_of_its_long_task(kafka, topic, start):
    write_tasks(topic.name, kafka, WAITS)
    tasks = TaskQueue(topic.name, backend=kafka)
    tasks.pub(-1)
    stopping = start("work", "jobs.py")
    wait_until(lambda: ran("start"))
    stopping.terminate()
    wait_until(lambda: sum(bool(at.lease) for at in topic.positions()) == 1)
    tasks.pub_list(range(100))
    heir = start("work", "jobs.py", "--until-empty")
    wait_until(lambda: sum(span.offset < span.end for span in topic.spans()) == 1)
    Path("go").touch()
    assert (stopping.wait(), heir.wait(), sorted(ran("start"))) == (130, 0, list(range(-1, 100)))


def test_a_partition_that_comes_back_in_a_long_task_is_served_again(kafka, topic, start):
    write_tasks(topic.name, kafka, WAITS, "workers=64")
    tasks = TaskQueue(topic.name, backend=kafka)
    tasks.pub_list(range(-50, 0))
    start("work", "jobs.py")
    wait_until(lambda: len(ran("start")) == 50)
    visitor = start("work", "jobs.py")
    time.sleep(10)  # long enough for the group to give it half of the partitions
    tasks.pub_list(range(100))
    visitor.terminate()
    wait_until(lambda: sorted(ran("end")) == list(range(100)))


def test_clearing_is_refused_while_the_queue_is_being_consumed(kafka, name, start):
    write_tasks(name, kafka, options="qps=1")
    tasks = TaskQueue(name, backend=kafka)
    tasks.pub_list(range(500))
    consumer = start("work", "jobs.py")
    wait_until(lambda: ran("end"))
    assert "Stop its consumers" in cli("clear", name, "--queue", kafka, "--yes", status=1).text
    consumer.kill()
    cli("clear", name, "--queue", kafka, "--yes")
    assert tasks.counts().waiting == 0


def test_marks_with_no_counts_and_no_lease_are_read(kafka, topic):
    from persist.stores.kafka.client import Sender
    from persist.stores.kafka.topic import Position

    with contextlib.closing(Sender({"bootstrap.servers": topic.config["bootstrap.servers"]})) as s:
        for n in range(7):
            s.producer.produce(topic.name, f"[[{n}],{{}}]", partition=0)
        s.flush()
    topic.commit([Position(0, 1, "A..b.")])
    calls = []
    counts = task(topic.name, backend=kafka)(lambda n: calls.append(n)).start(until_empty=True)
    assert (sorted(calls), counts.done) == ([1, 4, 6], 7)


@pytest.mark.parametrize("seed", range(30))
def test_each_owner_of_a_partition_gets_just_the_unfinished_work(seed):
    dice = random.Random(seed)
    offsets = sorted(dice.sample(range(100, 400), 250))  # a topic can have holes
    crashes = dict.fromkeys(offsets, 0)  # of those that are unfinished
    position = 100, ""
    for _ in range(8):
        window = Window(0, *position)
        unread = [offset for offset in offsets if offset >= position[0]]
        read = unread[: dice.randrange(len(unread) + 1)]
        entries = [entry for offset in read if (entry := window.admit(offset, Job("q", "")))]
        expected = [(offset, crashes[offset]) for offset in read if offset in crashes]
        assert [(entry.offset, entry.job.crashes) for entry in entries] == expected
        for entry in entries[: dice.randrange(len(entries) + 1)]:
            window.start(entry)
            if (luck := dice.random()) < 0.1:
                crashes[entry.offset] += 1  # it is running when its owner dies
                continue
            window.stop(entry, is_finished=luck > 0.3)
            if luck > 0.3:
                del crashes[entry.offset]
        position = window.position()
        assert all(offset >= position[0] for offset in crashes)


@pytest.mark.parametrize("every", [1, 2])
def test_marks_that_do_not_fit_lose_nothing(every):
    window, size = Window(0, 0, ""), 3 * MAX_LISTED
    for offset in range(size):
        window.start(entry := window.admit(offset, Job("q", "")))
        window.stop(entry, is_finished=offset % every == 1)
    offset, marks = window.position()
    heir = Window(0, offset, marks)
    assert len(marks) < 3800
    assert all(heir.admit(offset, Job("q", "")) for offset in range(0, size, every))


MOCK = """
import time
from confluent_kafka import Producer

cluster = Producer({"test.mock.num.brokers": 1, "log_level": 3})
[broker] = cluster.list_topics(timeout=10).brokers.values()
print(f"kafka://{broker.host}:{broker.port}", flush=True)
time.sleep(300)
"""


def test_tasks_that_end_or_die_in_an_outage_are_kept(name, start):
    need_module("confluent_kafka", "kafka")
    broker = start("-c", MOCK, script=True, stderr=None)
    backend = broker.stdout.readline().strip()
    write_tasks(name, backend, f"{WAITS}\n            1 / (n + 1)", "retries=0")
    tasks = TaskQueue(name, backend=backend)
    tasks.pub_list([-1, -2])
    consumer = start("work", "jobs.py", "--until-empty")
    wait_until(lambda: len(ran("start")) == 2)
    broker.send_signal(signal.SIGSTOP)
    Path("go").touch()
    time.sleep(12)  # longer than a lease, and than a message waits for its broker
    broker.send_signal(signal.SIGCONT)
    assert (consumer.wait(), ran("end")) == (3, [-2])
    assert [dead.args for dead in tasks.failures()] == [[-1]]
