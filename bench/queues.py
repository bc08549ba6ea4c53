"""Task queues, side by side with the peers."""

import json
import re
import statistics
import sys
import threading
import time

from bench.crawls import flushed, redis_server
from bench.measure import HERE, measure, peers_python

COUNT = 20_000
COLUMNS = ("consume", "pub", "pub_list")


def rates(python, *arguments):
    def run():
        command = [python, HERE / "contenders/queues.py", *arguments]
        printed = measure(command, {"PYTHONPATH": str(HERE.parent)}).printed
        return json.loads(re.search(r"rates (\{.*?\})", printed)[1])

    return run


def tasks(bench):
    """20,000 no-op tasks on 8 workers"""
    from confluent_kafka import Producer

    cluster = Producer({"test.mock.num.brokers": 1, "log_level": 3})
    [broker] = cluster.list_topics(timeout=10).brokers.values()
    with redis_server() as url:
        ours = {
            "Redis": (url, COUNT),
            "Redis, asyncio": (url, COUNT, "asyncio"),
            "Redis, gevent": (url, COUNT, "gevent"),
            "SQLite": ("sqlite", COUNT),
            "memory": ("memory", COUNT),
            "Kafka's mock cluster": (f"kafka://{broker.host}:{broker.port}", COUNT),
        }
        contenders = {
            f"Skitter, {k}": rates(sys.executable, "skitter", *v) for k, v in ours.items()
        }
        for peer in () if bench.alone else ("huey", "dramatiq", "leek"):
            contenders[f"{peer}, Redis"] = rates(peers_python(), peer, url, COUNT)
        results = {name: [] for name in contenders}
        for _ in range(bench.runs):
            for name, start in contenders.items():
                results[name].append(flushed(url, start)())
    print(f"\n### {tasks.__doc__}, in tasks a second\n")
    print("| Contender | Consuming | `pub` | `pub_list` |\n| --- | --: | --: | --: |")
    for name, runs in results.items():
        cells = [
            f"{statistics.median(r[c] for r in runs):,.0f}" if c in runs[0] else "" for c in COLUMNS
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def idle(bench):
    """An idle consumer"""
    from skitter import task

    print(
        f"\n### {idle.__doc__}\n\n| Back end | CPU while idle | From `pub` to start, median "
        "|\n| --- | --: | --: |"
    )
    with redis_server() as url:
        for name, backend in (("Redis", url), ("SQLite", f"sqlite:///{bench.root}")):
            waits = []
            job = task("idle", backend=backend)(
                lambda at, waits=waits: waits.append(time.time() - at)
            )
            (consumer := threading.Thread(target=job.start)).start()
            time.sleep(1)
            before = time.process_time()
            time.sleep(4)
            cpu = (time.process_time() - before) / 4
            for _ in range(20):
                job.pub(time.time())
                time.sleep(0.23)
            job.stop()
            consumer.join()
            print(f"| {name} | {cpu:.1%} | {1000 * statistics.median(waits):.1f} ms |")


BENCHMARKS = (tasks, idle)
