"""The course's steps in examples/ each crawl the demo site, and then end."""

import ast
import subprocess
import sys

import pytest

from demo.server import serve
from tests.helpers import ROOT
from tests.web import Answer, html

STEPS = sorted(ROOT.glob("examples/step*.py"))


def run(step, url):
    done = subprocess.run([sys.executable, step, url], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return [ast.literal_eval(line) for line in done.stdout.splitlines()], done.stderr


def test_there_are_three_short_steps():
    assert [len(step.read_text().splitlines()) < 120 for step in STEPS] == [True] * 3


@pytest.mark.parametrize("step", STEPS, ids=lambda step: step.stem)
def test_a_step_finds_each_person_once(step):
    with serve(people=45) as url:
        items, errors = run(step, url)
    assert sorted(item["url"] for item in items) == sorted(f"{url}person/{n}" for n in range(45))
    assert all(item["name"] for item in items)
    assert errors == ""


@pytest.mark.parametrize("step", STEPS, ids=lambda step: step.stem)
def test_a_step_ends_although_a_page_fails_and_links_go_round(step, web):
    web["/"] = html(body='<a class=next href="/"></a><a class=person href="/a"></a>' * 2)
    web["/a"] = Answer(status=500)
    items, errors = run(step, web.url)
    assert (items, web.paths, errors.count("failed")) == ([], ["/", "/a"], 1)
