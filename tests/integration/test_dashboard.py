"""The dashboard, over HTTP and in Chromium, against live jobs."""

import re
import time
from pathlib import Path

import pytest
import requests

from skitter import TaskQueue, task
from tests.helpers import cli, exported, need_module, tree_paths, wait_until, write, write_site
from tests.integration.test_outputs import export
from tests.integration.test_reruns import Shop
from tests.web import Answer, html


@pytest.fixture
def dashboard(start):
    need_module("flask", "dashboard")

    def open_dashboard(*options):
        line = start("dashboard", "--port", 0, *options).stdout.readline()
        return re.search(r"http://\S+?/", line)[0]

    return open_dashboard


@pytest.fixture
def page(chromium):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        page, problems = browser.new_page(), []
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        yield page
        browser.close()
    assert problems == []


def follow(page, link, exact=False):
    """A click returns when the next page starts to arrive, before its body or its styles have."""
    page.get_by_role("link", name=link, exact=exact).click()
    page.wait_for_load_state()


def see(page, text):
    page.get_by_text(text).first.wait_for()


def tile(page, label):
    return int(page.locator(".tile", has_text=label).locator("b").inner_text().replace(",", ""))


def test_watching_pausing_and_searching_a_live_demo(dashboard, page, start):
    page.goto(dashboard())
    see(page, "No jobs here yet")
    crawl = start("demo", "--people", 300, "--rate", 25, "--job", "people")
    follow(page, "people")
    for text in ("rate limit", "parse_profile"):
        see(page, text)
    page.wait_for_selector("polyline.jobs", state="attached")
    page.get_by_role("button", name="Pause").click()
    page.get_by_role("button", name="Resume").wait_for()
    time.sleep(3)
    done = tile(page, "Pages done")
    time.sleep(2)
    assert 0 < tile(page, "Pages done") == done < 321
    page.get_by_role("button", name="Resume").click()
    see(page, "finished")
    assert crawl.wait() == 0

    follow(page, "Items")
    follow(page, "Next")
    see(page, "Page 2")
    page.get_by_role("searchbox").fill("city:北京 age:<30")
    page.keyboard.press("Enter")
    ages = sorted(age for n in range(4, 300, 10) if (age := 18 + n * 7 % 53) < 30)
    see(page, f"{len(ages)} items")
    follow(page, "age", exact=True)
    see(page, "age ↑")
    assert page.locator("td:nth-child(5)").all_inner_texts() == list(map(str, ages))
    for name, header_lines in (("CSV", 1), ("JSON Lines", 0)):
        with page.expect_download() as download:
            page.get_by_role("link", name=name).click()
        assert (
            len(Path(download.value.path()).read_bytes().splitlines()) == len(ages) + header_lines
        )
    page.get_by_role("searchbox").fill("citty:x")
    page.keyboard.press("Enter")
    see(page, "Did you mean city?")


def test_every_view_fits_a_phone_however_long_its_words(dashboard, page, web):
    word = "w" * 90
    site = f"""
        from skitter import ParseResult, Site

        def {word}(page):
            return ParseResult(page.follow("a", {word}), [page.extract({word}="title::text")])

        site = Site({web.url!r}, {word}, retries=0)
        """
    write(f"{word}.py", site)
    web["/"] = html(title="before")
    cli(f"{word}.py")
    web["/"], web[f"/{word}"] = html(word, title=word), Answer(status=500)
    cli(f"{word}.py", status=3)
    dies = task(word, retries=0)(lambda key: {}[key])
    dies.pub(word)
    dies.start(until_empty=True)

    def check(text):
        see(page, text)
        assert page.evaluate("document.documentElement.scrollWidth") == 320, text

    page.set_viewport_size({"width": 320, "height": 700})
    page.goto(url := dashboard())
    check("Task queues")
    follow(page, f"crawls/{word[:60]}")
    for view, text in (
        ("Progress", "1 page"),
        ("Items", "1 item"),
        ("Failures", "HTTP 500"),
        ("Changes", "before"),
    ):
        follow(page, view)
        check(text)
    page.goto(f"{page.url.rpartition('/')[0]}/items?q={word}x:1")
    check("Did you mean")
    page.goto(url)
    follow(page, f"{word} no workers")
    check("KeyError")


def test_scraped_text_stays_text(dashboard, page, web):
    attack = '<img src=x onerror=alert(1)><script>alert(2)</script>"'
    export(web, "out.jsonl", [{"old": 1}], job="job")
    export(web, "out.jsonl", [{attack: attack, "link": "javascript:alert(3)"}], job="job")
    page.goto(dashboard())
    follow(page, "job")
    for view in ("Progress", "Items", "Changes"):
        follow(page, view)
        see(page, "onerror=alert(1)")
        assert page.locator("main img, main script, a[href^=javascript]").count() == 0


def test_failures_alarms_and_retry(dashboard, page, web):
    shop = Shop(web)
    cli("shop.py")
    shop.tag, shop.broken, shop.prices[5] = "i", {"/3": 500, "/4": 500}, "</i><h1>x</h1>"
    Path("shop.py").write_text(
        Path("shop.py")
        .read_text()
        .replace("    import helper", "    import helper\n    assert '>x<' not in page.text")
    )
    cli("shop.py", status=3)
    page.goto(dashboard())
    follow(page, "shop")
    see(page, "left 'price' empty")
    see(page, "0 added, 17 changed, 0 removed")
    follow(page, "Failures")
    groups = page.locator("details").all_text_contents()
    assert all(text in groups[0] for text in ("HTTP 500", "/3", "/4", f"linked from {web.url}"))
    assert "Traceback" in groups[1]
    page.get_by_role("button", name="Retry 3 failed").click()
    see(page, "Run the crawl's command")
    assert "3 waiting" in cli("status").stdout


def test_task_queues_and_crawls_on_redis(dashboard, page, redis, web):
    job = task("prices", backend=redis, retries=0)(lambda n: 1 / n)
    job.pub_list([0, 1, 2])
    job.start(until_empty=True)
    export(web, "out.jsonl", [{"name": "oak"}], job="shared", queue=redis)
    url = dashboard("--queue", redis)
    page.goto(url)
    follow(page, "prices")
    see(page, "ZeroDivisionError")
    page.get_by_role("button", name="Retry 1 dead").click()
    see(page, "They run when a worker starts")
    assert (tile(page, "Waiting"), job.counts().waiting) == (1, 1)
    page.goto(url)
    follow(page, "shared")
    follow(page, "Items")
    see(page, "oak")


def test_task_queues_in_another_folder(dashboard, page):
    TaskQueue("prices", backend="sqlite:///far").pub_list(range(7))
    page.goto(dashboard("--queue", "sqlite:///far"))
    follow(page, "prices")
    assert tile(page, "Waiting") == 7


def test_the_host_and_every_action_are_checked(dashboard, web):
    web["/"], web["/bad"] = html("/bad"), Answer(status=500)
    cli(write_site(web.url), "--retries", 0, status=3)
    url = dashboard()
    job = url + re.search(r"job/\w+", requests.get(url).text)[0]
    secret = {"secret": re.search(r'name="secret" value="(.*?)"', requests.get(job).text)[1]}
    refused = [
        requests.get(url, headers={"Host": "attacker.test"}),
        requests.get(f"{job}/retry"),
        requests.post(f"{job}/retry"),
        requests.post(f"{job}/retry", secret, headers={"Sec-Fetch-Site": "cross-site"}),
        requests.get(f"{url}job/..%2F..%2Fcrawls"),
        requests.get(f"{job}/items.csv?q=nope:1"),
    ]
    assert [response.status_code for response in refused] == [400, 405, 403, 403, 404, 400]
    assert "1 failed" in cli("status").stdout
    assert requests.post(f"{job}/retry", secret).ok
    assert "1 waiting" in cli("status").stdout


def test_a_token(dashboard):
    assert "Give a --token" in cli("dashboard", "--host", "0.0.0.0", status=2).stderr
    url = dashboard("--token", "s3cret")
    with requests.Session() as visitor:
        tries = [visitor.get(url + ending) for ending in ("", "?token=guess", "?token=s3cret", "")]
    assert [response.status_code for response in tries] == [401, 401, 200, 200]
    assert "s3cret" not in tries[2].url


def test_beside_a_crawl(web, start, tmp_path_factory):
    need_module("flask", "dashboard")
    write_site(web.tree(30))
    seen = []
    web["/p/9"] = lambda hit: wait_until(lambda: seen) and web.otherwise
    crawl = start(
        "shop.py", "--dashboard", "-o", "out.jsonl", "--job", tmp_path_factory.mktemp("far")
    )
    url = re.search(r"http://\S+/", crawl.stdout.readline())[0]
    seen.append(wait_until(lambda: "running" in requests.get(url).text))
    assert (crawl.wait(), exported()) == (0, tree_paths(30))


def test_time_left_is_given_only_while_the_queue_shrinks():
    need_module("markdown_it", "dashboard")
    from dashboard.display import time_left
    from dashboard.snapshot import Snapshot
    from model.job import Counts
    from persist.analysis.pace import Pace

    def estimate(waiting, *samples):
        pace = [Pace(time.time(), jobs, jobs, draining) for jobs, draining in samples]
        return time_left(Snapshot("running", Counts(waiting), pace=pace))

    assert [estimate(3000, (10, draining)) for draining in (10, 1, -5)] == ["5 min", "", ""]
    page_in_ten_seconds = [(1, 1), *[(0, 0)] * 9]
    assert estimate(60, *page_in_ten_seconds * 12) == "10 min"
