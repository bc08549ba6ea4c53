"""Processes, coroutines and greenlets."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import skitter
from skitter import ParseResult, Site
from tests.contract.test_transports import authority, tls_for  # noqa: F401
from tests.helpers import (
    cli,
    exported,
    need_module,
    parse,
    paths,
    read_jsonl,
    tree_paths,
    wait_until,
    write,
    write_site,
)
from tests.web import Web, html

COMMAND = ("shop.py", "-o", "out.jsonl", "--processes", 2)
# It dawdles until both have come, so that one child cannot finish before the other has started.
NOTE_PID = (
    'open(f"{os.getpid()}.pid", "w").close(); '
    'time.sleep(0.3 * (sum(".pid" in name for name in os.listdir()) < 2))'
)


@pytest.fixture(params=["threads", "simple", "asyncio", "gevent"])
def engine(request):
    if module := {"asyncio": "aiohttp", "gevent": "gevent"}.get(request.param):
        need_module(module, request.param)
    return request.param


def pids():
    return [int(path.stem) for path in Path().glob("*.pid")]


def is_alive(pid):
    state = subprocess.run(
        ["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True
    ).stdout
    return bool(state) and "Z" not in state


def test_processes_share_the_work_and_the_limit_on_every_engine(web, queue, engine):
    write_site(web.tree(200, delay=0.003), before=NOTE_PID)
    cli(*COMMAND, "--queue", queue, "--engine", engine, "--per-host", 2)
    assert exported() == sorted(web.paths) == tree_paths(200)
    assert (len(pids()), max(hit.in_flight for hit in web.log) <= 2) == (2, True)


def test_a_child_that_dies_is_replaced(web, queue, start):
    write_site(web.tree(600, delay=0.01), before=NOTE_PID)
    with web.holding("/p/599"):
        process = start(*COMMAND, "--queue", queue)
        for victim in wait_until(lambda: len(pids()) == 2 and pids()):
            os.kill(victim, signal.SIGKILL)
    assert process.wait() == 0
    assert exported() == tree_paths(600)


def test_children_never_outlive_a_killed_parent(web, start):
    write_site(web.tree(300, delay=0.02), before=NOTE_PID)
    with web.holding("/p/50"):
        process = start(*COMMAND)
        wait_until(lambda: len(pids()) == 2)
        process.kill()
        wait_until(lambda: not any(map(is_alive, pids())), seconds=20)  # less than a page's timeout
        assert len(web.paths) < 300
    cli(*COMMAND)
    assert exported() == tree_paths(300)


def test_a_page_that_kills_its_process_fails_alone(web, queue):
    write_site(web.tree(60, width=60, delay=0.02), before='page.url.endswith("/7") and os._exit(9)')
    assert "its process died or hung 4 times" in cli(*COMMAND, "--queue", queue, status=3).stdout
    assert exported() == [path for path in tree_paths(60) if path != "/p/7"]


def test_a_page_that_hangs_its_process_fails_alone(web):
    write_site(web.tree(8), before='page.url.endswith("/3") and re.match("(a+)+$", "a" * 99 + "!")')
    write(
        "run.py",
        """
        import engine.pools.processes, main
        if __name__ == "__main__":
            engine.pools.processes.LEASE = 2.0
            main.cli()
        """,
    )
    done = subprocess.run(
        [sys.executable, "run.py", *map(str, COMMAND), "--retries", "0"],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "died or hung" in done.stdout) == (3, True), done.stderr
    assert exported() == [path for path in tree_paths(8) if path != "/p/3"]


def test_processes_from_a_script(web):
    script = Path(write_site(web.tree(40))).read_text() + "import skitter\n"
    call = "print(skitter.crawl(site, lambda item: print(item['path']), processes=2).status)"
    write("shop.py", f"{script}if __name__ == '__main__':\n    {call}")
    lines = subprocess.run(
        [sys.executable, "shop.py"], capture_output=True, text=True
    ).stdout.split()
    assert (sorted(lines[:-1]), lines[-1]) == (tree_paths(40), "0")
    write("shop.py", script + call)
    assert (
        "if __name__ =="
        in subprocess.run([sys.executable, "shop.py"], capture_output=True, text=True).stderr
    )


@pytest.mark.parametrize("engine", ["asyncio", "gevent"], indirect=True)
def test_waits_overlap_without_a_thread_for_each(web, engine):
    url, everyone = web.tree(201, width=200), threading.Barrier(200)
    page = web.otherwise
    web.otherwise = lambda hit: (
        page if hit.path in ("/p/0", "/robots.txt") else (everyone.wait(60), page)[1]
    )
    write_site(
        url,
        before='page = Page(page.url, f"<title>{threading.active_count()}</title>{page.text}")',
    )
    cli(
        "shop.py",
        "-o",
        "out.jsonl",
        "--engine",
        engine,
        "--workers",
        200,
        "--per-host",
        200,
        "--timeout",
        90,
    )
    assert exported() == tree_paths(201)
    assert max(int(item["title"]) for item in read_jsonl()) < 12


@pytest.mark.parametrize("engine", ["asyncio", "gevent"], indirect=True)
def test_a_parser_that_spins_does_not_stop_the_loop_for_good(web, engine):
    write_site(web.tree(3), before='while page.url.endswith("/2"): pass')
    assert (
        "hung"
        in cli(
            "shop.py", "--engine", engine, "--timeout", 3, "--retries", 0, "--per-host", 1, status=3
        ).stdout
    )


def test_greenlets_speak_https(authority):  # noqa: F811
    need_module("gevent", "gevent")
    with Web(tls=tls_for(authority, "127.0.0.1")) as web:
        cli(
            write_site(web.tree(10)), "--engine", "gevent", "--ca-file", "ca.pem", "-o", "out.jsonl"
        )
    assert exported() == tree_paths(10)


LOOPS = set()


async def parse_on_loop(page):
    LOOPS.add(asyncio.get_running_loop())
    return ParseResult(page.follow("a", parse_on_loop), parse(page).items)


@pytest.mark.parametrize("engine", ["threads", "asyncio"], indirect=True)
def test_crawl_async_runs_on_the_callers_loop_and_can_be_cancelled(web, engine):
    site, heard = Site(web.tree(100, delay=0.01), parse_on_loop, rate=0, engine=engine), []

    async def on_item(item):
        LOOPS.add(asyncio.get_running_loop())
        heard.append(item["path"])

    async def main():
        first = asyncio.create_task(skitter.crawl_async(site, on_item, rate=20))
        while len(heard) < 5:
            await asyncio.sleep(0.01)
        first.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await first
        assert (first.cancelled(), len(heard) < 100) == (True, True)
        report = await skitter.crawl_async(site, on_item)
        assert ({asyncio.get_running_loop()}, len(asyncio.all_tasks())) == (LOOPS, 1)
        return report

    LOOPS.clear()
    assert paths(asyncio.run(main())) == sorted(heard) == sorted(web.paths) == tree_paths(100)


def test_saving_never_blocks_the_loop(web, monkeypatch):
    need_module("aiohttp", "asyncio")
    from persist.stores.sqlite.database import Database

    threads, transaction = set(), Database.transaction
    monkeypatch.setattr(
        Database,
        "transaction",
        lambda self: threads.add(threading.current_thread()) or transaction(self),
    )
    web["/"] = html()
    assert paths(
        asyncio.run(skitter.crawl_async(Site(web.url, parse, rate=0), engine="asyncio"))
    ) == ["/"]
    assert threads
    assert threading.main_thread() not in threads


def test_an_async_parser_runs_on_every_engine(web, engine):
    site = Path(write_site(web.tree(10), before="await asyncio.sleep(0.01)"))
    site.write_text("import asyncio" + site.read_text().replace("def parse", "async def parse"))
    cli(site, "--engine", engine, "-o", "out.jsonl")
    assert exported() == tree_paths(10)
