"""Several nodes on one Redis, as real processes that are killed and frozen."""

import contextlib
import random
import signal
import socket
import socketserver
import subprocess
import threading
import time
from pathlib import Path

import pytest
import trustme

from skitter import SkitterError
from tests.helpers import cli, crawl, exported, paths, tree_paths, wait_until, write, write_site
from tests.integration.test_politeness import assert_no_faster_than
from tests.servers import Redis
from tests.web import Answer, free_port, html


def nodes(start, url, count, *options, site="shop.py"):
    return [
        start(
            site,
            "--queue",
            url,
            "--job",
            "job",
            "-o",
            f"{n}.jsonl",
            "--user-agent",
            f"node{n}",
            *options,
        )
        for n in range(count)
    ]


def finish(*processes):
    for process in processes:
        output = process.communicate(timeout=120)[0]
        assert process.returncode == 0, output


def hold_until_joined(web, count):
    """Keep the first page back, so that no node finishes before another has started."""
    from persist.folder import CrawlFolder

    def first(hit):
        web.pages.pop(hit.path, None)
        with contextlib.closing(CrawlFolder("job", web.queue).open(1)) as store:
            wait_until(lambda: len(store.nodes()) >= count)
        return web.otherwise

    return first


def test_nodes_share_the_work_the_rate_and_the_in_flight_limit(web, redis, start):
    write_site(web.tree(120, delay=0.05))
    web.queue, web["/p/0"] = redis, hold_until_joined(web, 3)
    started = time.monotonic()
    finish(*nodes(start, redis, 3, "--rate", 40, "--per-host", 3))
    assert sorted(web.paths) == exported("0.jsonl") == exported("2.jsonl") == tree_paths(120)
    assert len({hit.headers["User-Agent"] for hit in web.hits()}) > 1
    assert max(hit.in_flight for hit in web.log) <= 3
    assert_no_faster_than(web.log, 40, started)
    assert_no_faster_than(web.log[20:], 40, web.log[20].time - 0.3)
    finish(*nodes(start, redis, 1))
    assert len(web.paths) == 240  # a later run starts clean by itself


def test_depth_and_page_limits_hold_across_nodes(web, redis, start):
    write_site(web.tree(500, delay=0.01))
    web.queue, web["/p/0"] = redis, hold_until_joined(web, 2)
    finish(*nodes(start, redis, 2, "--depth", 3, "--max-pages", 100))
    assert len(web.paths) == len(set(web.paths)) == 100
    assert sorted(web.paths[:31]) == tree_paths(31)


@pytest.mark.parametrize("seed", range(2))
def test_killed_and_frozen_nodes_are_taken_over(web, redis, start, seed):
    dice = random.Random(seed)
    write_site(web.tree(600, delay=0.02))
    web.queue, web["/p/0"] = redis, hold_until_joined(web, 3)
    killed, frozen, survivor = nodes(start, redis, 3, "--per-host", 9)
    for process, number in ((killed, signal.SIGKILL), (frozen, signal.SIGSTOP)):
        goal = len(web.log) + dice.randrange(30, 150)
        wait_until(lambda: len(web.log) > goal)  # noqa: B023
        process.send_signal(number)
    finish(survivor)
    frozen.send_signal(signal.SIGCONT)
    finish(frozen)
    assert exported("2.jsonl") == exported("1.jsonl") == tree_paths(600)
    assert "600 items, 600 pages done" in cli("status", "job").stdout


def test_a_slow_page_on_a_live_node_is_left_alone(web, redis, start):
    write_site(web.url)
    web["/"] = lambda hit: time.sleep(13) or html()
    finish(*nodes(start, redis, 2))
    assert web.paths == ["/"]


def test_a_restart_is_waited_out_and_a_lost_crawl_is_not_called_finished(web, tmp_path, start):
    write_site(web.tree(500, delay=0.01))
    with Redis(tmp_path, "--appendonly", "yes", "--appendfsync", "always") as server:
        [node] = nodes(start, server.url, 1)
        wait_until(lambda: len(web.log) > 100)
        server.stop()
        time.sleep(1)
        server.start()
        finish(node)
        assert exported("0.jsonl") == tree_paths(500)
        with web.holding("/p/499"):
            [node] = nodes(start, server.url, 1)
            wait_until(lambda: len(web.log) > 600)
            server.client().flushall()
        assert "no longer has this crawl" in node.communicate()[0]
        assert exported("0.jsonl") == tree_paths(500)


@pytest.mark.parametrize("options", [(), ("--processes", 2), ("--engine", "asyncio")], ids=str)
@pytest.mark.parametrize("has_snapshot", [True, False])
def test_a_redis_that_rolls_back_is_noticed_and_the_crawl_ends_whole(
    web, tmp_path, start, has_snapshot, options
):
    write_site(web.tree(300, width=2, delay=0.01))
    with Redis(tmp_path) as server, open("stream.jsonl", "w") as stream:
        with web.holding("/p/140"):
            with web.holding("/p/30"):
                command = ("shop.py", "--queue", server.url, "-o", "out.jsonl", "-o", "-", *options)
                node = start(*command, stdout=stream, stderr=subprocess.PIPE)
                wait_until(lambda: web.hits("/p/30"))
                if has_snapshot:
                    server.client().save()
            wait_until(lambda: web.hits("/p/140") and web.hits("/p/250"))
            server.stop()
            server.start()
        output = node.communicate(timeout=120)[1]
    assert (node.returncode, "What it lost is crawled again" in output) == (0, True), output
    assert exported() == exported("stream.jsonl") == tree_paths(300)


def test_replies_that_are_lost_on_the_way_cost_nothing(web, redis_server, redis):
    dice = random.Random(1)

    class Lossy(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", redis_server.port)) as server:
                threading.Thread(
                    target=self.relay, args=[self.request, server, 0], daemon=True
                ).start()
                self.relay(server, self.request, 0.05)
                server.shutdown(socket.SHUT_RDWR)

        def relay(self, source, sink, loss):
            with contextlib.suppress(OSError):
                while (data := source.recv(65536)) and (
                    len(web.log) < 3 or len(web.log) > 250 or dice.random() >= loss
                ):
                    sink.sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Lossy) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, args=[0.01], daemon=True).start()
        report = crawl(
            web.tree(300, delay=0.01), queue=f"redis://127.0.0.1:{relay.server_address[1]}"
        )
        assert paths(report) == sorted(web.paths) == tree_paths(300)
        relay.shutdown()
    assert redis_server.client().info()["total_connections_received"] > 10


def test_a_full_redis_stops_the_crawl_and_it_resumes(web, tmp_path):
    write_site(
        web.tree(400),
        before='page = Page(page.url, page.text.replace("<title>", "<title>" + "x"*20000))',
    )
    with Redis(tmp_path, "--maxmemory", "5mb") as server:
        command = ("shop.py", "--queue", server.url, "-o", "out.jsonl")
        assert "is full. Nothing is lost" in cli(*command, status=1).text
        server.client().config_set("maxmemory", 0)
        assert "Resuming" in cli(*command).text
        assert exported() == tree_paths(400)
        server.client().config_set("maxmemory-policy", "allkeys-lru")
        assert "noeviction" in cli(*command, status=1).text


def test_tls_and_a_password_that_is_never_shown(web, tmp_path):
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path("ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("server.pem")
    tls = ["--tls-port", port, "--tls-cert-file", "server.pem", "--tls-key-file", "server.pem"]
    write_site(web.tree(5))
    with Redis(tmp_path, *tls, "--tls-auth-clients", "no", "--requirepass", "hunter2"):
        url = f"rediss://:hunter2@127.0.0.1:{port}?ssl_ca_certs=ca.pem"
        shown = cli("shop.py", "--queue", url).text + cli("status", "--queue", url).text
        shown += (
            cli("status", "shop", status=2).text
            + next(Path("crawls").glob("*/job.json")).read_text()
        )
        shown += cli("shop.py", "--queue", url.replace("2@", "22@"), status=1).text
        shown += cli("shop.py", "--queue", url.partition("?")[0], status=1).text
    assert all(
        part in shown for part in ("5 items", "refused the user or the password", "certificate")
    )
    assert "hunter2" not in shown


def test_a_redis_that_is_not_there(web):
    pytest.importorskip("redis")
    with pytest.raises(SkitterError, match="cannot reach redis://"):
        crawl(web.url, queue=f"redis://127.0.0.1:{free_port()}")


def test_one_job_may_have_several_starts_and_other_jobs_stay_apart(web, other, redis, start):
    write_site(web.tree(20))
    web.queue, web["/p/0"] = redis, hold_until_joined(web, 2)
    other["/elsewhere"] = html()
    command = ("shop.py", "--queue", redis, "--job", "job", "-o", "out.jsonl")
    first = start(*command)
    wait_until(web.hits)
    second = start(*command, "--start", f"{other.origin}/elsewhere")
    finish(first, second)
    assert exported() == ["/elsewhere", *tree_paths(20)]
    cli("shop.py", "--queue", redis, "--job", "another", "-o", "out.jsonl")
    assert exported() == tree_paths(20)


def test_a_cookie_set_on_one_node_is_sent_by_the_others(web, redis, start):
    write_site(web.tree(100, delay=0.02))
    page, web.queue = web.otherwise, redis
    hold = hold_until_joined(web, 2)
    web["/p/0"] = lambda hit: hold(hit) and Answer(page(hit), headers={"Set-Cookie": "a=1; Path=/"})

    def both_have_asked():
        return len({hit.headers["User-Agent"] for hit in web.hits()[1:]}) == 2

    web.otherwise = lambda hit: (hit.path == "/robots.txt" or wait_until(both_have_asked)) and page
    finish(*nodes(start, redis, 2, "--workers", 2))
    assert {(hit.headers["User-Agent"], hit.headers["Cookie"]) for hit in web.hits()[1:]} == {
        ("node0", "a=1"),
        ("node1", "a=1"),
    }


def write_newer_site():
    """A copy of old.py that sends every page but the first to a parser of its own."""
    follow = """page.follow("a:not([href='/p/0'])", newer)"""
    renamed = Path("old.py").read_text().replace('page.follow("a", parse)', follow)
    write("new.py", renamed + "\ndef newer(page):\n    return parse(page)\n")


def test_a_node_without_a_parser_leaves_that_work_to_others(web, redis, start):
    url = web.tree(30)
    write_site(url, "old.py")
    write_newer_site()
    [node] = nodes(start, redis, 1, "--rate", 5, site="new.py")
    wait_until(lambda: len(web.log) > 3)
    node.terminate()
    node.wait()
    output = cli("old.py", "--queue", redis, "--job", "job", status=1).text
    assert "This node has no parser newer" in output
    finish(*nodes(start, redis, 1, site="new.py"))
    assert exported("0.jsonl") == tree_paths(30)


def test_a_node_that_lacks_a_parser_does_not_starve_one_that_has_it(web, redis, start):
    write_site(web.tree(40), "old.py")
    write_newer_site()
    [new] = nodes(start, redis, 1, "--rate", 10, site="new.py")
    wait_until(lambda: len(web.log) > 2)
    old = start("old.py", "--queue", redis, "--job", "job", "--rate", 10, "--processes", 2)
    finish(new, old)
    assert exported("0.jsonl") == tree_paths(40)


def test_a_node_whose_workers_are_busy_leaves_the_host_to_others(web, redis, start):
    write_site(web.tree(12, width=12))
    web["/p/1"] = lambda hit: wait_until(lambda: len(web.paths) == 12) and html()
    [busy] = nodes(start, redis, 1, "--workers", 1)
    wait_until(lambda: "/p/1" in web.paths)
    finish(*nodes(start, redis, 1), busy)
    assert sorted(web.paths) == tree_paths(12)


def test_a_job_that_is_not_on_that_redis_is_an_error(redis):
    for command in ("status", "failures", "retry"):
        assert "no job or queue typo" in cli(command, "typo", "--queue", redis, status=2).text
