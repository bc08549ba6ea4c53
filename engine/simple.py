"""The sequential engine: one loop, and the calling thread does all the work.

Read it first. Use it under a debugger, and as the oracle for the other engines.
"""

import time

from engine.runtime.heartbeat import heartbeat
from engine.worker import SimpleWork
from model.errors import SkitterError
from scheduler.frontier import Frontier


class SimpleEngine:
    def __init__(self, requests: Frontier, work: SimpleWork) -> None:
        self.requests = requests
        self.work = work
        self._stopping = False

    def stop(self, grace: float = 0.0) -> None:
        self._stopping = True

    def run(self, *, until_empty: bool = True) -> None:
        requests = self.requests
        failures: list[SkitterError] = []
        with heartbeat(requests, failures.append):
            while not self._stopping:
                if failures:
                    raise failures[0]
                if until_empty and requests.exhausted(time.monotonic()):
                    break
                if job := requests.pop(time.monotonic()):
                    requests.finish(self.work.run(job), time.monotonic())
                requests.tend(time.monotonic(), is_full=False)
                if outcomes := requests.outbox:
                    requests.outbox = []
                    self.work.stored(requests.job_queue.commit(outcomes, self.work.notes()))
                    requests.stored(len(outcomes), time.monotonic())
                elif not job:
                    time.sleep(requests.wait(time.monotonic()))
