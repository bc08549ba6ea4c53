"""The dashboard, over HTTP and in Chromium, against live jobs."""

import contextlib
import json
import re
import shutil
import signal
import sqlite3
import textwrap
import time
from pathlib import Path

import pytest
import requests

from skitter import TaskQueue, task
from tests.helpers import cli, exported, need_module, tree_paths, wait_until, write, write_site
from tests.integration.test_outputs import export
from tests.integration.test_reruns import Shop
from tests.servers import Redis
from tests.sites import tracker
from tests.web import Answer, html, in_turn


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
        page.expected_statuses = []  # Chromium logs each error page as a problem
        yield page
        browser.close()
    expected = [f"a status of {status}" for status in page.expected_statuses]
    assert [each for each in problems if not any(text in str(each) for text in expected)] == []


def follow(page, link, exact=False):
    """A click returns when the next page starts to arrive, before its body or its styles have."""
    page.get_by_role("link", name=link, exact=exact).click()
    page.wait_for_load_state()


def see(page, text):
    """The notice "Indexing: 0 of 43 items so far" is not yet the table of 43 items."""
    page.get_by_text(text).filter(has_not_text="Indexing:").first.wait_for()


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
    see(page, "finished with an alarm")
    see(page, "out.jsonl was left as it was")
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


def test_a_name_that_a_proxy_passes_on_must_be_allowed(dashboard):
    url = dashboard("--token", "s3cret", "--allow-host", "Crawls.test")
    allowed, unknown = (
        requests.get(f"{url}?token=s3cret", headers={"Host": name}, allow_redirects=False)
        for name in ("crawls.test", "other.test")
    )
    assert (allowed.headers["Location"], unknown.status_code) == ("/", 400)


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


def column(page, number):
    return page.locator(f"tbody td:nth-of-type({number})").all_inner_texts()


def search(page, query):
    page.get_by_role("searchbox").fill(query)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def test_paging_a_sorted_search_shows_each_row_once(dashboard, page, web):
    prices = {n: n * 37 % 13 * 150 for n in range(260)}
    items = [{"n": n, "price": f"${price:,}.00", "odd": n % 2} for n, price in prices.items()]
    export(web, "out.jsonl", items, job="job")
    page.goto(dashboard())
    follow(page, "job")
    follow(page, "Items")
    search(page, "odd:1")
    follow(page, "price", exact=True)
    follow(page, "price ↑")
    shown = []
    for number, link in ((1, "Next"), (2, "Next"), (3, "Previous"), (2, "Previous")):
        see(page, f"Page {number} of 3")
        shown.append(list(map(int, column(page, 1))))
        follow(page, link)
    rows = shown[0] + shown[1] + shown[2]
    assert (sorted(rows), shown[3]) == (list(range(1, 260, 2)), shown[1])
    assert [prices[n] for n in rows] == sorted((prices[n] for n in rows), reverse=True)
    with page.expect_download() as download:
        page.get_by_role("link", name="JSON Lines").click()
    printed = cli("search", "job", "odd:1", "--sort", "-price", "--limit", 0).stdout
    for text in (Path(download.value.path()).read_text(), printed):
        assert [json.loads(line)["n"] for line in text.splitlines()] == rows


def test_an_item_is_shown_whole_with_its_markdown_made_safe(dashboard, page, web):
    markdown = (
        f"## Care\n\n{'Wipe it. ' * 60}Use **linseed** oil. [More]({web.url}more)\n\n"
        "| Size |\n| --: |\n| 40 |\n\n<script>alert(1)</script> <img src=x onerror=alert(2)>\n\n"
        f"[bad](javascript:alert(3)) ![photo]({web.url}photo.png)"
    )
    export(web, "out.jsonl", [{"title": "Oak table", "markdown": markdown}], job="job")
    page.goto(dashboard())
    follow(page, "job")
    follow(page, "Items")
    search(page, "linseed")
    assert page.locator("mark").all_inner_texts() == ["linseed"]
    follow(page, "Open")
    shown = page.locator(".markdown")
    assert shown.locator("h2, strong, td").all_inner_texts() == ["Care", "linseed", "40"]
    assert "<script>alert(1)</script>" in shown.inner_text()
    assert shown.locator("script, img").count() == 0
    links = page.locator(".item a").evaluate_all("all => all.map(each => each.href)")
    assert links == [web.url, f"{web.url}more", f"{web.url}photo.png"]
    assert "/photo.png" not in [hit.path for hit in web.log]


def test_open_pages_follow_a_second_run_and_a_deleted_job(dashboard, page, web):
    def run(wood):
        export(web, "out.jsonl", [{"name": "table", "wood": wood}], job="job")

    page.expected_statuses += 404, 503
    run("oak")
    page.goto(dashboard())
    follow(page, "job")
    follow(page, "Items")
    search(page, "table")
    see(page, "oak")
    old_item = page.get_by_role("link", name="Open").evaluate("link => link.href")
    run("elm")
    see(page, "elm")
    assert column(page, 2) == ["elm"]
    assert requests.get(old_item).status_code == 404

    for view, woods in (("Changes", ["ash", "yew"]), ("Items", ["fir", "teak"])):
        follow(page, view)
        see(page, "table")
        shutil.rmtree("job")
        see(page, "There is no such job")
        assert not Path("job").exists()
        for wood in woods:
            run(wood)
        see(page, woods[1])
        assert "elm" not in page.locator("main").inner_text()


def test_changes_pages_through_all_of_them(dashboard, page, web):
    for price in (1, 2):
        items = [{"name": f"stool {n}", "price": price} for n in range(60)]
        added = [{"name": "bench", "price": 9}] * (price - 1)
        export(web, "out.jsonl", items + added, job="job", key="name")
    page.goto(dashboard())
    follow(page, "job")
    follow(page, "See them")
    names = page.locator(".change h2").all_inner_texts()
    follow(page, "Next")
    names += page.locator(".change h2").all_inner_texts()
    assert names == [*(f"changed stool {n}" for n in range(60)), "added bench"]


def test_a_crawl_that_is_killed_and_then_blocked(dashboard, page, web, start):
    def state(name):
        page.locator(".heading .badge", has_text=name).wait_for()

    released = []
    web["/p/2"] = lambda hit: wait_until(lambda: released) and web.otherwise
    command = write_site(web.tree(3)), "--timeout", 300, "--outage-timeout", 1
    crawl = start(*command)
    page.goto(url := dashboard())
    follow(page, "shop")
    wait_until(lambda: tile(page, "Pages done") == 2)
    state("running")
    crawl.kill()
    state("stopped")
    web.otherwise = Answer(status=503)
    released.append(True)
    cli(*command, status=3)
    state("blocked")
    see(page, f"{web.host} is down or blocks the crawl")
    page.goto(url)
    assert page.locator(".row dd").all_inner_texts() == ["1", "0", "2", "0"]


def test_progress_shows_skipped_families_and_dropped_items(dashboard, page, web, other):
    tracker(web)
    cli(web.url, "--rate", 0, "--job", "issues")
    export(other, "out.jsonl", [{"sku": 1, "n": n} for n in range(3)], job="twins", key="sku")
    url = dashboard()
    for job, card, text in (
        ("issues", "#families", f"{web.host}/issues?"),
        ("twins", "#drops", "whose key an earlier item had"),
    ):
        page.goto(url)
        follow(page, job)
        page.locator(card, has_text=text).wait_for()


def test_a_deleted_index_is_built_again(dashboard, web):
    export(web, "out.jsonl", [{"name": "oak"}], job="job")
    url = dashboard()
    job = url + re.search(r"job/\w+", requests.get(url).text)[0]
    for _ in range(3):
        wait_until(lambda: "oak" in requests.get(f"{job}/items").text)
        requests.get(f"{job}/items.jsonl")  # it waits for the indexing to end
        shutil.rmtree("job/state/run-1.index")


def test_failures_move_on_when_as_many_fail_for_a_new_reason(dashboard, page, web):
    web["/"], web["/bad"] = html("/bad"), in_turn(Answer(status=500), Answer(status=502))
    cli(write_site(web.url), "--retries", 0, status=3)
    page.goto(dashboard())
    follow(page, "shop")
    follow(page, "Failures")
    see(page, "HTTP 500")
    cli("retry", status=3)
    see(page, "HTTP 502")
    assert "HTTP 500" not in page.locator("main").inner_text()


def test_a_refresh_keeps_focus_selection_and_scroll(dashboard, page, web, start):
    write_site(web.tree(45))
    released = []
    web["/p/43"] = lambda hit: wait_until(lambda: released) and web.otherwise
    web["/p/44"] = lambda hit: wait_until(lambda: len(released) > 1) and web.otherwise
    start("shop.py", "--timeout", 300)
    page.set_viewport_size({"width": 800, "height": 400})
    page.goto(dashboard())
    follow(page, "shop")
    follow(page, "Items")
    see(page, "43 items")
    page.get_by_role("searchbox").fill("half a que")
    page.evaluate("scrollTo(0, 500)")
    released.append(True)
    see(page, "44 items")
    assert page.evaluate("[scrollY, document.activeElement.value]") == [500, "half a que"]

    page.locator("#count span").first.select_text()
    released.append(True)
    page.locator("tbody tr").nth(44).wait_for()
    see(page, "What you have selected is not being updated")
    assert page.evaluate("getSelection().toString()") == "44 items"
    page.evaluate("getSelection().removeAllRanges()")
    see(page, "45 items")


def test_retry_loses_nothing_while_the_output_is_written(dashboard, page, web, start, queue):
    site = write_site(web.tree(4), before="assert page.url[-1] != '2' or os.path.exists('go')")
    slow_disk = """
        from crawler.lifecycle import conclusion

        def write_slowly(*args, write_files=conclusion.write_files):
            while not os.path.exists("go"):
                time.sleep(0.01)
            write_files(*args)

        conclusion.write_files = write_slowly
        """
    write(site, Path(site).read_text() + textwrap.dedent(slow_disk))
    released = []
    web["/p/3"] = lambda hit: wait_until(lambda: released) and web.otherwise
    crawl = start(site, "--retries", 0, "--timeout", 300, "--queue", queue, "-o", "out.jsonl")
    page.goto(dashboard())
    follow(page, "shop")
    see(page, "Retry 1 failed")
    stale = page.context.browser.new_page(java_script_enabled=False)  # so its button stays
    stale.goto(page.url)
    released.append(True)
    see(page, "writing output")
    stale.get_by_role("button", name="Retry 1 failed").click()
    see(stale, "Retry once it has finished")
    write("go", "")
    assert crawl.wait() == 3
    page.get_by_role("button", name="Retry 1 failed").click()
    see(page, "Queued again")
    cli("retry", "--queue", queue)
    assert exported() == tree_paths(4)


def test_another_programs_sqlite_file_is_untouched(dashboard, page):
    TaskQueue("prices").pub_list(range(7))
    notes = Path("queues/notes.sqlite")
    with contextlib.closing(sqlite3.connect(notes)) as db:
        db.execute("CREATE TABLE jobs (title)")
    before = notes.read_bytes()
    page.goto(dashboard())
    assert page.locator(".row .name b").all_inner_texts() == ["prices"]
    assert (notes.read_bytes(), list(Path("queues").glob("notes*"))) == (before, [notes])


def test_a_frozen_redis_holds_up_no_other_job(dashboard, page, web, tmp_path):
    page.expected_statuses.append(503)
    with Redis(tmp_path) as server:
        export(web, "far.jsonl", [{"name": "elm"}], job="far", queue=server.url)
        export(web, "near.jsonl", [{"name": "oak"}], job="near")
        page.goto(url := dashboard())
        far = page.get_by_role("link", name="far").evaluate("link => link.href")
        server.process.send_signal(signal.SIGSTOP)
        see(page, "cannot reach")
        follow(page, "near")
        follow(page, "Items")
        see(page, "oak")
        page.goto(far)
        see(page, "cannot reach")
        server.process.send_signal(signal.SIGCONT)
        follow(page, "Items")
        see(page, "elm")
        page.goto(url)
        see(page, "near")


@pytest.mark.parametrize("is_typed", [False, True])
def test_a_token_with_a_plus_opens_the_page_that_was_asked_for(dashboard, page, web, is_typed):
    page.expected_statuses.append(401)
    export(web, "out.jsonl", [{"name": "oak"}, {"name": "elm"}], job="job")
    url = dashboard("--token", token := "a+b/c==")
    overview = requests.get(url, headers={"Authorization": f"Bearer {token}"}).text
    items = url + re.search(r"job/\w+", overview)[0] + "/items?q=oak"
    page.goto(items if is_typed else f"{items}&token={token}")
    if is_typed:
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
    see(page, "oak")
    assert (page.url, column(page, 1)) == (items, ["oak"])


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
