"""A new output format, added by the two steps in the manual."""

import re
import sys
import textwrap
from pathlib import Path

import pytest

import persist.outputs
from persist.outputs import registry
from skitter import ParseResult, SkitterError
from tests.helpers import ROOT, crawl, write


@pytest.fixture(autouse=True)
def tsv(monkeypatch):
    manual = (ROOT / "docs/outputs.md").read_text(encoding="utf-8")
    section = manual.partition("## Adding a format")[2]
    function, row = map(textwrap.dedent, re.findall(r"```python\n(.*?) *```", section, re.S))
    folder = Path(write("added/tsv_file.py", function)).parent.resolve()
    monkeypatch.setattr(persist.outputs, "__path__", [*persist.outputs.__path__, str(folder)])
    monkeypatch.setattr(registry, "FORMATS", [*registry.FORMATS, eval(row, vars(registry))])
    yield
    sys.modules.pop("persist.outputs.tsv_file", None)


def give(page):
    return ParseResult(items=page.json())


def export(web, items):
    web["/"] = items
    return crawl(web.url, give, output="out.tsv")


def test_the_format_is_listed():
    assert ".sqlite or .tsv file" in registry.describe_formats()
    with pytest.raises(SkitterError, match=r"end it with one of .* \.tsv"):
        registry.check_output("out.txt")


def test_only_a_good_run_replaces_the_file(web):
    assert export(web, '[{"name": "Bo", "age": 7}]').status == 0
    assert export(web, "[]").status == 3
    assert Path("out.tsv").read_text() == "Bo\t7\n"
    assert Path("out.suspect.tsv").read_text() == ""
    assert export(web, '[{"name": "Al", "age": 8}]').status == 0
    assert Path("out.tsv").read_text() == "Al\t8\n"
    assert not Path("out.suspect.tsv").exists()


def test_a_writer_that_fails_halfway_leaves_the_old_file(web, monkeypatch):
    def fill_the_disk(*values, sep, file):
        file.write("half")
        raise OSError(28, "No space left on device")

    export(web, '[{"name": "Bo", "age": 7}]')
    monkeypatch.setattr("persist.outputs.tsv_file.print", fill_the_disk, raising=False)
    with pytest.raises(SkitterError, match=r"cannot write out\.tsv: No space left"):
        export(web, '[{"name": "Al", "age": 8}]')
    assert Path("out.tsv").read_text() == "Bo\t7\n"
    assert list(Path().glob(".*.partial")) == []
