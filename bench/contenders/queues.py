"""One task queue's part in the benchmark: queues.py LIBRARY BACKEND COUNT [MODE].

It publishes COUNT no-op tasks one by one, and again as a list where it can, consumes COUNT on 8
threads, and prints the three rates.
"""

import itertools
import json
import logging
import os
import sys
import threading
import time
from pathlib import Path

LIBRARY, BACKEND, COUNT, MODE = [*sys.argv[1:], "threads"][:4]
COUNT = int(COUNT)
rates, calls, times, finished = {}, itertools.count(1), [], threading.Event()


def nothing(n):
    number = next(calls)
    if number in (1, COUNT):
        times.append(time.perf_counter())
    if number == COUNT:
        finished.set()


async def nothing_async(n):
    nothing(n)


def timed(name, action):
    started = time.perf_counter()
    action()
    rates[name] = COUNT / (time.perf_counter() - started)


def one_by_one(publish):
    timed("pub", lambda: [publish(n=n) for n in range(COUNT)])


def skitter():
    from skitter import task

    function = nothing_async if MODE == "asyncio" else nothing
    job = task(f"bench{os.getpid()}", backend=BACKEND, workers=8, mode=MODE)(function)
    one_by_one(job.pub)
    job.clear()
    timed("pub_list", lambda: job.pub_list({"n": n} for n in range(COUNT)))
    job.start(until_empty=True)


def huey():
    from huey import RedisHuey

    queue = RedisHuey("bench", url=BACKEND, results=False)
    one_by_one(queue.task()(nothing))
    queue.create_consumer(workers=8, periodic=False).start()


def dramatiq():
    import dramatiq
    from dramatiq.brokers.redis import RedisBroker

    dramatiq.set_broker(broker := RedisBroker(url=BACKEND))
    one_by_one(dramatiq.actor(nothing).send)
    dramatiq.Worker(broker, worker_threads=8).start()


def leek():
    # It reads its server's address from this file, in the first folder of sys.path.
    Path("leek_config.py").write_text(f"redis_port = {BACKEND.rpartition(':')[2]}\n")
    sys.path[:0] = [os.getcwd()] * 2
    from leek import TaskConsumer, default_config
    from loguru import logger

    logger.remove()
    default_config.redis_port = int(BACKEND.rpartition(":")[2])
    consumer = TaskConsumer("bench", nothing, process_num=0, threads_num=8, qps=0, ack=True)
    one_by_one(consumer.task_publisher.pub)
    consumer.task_publisher.clear()
    timed("pub_list", lambda: consumer.task_publisher.pub_list([{"n": n} for n in range(COUNT)]))
    consumer.start()


logging.disable(logging.CRITICAL)
globals()[LIBRARY]()
if not finished.wait(300):
    os._exit(1)
rates["consume"] = (COUNT - 1) / (times[1] - times[0])
print("rates", json.dumps(rates), flush=True)
os._exit(0)
