"""Breaks the core on purpose, one way at a time, and checks that a test catches each.

Run it with `make mutations`. It works on a copy of the checkout, and takes a few minutes.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.helpers import ROOT


class Mutation(NamedTuple):
    fault: str
    file: str
    old: str
    new: str
    tests: str  # arguments for pytest


DISPATCHER = "tests/unit/test_dispatcher.py"
SCHEDULERS = "tests/unit/test_schedulers.py"
WORKER = "tests/unit/test_worker.py"
ENGINE = "tests/integration/test_engine.py"
CRASHES = "tests/integration/test_crashes.py"
POLITENESS = "tests/integration/test_politeness.py"
STORES = "tests/contract/test_job_queue.py"
STORE = "persist/stores/sqlite/store.py"

# fmt: off
MUTATIONS = [
    Mutation("the simple scheduler shares no channel", "scheduler/simple.py",
             "return self._shared", "return Queue()", SCHEDULERS),
    Mutation("--scheduler simple is ignored", "crawler/wiring.py",
             "= SimpleScheduler()", "= QueuedScheduler()", f"{ENGINE} -k one_channel"),
    Mutation("a busy worker is handed requests", "scheduler/queued.py",
             "channel = workers.get()", "channel = workers.queue[0]", SCHEDULERS),
    Mutation("requests are paired last in, first out", "scheduler/queued.py",
             "channel.put(requests.get())", "channel.put(requests.queue.pop())", SCHEDULERS),
    Mutation("a worker never says that it is ready", "engine/worker.py",
             "context.scheduler.worker_ready(channel)", "pass", WORKER),
    Mutation("an overdue job gets two outcomes", "engine/worker.py",
             "None) is None:", "None) is False:", WORKER),
    Mutation("there is no back-pressure", "engine/dispatcher.py",
             "self.batches.qsize() < MAX_WAITING", "True", f"{ENGINE} -k slow_callback"),
    Mutation("more jobs start than there are workers", "engine/dispatcher.py",
             "and self._in_flight < self._max_workers", "", DISPATCHER),
    Mutation("a stop does not wait for the jobs in flight", "engine/dispatcher.py",
             "now + message.grace,", "now,", DISPATCHER),
    Mutation("a pause is ignored", "engine/dispatcher.py",
             "self._is_paused = message.is_paused", "pass", DISPATCHER),
    Mutation("a lost worker is not replaced", "engine/dispatcher.py",
             "self._workers -= 1\n            self._read", "self._read", DISPATCHER),
    Mutation("links wait for a full batch", "engine/dispatcher.py",
             "if needs_links and not self._uncommitted:", "if False:", DISPATCHER),
    Mutation("the crawl ends while a job is held", "scheduler/frontier.py",
             "if self._held:\n", "if False:\n", DISPATCHER),
    Mutation("the crawl ends while the store has jobs", "scheduler/frontier.py",
             "if self.store.is_empty():", "if True:", DISPATCHER),
    Mutation("the in-flight limit is one too high", "scheduler/frontier.py",
             "host.in_flight < limit", "host.in_flight <= limit", DISPATCHER),
    Mutation("the ticker is not asked", "scheduler/frontier.py",
             "and self._take_tick(host, now)", "", DISPATCHER),
    Mutation("a redirect goes to the back of its queue", "scheduler/frontier.py",
             "host.jobs.appendleft(job)", "host.jobs.append(job)", DISPATCHER),
    Mutation("Retry-After is ignored", "scheduler/frontier.py",
             "if outcome.pause:", "if False:", DISPATCHER),
    Mutation("the default rate is one a second", "model/settings.py",
             "option(5.0,", "option(1.0,", f"{POLITENESS} -k five_a_second"),
    Mutation("the ticker saves up ticks", "scheduler/ticker.py",
             "max(due, now - slack(spacing))", "due", f"{POLITENESS} -k ticker"),
    Mutation("robots.txt is not obeyed", "crawler/request/robots.py",
             "and rules.allows(url)", "", f"{POLITENESS} -k robots_rules"),
    Mutation("a killed run is never resumed", "persist/folder.py",
             'if old.state == "unfinished" and', "if False and", f"{CRASHES} -k kill_9"),
    Mutation("a commit loses the page's links", STORE,
             "for job in outcome.jobs]", "for job in []]", STORES),
    Mutation("a commit is not one transaction", STORE,
             "            counts += self._add_jobs(",
             "        with self._db.transaction():\n            counts += self._add_jobs(", STORES),
    Mutation("a node commits a job that it has lost", STORE,
             "self._still_leased(outcomes))", "list(outcomes))", STORES),
    Mutation("parsers take no lock", "crawler/parsing/results.py",
             "self.lock.call(name, call)", "call()", f"{ENGINE} -k one_at_a_time"),
    Mutation("threads are never pinned", "engine/runtime/one_core.py",
             "self._pinning.pin()", "self._pinning = None",
             "tests/integration/test_pinning.py -k busy_crawl"),
    Mutation("the watchdog gives up on nothing", "engine/runtime/watchdog.py",
             "if outcome and", "if False and", f"{ENGINE} -k never_returns --timeout 40"),
]
# fmt: on


def run_tests(root, arguments):
    command = [sys.executable, "-m", "pytest", "-qx", "--tb=no", *arguments.split()]
    return subprocess.run(command, cwd=root, capture_output=True).returncode


def main():
    missed = 0
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "skitter")
        shutil.copytree(ROOT, root, ignore=shutil.ignore_patterns(".*", "__pycache__", "crawls"))
        for arguments in dict.fromkeys(each.tests for each in MUTATIONS):
            if run_tests(root, arguments) != 0:
                sys.exit(f"These fail with nothing broken: {arguments}")
        for each in MUTATIONS:
            source = (root / each.file).read_text()
            (root / each.file).write_text(source.replace(each.old, each.new))
            is_caught = run_tests(root, each.tests) == pytest.ExitCode.TESTS_FAILED
            (root / each.file).write_text(source)
            for cache in root.rglob("__pycache__"):
                shutil.rmtree(cache)
            print(f"{'caught' if is_caught else 'MISSED'}  {each.fault}", flush=True)
            missed += not is_caught
    sys.exit(f"{missed} of {len(MUTATIONS)} were missed" if missed else 0)


if __name__ == "__main__":
    main()
