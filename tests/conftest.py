import contextlib
import os
import subprocess
import sys

import pytest
from requests.adapters import HTTPAdapter

from tests.helpers import MAIN, ROOT, need_module, need_program
from tests.servers import Postgres, Redis
from tests.web import Web

TRANSPORTS = ["curl", "urllib3", "aiohttp", "browser-tls"]


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test runs in an empty folder, with no proxy, and its scripts can import skitter."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name in (
            "SKITTER_BACKEND",
            "PYTHONDONTWRITEBYTECODE",
        ):
            monkeypatch.delenv(name)


@pytest.fixture
def web():
    with Web() as server:
        yield server


@pytest.fixture
def other():
    """A second host."""
    with Web() as server:
        yield server


@pytest.fixture(params=TRANSPORTS)
def transport(request):
    """The settings for each way of fetching."""
    if request.param == "aiohttp":
        need_module("aiohttp", "asyncio")
        return {"engine": "asyncio"}
    if request.param == "adapter":  # only the contract suite asks for this one
        return {"adapter": HTTPAdapter()}
    if request.param == "browser-tls":
        need_module("curl_cffi", "browser-tls")
    return {"transport": request.param}


@pytest.fixture
def start():
    """Start a command of ours, or a script, in the background. It is killed when the test ends."""
    with contextlib.ExitStack() as stack:

        def start(*args, script=False, **options):
            command = [*([sys.executable] if script else MAIN), *map(str, args)]
            output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            process = stack.enter_context(subprocess.Popen(command, **output | options))
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with Redis(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def redis(redis_server):
    redis_server.client().flushall()
    return redis_server.url


@pytest.fixture(params=["sqlite", "redis"])
def queue(request):
    """Each back end that keeps its state."""
    return request.getfixturevalue("redis") if request.param == "redis" else "sqlite"


@pytest.fixture(scope="session")
def postgres_server():
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    postgres_server.query("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return postgres_server


@pytest.fixture(scope="session")
def chromium():
    need_module("playwright", "render")
    return need_program("chromium", "chromium")


@pytest.fixture(scope="session")
def kafka():
    """A real broker if SKITTER_TEST_KAFKA names one, or else librdkafka's mock, over sockets."""
    need_module("confluent_kafka", "kafka")
    from confluent_kafka import Producer

    if broker := os.environ.get("SKITTER_TEST_KAFKA"):
        yield f"kafka://{broker}"
        return
    cluster = Producer({"test.mock.num.brokers": 1, "log_level": 3})
    [broker] = cluster.list_topics(timeout=10).brokers.values()
    yield f"kafka://{broker.host}:{broker.port}?session.timeout.ms=4000&heartbeat.interval.ms=300"
    cluster.close()


@pytest.fixture
def name():
    """A queue's name that no other test uses."""
    return f"q{os.urandom(4).hex()}"
