"""A crawl of many hosts stays within the system's limit on open files."""

import asyncio
import contextlib
import subprocess
import sys

import pytest

from engine.runtime.event_loop import EventLoop
from tests.helpers import cli, need_module, read_jsonl, write, write_site
from tests.web import html

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="counts Linux's descriptors")

HOSTS = 200
PAGE = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: 2\r\n\r\nok"


async def keep_alive(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(EOFError, OSError):
        while await reader.readuntil(b"\r\n\r\n"):
            await asyncio.sleep(0.01)  # so that every worker is needed
            writer.write(PAGE)


@pytest.fixture
def seeds():
    """A file of hosts that never hang up. Each port is a host of its own to the crawler."""

    async def listen():
        return [await asyncio.start_server(keep_alive, "127.0.0.1", 0) for _ in range(HOSTS)]

    async def stop():
        for server in servers:
            server.close()

    with contextlib.closing(EventLoop()) as loop:
        servers = loop.run(listen())
        ports = [server.sockets[0].getsockname()[1] for server in servers]
        yield write("seeds.txt", "".join(f"127.0.0.1:{port}\n" for port in ports))
        loop.run(stop())


def limited(soft, hard):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))}


@pytest.mark.parametrize(
    "options",
    [
        "--engine threads",
        "--engine simple",
        "--engine asyncio",
        "--engine gevent",
        "--transport urllib3",
        "--transport browser-tls",
        "--transport browser-tls --engine gevent",
        "--processes 2",
    ],
)
def test_more_hosts_and_workers_than_the_hard_limit(seeds, options):
    if "asyncio" in options:
        need_module("aiohttp", "asyncio")
    if "gevent" in options:
        need_module("gevent", "gevent")
    if "browser-tls" in options:
        need_module("curl_cffi", "browser-tls")
    command = f"--seeds {seeds} --workers 300 --retries 0 --ignore-robots -o out.jsonl {options}"
    output = cli(*command.split(), **limited(128, 128)).text
    assert len(read_jsonl()) == HOSTS
    assert ("workers instead of 300" in output) == ("simple" not in options)


def test_a_low_soft_limit_is_raised_and_costs_no_workers(seeds):
    command = f"--seeds {seeds} --workers 50 --retries 0 --ignore-robots -o out.jsonl"
    output = cli(*command.split(), **limited(64, 1024)).text
    assert (len(read_jsonl()), "instead of" in output) == (HOSTS, False)


def test_one_host_keeps_its_connections_under_a_low_limit(web, transport):
    [(name, value)] = transport.items()
    cli(write_site(web.tree(100)), f"--{name}", value, "--per-host", 8, **limited(128, 128))
    assert len({hit.port for hit in web.log}) <= 8


def test_the_error_says_when_descriptors_have_run_out(web, other, transport):
    web["/"], other["/"] = html(), html()
    source = f"""
        import asyncio, contextlib, os
        from fetcher.errors import TransientError
        from fetcher.policy.credentials import Credentials
        from fetcher.fetcher import Fetcher
        from model.http import HttpRequest
        from model.settings import Settings

        settings = Settings(**{transport!r})
        fetcher = Fetcher(settings, Credentials.of(settings, bool, {{}}), lambda url: False)

        async def fetch(url):
            call = fetcher.prepare(HttpRequest(url))
            await fetcher.fetch_async(call) if settings.engine == "asyncio" else fetcher.fetch(call)

        async def main():
            await fetch({web.url!r})
            with contextlib.suppress(OSError):
                while True:
                    os.dup(1)
            try:
                await fetch({other.url!r})
            except TransientError as error:
                print(error)
            await fetcher.close_async()

        asyncio.run(main())
        """
    command = [sys.executable, write("leak.py", source)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, **limited(128, 128))
    assert done.stdout.startswith("too many open files: this process may have 128."), done.stderr
