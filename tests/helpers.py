"""Parsers and shortcuts that many tests use."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

import skitter
from skitter import ParseResult, Site

ROOT = Path(__file__).resolve().parent.parent
MAIN = [sys.executable, str(ROOT / "main.py")]


def parse(page):
    item = {"path": "/" + page.url.split("/", 3)[3], **page.extract(title="title::text")}
    return ParseResult(page.follow("a", parse), [item])


def crawl(start, parser=parse, /, **settings):
    return skitter.crawl(Site(start, parser), **{"rate": 0, **settings})


def paths(report):
    return sorted(item["path"] for item in report.items())


def reasons(report):
    """The last part of each URL that failed or was skipped, and why."""
    return {"/" + each.url.split("/", 3)[-1]: each.reason for each in report.setbacks()}


def tree_paths(size):
    return sorted(f"/p/{n}" for n in range(size))


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(textwrap.dedent(text), encoding="utf-8")
    return name


def write_site(url, name="shop.py", before=""):
    """A site file for `Web.tree`. `before` is a line that the parser runs first."""
    return write(
        name,
        f"""
        import os, re, threading, time
        from skitter import Page, ParseResult, Site

        def parse(page):
            {before}
            item = {{"path": "/" + page.url.split("/", 3)[3], **page.extract(title="title::text")}}
            return ParseResult(page.follow("a", parse), [item])

        site = Site({url!r}, parse, rate=0)
        """,
    )


def cli(*args, status=0, **options):
    done = subprocess.run(
        [*MAIN, *map(str, args)], capture_output=True, text=True, timeout=400, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    done.text = done.stdout + done.stderr
    assert "Traceback" not in done.stderr or status, done.stderr
    return done


def read_jsonl(path="out.jsonl"):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def exported(path="out.jsonl"):
    return sorted(item["path"] for item in read_jsonl(path))


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)
    return value


def missing(what):
    """A developer may lack a server. CI may not."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need_program(name, package, *folders):
    search = os.pathsep.join([os.environ["PATH"], "/usr/sbin", *map(str, folders)])
    return shutil.which(name, path=search) or missing(f"{name}: apt-get install {package}")


def need_module(name, extra):
    if importlib.util.find_spec(name) is None:
        missing(f'{name}: pip install ".[{extra}]"')


def write_tasks(name, backend, body="pass", options="", is_async=False):
    """jobs.py, whose task notes in ran.log when each call starts and ends."""
    return write(
        "jobs.py",
        f"""
        import asyncio, os, threading, time
        from skitter import task

        def note(what, n):
            with open("ran.log", "a") as log:
                facts = what, n, os.getpid(), time.monotonic(), threading.active_count()
                log.write(" ".join(map(str, facts)) + "\\n")

        @task({name!r}, backend={backend!r}, {options})
        {"async " * is_async}def job(n):
            note("start", n)
            {body}
            note("end", n)
        """,
    )


def ran(what, column=1):
    lines = Path("ran.log").read_text().split("\n")[:-1] if Path("ran.log").exists() else []
    return [json.loads(line.split()[column]) for line in lines if line.startswith(what)]
