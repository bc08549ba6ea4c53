"""Real processes, killed at seeded moments. The same command must lose and repeat nothing."""

import random
import resource
import signal
import time
from pathlib import Path

import pytest

from tests.helpers import cli, exported, tree_paths, wait_until, write, write_site
from tests.web import Answer, html

COMMAND = ("shop.py", "-o", "out.jsonl", "--per-host", 16)


@pytest.mark.parametrize("seed", range(3))
def test_kill_9_at_any_moment(web, start, seed):
    dice = random.Random(seed)
    write_site(web.tree(1500, delay=0.002))
    with web.holding("/p/1499"):  # so that every process takes up the same run
        for _ in range(8):
            process = start(*COMMAND)
            if dice.random() < 0.25:
                time.sleep(dice.uniform(0.1, 0.4))  # while it starts up
            else:
                goal = len(web.log) + dice.randrange(1, 250)
                wait_until(lambda: len(web.log) >= goal or web.hits("/p/1499"))  # noqa: B023
            process.kill()
            process.wait()
    before = len(web.log)
    cli(*COMMAND)
    assert exported() == tree_paths(1500)
    assert before > 100
    # A link is followed only once its page is committed, so a resume never goes back to that page.
    committed = set()
    for number in (int(path[3:]) for path in web.paths):
        assert number not in committed
        if number:
            committed.add((number - 1) // 5)


def test_a_kill_during_the_export_leaves_the_old_one(web, start):
    web["/"] = html()
    write_site(web.url, before='return ParseResult(items=[{"path": n} for n in range(60_000)])')
    Path("out.csv").write_text("old")
    halts_half_way = """
        import time, main
        from persist.outputs import csv_file
        csv_file._cell = lambda value: time.sleep(600) if value == 50_000 else value
        main.cli()"""
    process = start(write("run.py", halts_half_way), "shop.py", "-o", "out.csv", script=True)
    wait_until(lambda: any(path.stat().st_size for path in Path().glob(".out.csv.*")))
    process.kill()
    process.wait()
    assert Path("out.csv").read_text() == "old"
    cli("shop.py", "-o", "out.csv")
    assert len(Path("out.csv").read_text().splitlines()) == 60_001
    assert (web.paths, list(Path().glob(".out.csv.*"))) == (["/"], [])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("options", [(), ("--engine", "simple"), ("--processes", 2)], ids=str)
def test_an_interruption_keeps_what_was_fetched(web, start, number, options):
    write_site(web.tree(200, delay=0.005))
    process = start(*COMMAND, *options, "--rate", 50)
    wait_until(lambda: len(web.log) > 20)
    process.send_signal(number)
    assert "The same command resumes" in process.communicate()[0]
    assert (process.returncode, Path("out.jsonl").exists()) == (130, False)
    assert "Resuming" in cli(*COMMAND).stderr
    assert exported() == sorted(web.paths) == tree_paths(200)


@pytest.mark.parametrize("limit", [100_000, 400_000])
def test_a_full_disk(web, limit):
    write_site(web.tree(800))

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    output = cli(*COMMAND, status=1, preexec_fn=fill_disk).text
    assert "Is the disk full?" in output
    assert "Traceback" not in output
    cli(*COMMAND)
    assert exported() == tree_paths(800)


def test_a_second_process_is_refused(web, start):
    write_site(web.tree(1000))
    start(*COMMAND, "--rate", 5)
    wait_until(lambda: web.log)
    assert "another process is already running it" in cli(*COMMAND, status=1).stderr
    assert "is running" in cli("status").stdout


def test_fresh_abandons_a_run_and_another_target_may_not_take_it(web, start):
    write_site(web.tree(30))
    with web.holding("/p/29"):
        process = start(*COMMAND, "--rate", 10, "--job", "job")
        wait_until(lambda: len(web.log) > 4)
        process.terminate()
        process.wait()
    assert "something else" in cli(web.url, "--job", "job", status=2).stderr
    cli(*COMMAND, "--job", "job", "--fresh")
    assert (exported(), len(web.hits("/p/0"))) == (tree_paths(30), 2)


def test_a_run_that_failed_never_replaces_a_good_export(web):
    write_site(web.tree(5))
    cli(*COMMAND)
    web["/p/0"] = Answer(status=500)
    assert "no start URL could be fetched" in cli(*COMMAND, "--retries", 0, status=1).stderr
    assert exported() == tree_paths(5)
    cli(*COMMAND, "--ca-file", "shop.py", status=2)  # nor does a run that never began
    assert len(cli("export").stdout.splitlines()) == 5


def test_a_killed_run_is_not_called_running_and_an_edit_is_pointed_out(web, start):
    write_site(url := web.tree(30))
    with web.holding("/p/29"):
        process = start(*COMMAND, "--rate", 10)
        wait_until(lambda: len(web.log) > 4)
        process.kill()
        process.wait()
    assert "is unfinished" in cli("status").stdout
    write_site(url, before="edited = True")
    output = cli(*COMMAND, "--key", "pth").text
    assert ("has changed since this run began" in output, "No item has the key pth" in output) == (
        True,
        True,
    )
