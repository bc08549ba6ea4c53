"""Runs the manual.

A python block is saved under the name in its first line, and an sh block is run.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from demo.server import serve
from tests.helpers import MAIN, ROOT, cli, need_module
from tests.proxies import Proxy

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXTRAS = {
    "xlsx": "xlsxwriter",
    "parquet": "pyarrow",
    "asyncio": "aiohttp",
    "gevent": "gevent",
    "--record": "warcio",
    "browser-tls": "curl_cffi",
}


def blocks(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_the_examples_run(page, request):
    with serve(people=60) as url, Proxy() as proxy:
        for language, text in blocks(page):
            text = text.replace("127.0.0.1:8765", url.split("/")[2]).replace(
                "127.0.0.1:3128", proxy.address
            )
            if language == "python":
                Path(re.match(r"# (\S+\.py)\n", text)[1]).write_text(text, encoding="utf-8")
                continue
            for word in (word for word in EXTRAS if word in text):
                need_module(EXTRAS[word], "all")
            if "--render" in text:
                request.getfixturevalue("chromium")
            text = re.sub(r"redis://\S+", lambda _: request.getfixturevalue("redis"), text)
            text = re.sub(
                r"postgresql://\S+", lambda _: request.getfixturevalue("postgres").url, text
            )
            text = re.sub(
                r"python( main.py)? ",
                lambda m: shlex.join(MAIN if m[1] else [sys.executable]) + " ",
                text,
            )
            text = text.replace(" examples/", f" {shlex.quote(str(ROOT))}/examples/")
            done = subprocess.run(
                ["bash", "-eo", "pipefail", "-c", text], capture_output=True, text=True
            )
            assert done.returncode == 0, f"{text}\n{done.stdout}\n{done.stderr}"
            assert ": 0 items" not in done.stdout, text


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_files_exist(page):
    text = page.read_text(encoding="utf-8")
    for target, anchor in re.findall(r"\]\(([\w./]+)#?([\w-]*)\)", text):
        headings = re.findall(
            r"^#+ (.*)", (page.parent / target).read_text("utf-8", "replace"), re.M
        )
        words = [re.sub(r"[^\w -]", "", heading) for heading in headings]  # as GitHub names them
        assert anchor in ["", *(each.lower().replace(" ", "-") for each in words)]
    assert [
        name
        for name in re.findall(r"`((?:\w+/)+\w+\.(?:py|lua))`", text)
        if not (ROOT / name).exists()
    ] == []


def test_every_command_and_option_is_in_the_reference():
    reference = (ROOT / "docs/options.md").read_text(encoding="utf-8")
    names = re.findall(r"^  (?:-\w, )?(--[\w-]+)", cli("crawl", "--help").stdout, re.M)
    names += re.findall(r"^  (\w+)  ", cli().stdout.partition("Commands:")[2], re.M)
    assert len(names) > 50
    assert [name for name in names if f"`{name}" not in reference] == ["--help"]
