"""Which runs are good, and what a run that is not good, or a trial, may touch."""

import contextlib
import json
import sqlite3
import stat
from pathlib import Path

import pytest

import skitter
from skitter import ParseResult, Site
from tests.helpers import cli, crawl, need_module, read_jsonl, wait_until, write, write_site
from tests.web import Answer, html, redirect

CHALLENGE = "<title>Hold on</title><h1>Hold on</h1>"  # no rule knows it by its words
FOOTER = f"<footer>{'Terms apply. ' * 100}</footer>"


class Shop:
    """A list of products. `odd` gives some of them another answer."""

    def __init__(self, web, size=100):
        self.web, self.products, self.odd, self.price = web, list(range(size)), {}, "9"
        web.otherwise = self.answer

    def answer(self, hit):
        if hit.path == "/":
            return html(*(f"/p/{n}" for n in self.products))
        if not hit.path.startswith("/p/"):
            return Answer(status=404)
        n = int(hit.path[3:])
        return self.odd.get(n, html(title=n, body=f"<h1>Lamp {n}</h1><b>{self.price}</b>{FOOTER}"))

    def seeds(self, numbers):
        return write("seeds.txt", "".join(f"{self.web.origin}/p/{n}\n" for n in numbers))


def listing(page):
    return ParseResult(page.follow("a", product))


def product(page):
    item = page.extract(name="h1::text", price="b::text", badge="i::text")
    return ParseResult(items=[item] if item["name"] else [])


def run(web, **settings):
    return crawl(web.url, listing, **{"output": "out.jsonl", "retries": 0} | settings)


def site_file(web, more=""):
    source = f"""
        from skitter import Site
        from tests.integration.test_assessment import listing
        site = Site({web.url!r}, listing, rate=0, retries=0, {more})"""
    return write("shop.py", source)


def rows(sql, file="out.db"):
    with contextlib.closing(sqlite3.connect(file)) as db:
        return db.execute(sql).fetchall()


def spoil(answer, numbers):
    return lambda shop: shop.odd.update(dict.fromkeys(numbers, answer))


BAD = {
    "one page is refused": spoil(Answer(status=403), [5]),
    "one page fails": spoil(Answer(status=500), [5]),
    "a third is gone": spoil(Answer(status=404), range(0, 100, 3)),
    "a third is empty": spoil(html(body=FOOTER), range(0, 100, 3)),
    "a third has no price": spoil(html(body=f"<h1>Lamp</h1>{FOOTER}"), range(0, 100, 3)),
    "nearly all are one page": spoil(f"{CHALLENGE}<b>9</b>{FOOTER}", range(1, 100)),
    "a third is unlinked": lambda shop: shop.products.__delitem__(slice(0, 33)),
    "one page is blank": spoil("", [5]),
    "one page is an error with status 200": spoil("Fatal error on line 3", [5]),
    "one page leads to a login": lambda shop: (
        shop.web.__setitem__("/login", html(body=FOOTER)),
        spoil(redirect("/login"), [5])(shop),
    ),
    "five are one page, but for a token": lambda shop: shop.odd.update(
        {n: f"{CHALLENGE}<b>9</b>{FOOTER}<!-- {n:016x} -->" for n in range(5)}
    ),
    "some are sent to one page": lambda shop: (
        shop.web.__setitem__("/soon", html(body=FOOTER)),
        spoil(redirect("/soon"), range(10))(shop),
    ),
    "robots.txt forbids one": lambda shop: shop.web.__setitem__(
        "/robots.txt", "User-agent: *\nDisallow: /p/5$"
    ),
}
ORDINARY = {
    "dead links": spoil(Answer(status=404), [1, 2, 3]),
    "new private links": lambda shop: (
        shop.products.extend([200, 201, 202]),
        spoil(Answer(status=403), [200, 201, 202])(shop),
    ),
    "sold out": spoil(html(body=f"<h1>Lamp</h1><i>Sold out</i>{FOOTER}"), [1]),
    "a few are sent to the list": spoil(redirect("/"), [1, 2]),
    "new prices": lambda shop: setattr(shop, "price", "10"),
    "new products with no price": lambda shop: (
        shop.products.extend(range(200, 260)),
        shop.odd.update({n: f"<h1>New {n}</h1>" for n in range(200, 260)}),
    ),
}


@pytest.mark.parametrize("change", BAD)
def test_a_bad_run_changes_no_output(web, postgres, change):
    shop, outputs = Shop(web), ["out.jsonl", "out.db", postgres.url]
    run(web, output=outputs)
    shop.price = "free"
    BAD[change](shop)
    for _ in range(2):
        report = run(web, output=outputs)
        assert (report.status, bool(report.alarms)) == (3, True)
    count = "SELECT count(*) FROM items WHERE price = '9'"
    assert [item["price"] for item in read_jsonl()] == ["9"] * 100
    assert rows(count) == postgres.query(count) == [(100,)]
    report = run(web, output=outputs, accept=True)
    assert len(read_jsonl()) == report.counts.items
    assert postgres.query(count)[0][0] < 100


@pytest.mark.parametrize("size", [8, 100])
@pytest.mark.parametrize("change", ORDINARY)
def test_ordinary_change_raises_no_alarm_and_nor_does_its_undoing(web, change, size):
    shop = Shop(web, size)
    run(web)
    ORDINARY[change](shop)
    assert (run(web).status, run(web).status) == (0, 0)
    if change != "new products with no price":
        Shop(web, size)
        assert run(web).status == 0


def table(page):
    return ParseResult(page.follow("a", table), [{"n": n} for n in page.css("li::text").getall()])


@pytest.mark.parametrize(
    ("pages", "status"), [((10, 10), 0), ((10, 3), 0), ((10, 1, 1), 3), ((0,), 3)]
)
def test_a_small_site_may_lose_a_page_but_not_its_rows(web, pages, status):
    for sizes in ((10, 10, 3), pages):
        web["/"] = html(*(f"/{n}" for n in range(len(sizes))))
        web.pages |= {f"/{n}": f"<li>{n}" * size for n, size in enumerate(sizes)}
        report = crawl(web.url, table)
    assert report.status == status


def test_many_small_falls_do_not_wear_the_baseline_down(web):
    shop, statuses = Shop(web), []
    for size in (100, 93, 86, 79, 72):
        del shop.products[size:]
        statuses.append(run(web).status)
    assert (statuses, len(read_jsonl())) == ([0, 0, 0, 3, 3], 86)


def test_a_page_that_always_fails_does_not_keep_the_output_from_being_renewed(web):
    shop = Shop(web, 20)
    shop.odd[3] = Answer(status=500)
    for shop.price in ("1", "2"):
        assert (run(web).status, read_jsonl()[0]["price"]) == (3, shop.price)


def test_a_first_run_that_is_bad_spares_a_file_unless_it_is_its_own_draft(web):
    shop = Shop(web, 12)
    spoil(Answer(status=500), range(0, 12, 2))(shop)
    write("old.jsonl", "precious")
    for shop.price in ("1", "2"):
        assert run(web, output=["old.jsonl", "out.jsonl"]).status == 3
        assert (Path("old.jsonl").read_text(), read_jsonl()[0]["price"]) == ("precious", shop.price)


@pytest.mark.parametrize(
    "change", ["a third is gone", "nearly all are one page", "one page is refused"]
)
def test_a_job_with_seeds_and_a_depth_has_a_baseline(web, change):
    shop = Shop(web)
    web["/p/0"] = html("/p/1", "/elsewhere")
    command = ("--seeds", shop.seeds(range(100)), "--depth", 0, "--rate", 0, "-o", "out.jsonl")
    cli(*command)
    before = read_jsonl()
    BAD[change](shop)
    assert "ALARM" in cli(*command, status=3).stdout
    assert read_jsonl() == before


def test_an_edited_command_is_judged_on_the_pages_that_both_runs_ask_for(web):
    shop = Shop(web)
    run(web)
    assert (run(web, exclude=r"/p/\d\d").status, len(read_jsonl())) == (0, 10)
    spoil(html(body=FOOTER), range(0, 100, 2))(shop)
    assert (run(web, exclude=r"/p/\d$").status, len(read_jsonl())) == (3, 10)
    assert len(cli("export", "--last-good").stdout.splitlines()) == 100
    assert "kept: 1, 2" in cli("status").stdout
    assert len(cli("export", "--run", 2).stdout.splitlines()) == 10


@pytest.mark.parametrize("job", [(), ("--job", "shop")], ids=str)
@pytest.mark.parametrize("fields", [["name=h11"], ["name=h1", "price=bb"]], ids=str)
def test_a_misspelt_field_costs_neither_the_output_nor_the_good_run(web, job, fields):
    Shop(web, 20)
    command = (web.url, *job, "--rate", 0, "-o", "out.jsonl")
    cli(*command, "--field", "name=h1", "--field", "price=b")
    [folder] = [label.parent for label in Path().rglob("job.json")]
    for _ in range(3):
        cli(*command, *(f"--field={field}" for field in fields), status=3)
    assert [item["price"] for item in read_jsonl()] == ["9"] * 20
    assert cli("export", folder, "--last-good").stdout.count('"9"') == 20


def test_export_passes_the_same_gate(web, postgres):
    shop = Shop(web, 20)
    run(web, output=["out.jsonl", postgres.url])
    shop.price = ""
    run(web)
    assert (
        "was left as it was" in cli("export", "-o", "out.jsonl", "-o", postgres.url, status=3).text
    )
    assert read_jsonl()[0]["price"] == "9"
    assert postgres.query("SELECT count(price) FROM items") == [(20,)]


@pytest.mark.parametrize("job", [(), ("--job", "shop")], ids=str)
def test_trials_disturb_nothing(web, start, postgres, queue, job):
    Shop(web, 40)
    web["/part"] = html("/p/1", "/p/2")
    command = (site_file(web, f"output=['out.jsonl', {postgres.url!r}]"), "--queue", queue, *job)
    trials = [("--max-pages", 5), ("--start", f"{web.origin}/part")]
    cli(*command)
    with web.holding("/p/9"):
        process = start(*command, "--workers", 1)
        wait_until(lambda: len(web.hits("/p/9")) == 2)
        process.terminate()
        process.wait()
    for trial in trials:
        assert "leaves the site's own outputs alone" in cli(*command, *trial).stdout
        cli(*command, *trial, "-o", postgres.url, "-o", "part.jsonl")
        assert (len(read_jsonl()), len(read_jsonl("part.jsonl")) < 5) == (40, True)
        assert postgres.query("SELECT count(*) FROM items") == [(40,)]
    assert "Resuming" in cli(*command).stderr
    cli(*command, *trials[0])
    assert (cli("diff").stdout, len(read_jsonl())) == ("0 added, 0 changed, 0 removed\n", 40)


def test_a_small_trial_does_not_end_a_large_one_that_is_paused(web, start):
    write_site(web.tree(40))
    with web.holding("/p/9"):
        process = start("shop.py", "--max-pages", 30)
        wait_until(lambda: web.hits("/p/9"))
        process.kill()
        process.wait()
    assert "2 items" in cli("shop.py", "--max-pages", 2).stdout
    output = cli("shop.py", "--max-pages", 30).text
    assert ("Resuming" in output, "30 items" in output) == (True, True)


def test_a_start_makes_no_trial_of_a_site_that_has_none(web):
    Shop(web, 5)
    skitter.crawl(Site("", listing, rate=0, output="out.jsonl"), start=web.url)
    assert len(read_jsonl()) == 5


def test_a_sites_own_page_limit_makes_no_trial(web):
    Shop(web)
    skitter.crawl(Site(web.url, listing, rate=0, max_pages=6, output="out.jsonl"))
    assert len(read_jsonl()) == 5


def test_a_replay_passes_the_gate_and_a_bad_recording_hides_no_good_one(web, postgres):
    need_module("warcio", "warc")
    shop = Shop(web, 20)
    write_site(web.url, before="page = Page(page.url, page.text.replace(os.environ['CUT'], ''))")
    Path("shop.py").write_text(
        Path("shop.py").read_text().replace("rate=0", "rate=0, output='out.jsonl'")
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUT", "nothing")
        cli("shop.py", "--record", "-o", "out.jsonl", "-o", postgres.url)
        spoil(Answer(status=403), range(10))(shop)
        assert "--replay crawls" in cli("shop.py", "--record", status=3).stdout
        assert "21 items" in cli("shop.py", "--replay").stdout
        patch.setenv("CUT", "title>")
        cli("shop.py", "--replay", status=3)
        cli("shop.py", "--replay", "-o", postgres.url, status=3)
    assert all(item["title"] for item in read_jsonl())
    assert postgres.query("SELECT count(title) FROM items") == [(21,)]


def test_a_replay_prefers_a_page_to_an_error_whichever_process_wrote_it(web):
    need_module("warcio", "warc")
    shop = Shop(web, 3)
    run(web, record=True, job="job")
    shop.odd[1] = Answer(status=500)
    run(web, record=True, job="other")
    [error] = Path("other/warc").rglob("*.gz")
    error.rename("job/warc/run-0001-99999999999999999999-1.warc.gz")
    assert run(web, replay=True, job="job").counts.items == 3


def test_adding_a_field_or_renaming_a_file_doubles_no_row(web, postgres):
    Shop(web, 20)
    outputs = ("--rate", 0, "-o", postgres.url, "-o", "out.db")
    cli(web.url, "--field", "name=h1", *outputs)
    cli(web.url, "--field", "name=h1", "--field", "price=b", *outputs)
    count = "SELECT count(*), count(price) FROM items"
    assert postgres.query(count) == rows(count) == [(20, 20)]
    cli(web.url, "--field", "number=title", *outputs)  # this one is another job
    assert postgres.query(count) == [(41, 20)]

    cli(site_file(web), "-o", f"{postgres.url}?table=shop")
    cli(Path("shop.py").rename("store.py"), "-o", f"{postgres.url}?table=shop")
    assert postgres.query("SELECT count(*) FROM shop") == [(20,)]


def test_a_new_batch_of_seeds_keeps_the_rows_of_the_last(web, postgres):
    shop = Shop(web)
    for batch in (range(10), range(10, 20), range(10, 20), range(15, 25)):
        cli("--seeds", shop.seeds(batch), "--rate", 0, "-o", postgres.url)
    assert postgres.query("SELECT count(*), count(DISTINCT url) FROM items") == [(25, 25)]
    last_good = map(json.loads, cli("export", "--last-good").stdout.splitlines())
    assert sorted(int(item["url"].rpartition("/")[2]) for item in last_good) == list(range(15, 25))


def test_a_job_with_limits_still_deletes_the_rows_of_pages_that_are_gone(web, postgres):
    shop = Shop(web, 20)
    run(web, output=postgres.url)
    run(web, output=postgres.url, exclude="/p/1")
    shop.products.remove(2)
    shop.odd[3] = Answer(status=404)
    run(web, output=postgres.url, exclude="/p/1")
    assert postgres.query("SELECT count(*) FROM items") == [(18,)]


@pytest.mark.parametrize("key", [(), "name"])
def test_two_sites_share_a_database_without_harm(web, other, postgres, key):
    Shop(web, 5), Shop(other, 3)
    for site in (web, other, web, other):
        report = run(site, output=["out.db", postgres.url], key=key)
    assert report.remarks == ["The table items in out.db is another job's, so see items_2."]
    assert rows("SELECT count() FROM items UNION ALL SELECT count() FROM items_2") == [(5,), (3,)]
    assert postgres.query("SELECT count(*) FROM items") == [(8,)]


def numbered(page):
    return ParseResult(items=page.json())


def test_a_bad_run_does_not_turn_a_column_of_numbers_into_text(web, postgres):
    for items in ([{"n": n} for n in range(10)], [{"n": "blocked"}]):
        web["/"] = json.dumps(items)
        crawl(web.url, numbered, output=postgres.url)
    assert postgres.query("SELECT sum(n) FROM items") == [(45,)]


def test_a_run_touches_only_the_tables_that_its_command_names(web, postgres):
    Shop(web, 10)
    run(web, output=f"{postgres.url}?table=january")
    run(web, output=[f"{postgres.url}?table=one", f"{postgres.url}?table=one_more"])
    run(web, output=f"{postgres.url}?table=scratch", max_pages=3)
    for table in ("january", "one", "one_more"):
        assert postgres.query(f"SELECT count(*) FROM {table}") == [(10,)]


def test_changing_the_key_or_adding_a_link_to_follow_doubles_no_row(web, postgres):
    Shop(web, 10)
    command = (web.url, "--field", "name=h1", "--follow", "a", "--rate", 0, "-o", postgres.url)
    for more in (("--key", "url"), ("--key", "name"), (), ("--follow", "a.next"), ("--key", "url")):
        cli(*command, *more)
        assert postgres.query("SELECT count(*) FROM items") == [(10,)]


def test_a_bad_run_leaves_no_rows_behind(web, postgres):
    shop = Shop(web, 10)
    run(web, output=postgres.url, depth=1, exclude="/p/9")
    shop.products = list(range(20, 25))
    assert run(web, output=postgres.url, depth=1, exclude="/p/9").status == 3
    assert postgres.query("SELECT count(*) FROM items") == [(9,)]


def test_named_jobs_keep_their_own_tables(web):
    Shop(web, 20)
    run(web, output="out.db", job="low", exclude="/p/1")
    run(web, output="out.db", job="high", include="/p/1")
    assert rows("SELECT count() FROM items UNION ALL SELECT count() FROM items_2") == [(9,), (11,)]


@pytest.mark.parametrize(("typo", "status"), [(("--follow", "aa"), 3), (("--include", "pp"), 0)])
def test_a_misspelt_option_does_not_empty_the_output(web, typo, status):
    Shop(web, 10)
    command = (web.url, "--field", "name=h1", "--rate", 0, "-o", "out.jsonl")
    cli(*command, *(("--follow", "a") if status else ()))
    assert "was left as it was" in cli(*command, *typo, status=status).stdout
    assert len(read_jsonl()) == 10


def test_a_field_that_is_left_out_on_purpose_raises_no_alarm(web):
    Shop(web, 10)
    command = (web.url, "--field", "name=h1", "--rate", 0, "-o", "out.jsonl")
    cli(*command, "--field", "price=b")
    cli(*command)
    assert list(read_jsonl()[0]) == ["url", "name"]


def test_an_edit_of_a_job_from_release_0_1_0_is_known_by_its_command(web):
    Shop(web, 10)
    command = (web.url, "--field", "name=h1", "--rate", 0, "-o", "out.jsonl")
    cli(*command, "--field", "price=b")
    [label] = Path().rglob("job.json")
    stored = {name: json.loads(label.read_text())[name] for name in ("name", "queue", "command")}
    label.write_text(json.dumps(stored | {"site": "../parser/generic.py"}))
    cli(*command, "--field=price=bb", status=3)


def test_many_new_failures_are_an_alarm_beside_any_baseline(web):
    shop = Shop(web)
    crawl([], product, seeds=shop.seeds(range(20)), output="out.jsonl")
    spoil(Answer(status=500), range(22, 40))(shop)
    report = crawl([], product, seeds=shop.seeds(range(20, 40)), output="out.jsonl", retries=0)
    assert (report.alarms[0][:21], len(read_jsonl())) == ("18 of 20 pages failed", 20)


@pytest.mark.parametrize("limit", [{"max_pages": 3}, {"depth": 0}], ids=str)
def test_a_first_look_at_a_site_is_no_norm_for_all_of_it(web, limit):
    url = web.tree(40)
    web["/p/0"] = html(*(f"/p/{n}" for n in range(1, 6)), body="<h1>Welcome</h1>")
    for settings in (limit, {}, limit):
        assert crawl(url, headed, **settings).status == 0
    assert cli("export", "--last-good").stdout.count("\n") == 40


def headed(page):
    return ParseResult(page.follow("a", headed), [page.extract(h="h1::text", t="title::text")])


def test_a_session_that_ends_without_an_error_is_an_alarm(web):
    shop = Shop(web, 30)
    spoil(html(body=f"<h1>Lamp</h1><a href=/x>Log out</a>{FOOTER}"), range(30))(shop)
    run(web, cookie="sid=1")
    spoil(html(body=f"<h1>Lamp</h1>{FOOTER}"), range(30))(shop)
    del shop.products[27:]
    assert "The session seems to have ended" in run(web, cookie="sid=1").alarms[0]


def pages_of_an_api(page):
    n = page.json()["n"]
    more = [skitter.Request("/api", pages_of_an_api, json={"n": n + 1})] if n < 39 else []
    return ParseResult(more, [{"n": n}])


def test_the_pages_of_a_post_api_are_told_apart(web):
    web["/api"] = lambda hit: hit.body
    first = skitter.Request(f"{web.origin}/api", pages_of_an_api, json={"n": 0})
    assert [crawl(first, **settings).status for settings in ({}, {"max_pages": 5})] == [0, 0]
    web["/api"] = lambda hit: Answer(status=403) if b"37" in hit.body else hit.body
    assert crawl(first).alarms[0].startswith("3 of the last good run's items are missing")
    assert crawl(first, job="first run").status == 3


def test_a_first_run_that_meets_one_form_everywhere_is_not_good(web):
    spoil("<h1>Einen Augenblick</h1><form><button>Weiter</button></form>", range(1, 100))(Shop(web))
    assert "one and the same form" in run(web).alarms[0]
    assert [run(web, accept=True).status, run(web).status] == [0, 0]


def documents(page):
    return ParseResult(page.download("a"))


@pytest.mark.parametrize("stand_in", ["<title>Just a moment...</title>", "Back soon", ""])
def test_downloads_pass_the_gate(web, stand_in):
    def saved():
        return [Path(item["path"]).read_bytes() for item in read_jsonl()]

    web["/"] = html("/a.pdf")
    for content, status, kept in (("1", 0, b"1"), (None, 3, b"1"), ("2", 0, b"2"), ("2", 0, b"2")):
        pdf = content and Answer(content * 5000, headers={"Content-Type": "application/pdf"})
        web["/a.pdf"] = pdf or stand_in
        assert crawl(web.url, documents, output="out.jsonl", job="job").status == status
        assert saved() == [kept * 5000]
    assert len(list(Path("job/files").glob("*.*"))) == 1


def test_a_rendered_page_whose_data_is_now_refused_is_lost(chromium, web):
    load = "fetch('/me'); fetch('/api').then(r => r.text()).then(t => b.textContent = t)"
    web["/"] = f"<h1>Lamp</h1><b id=b></b><script>{load}</script>"
    web["/me"], web["/api"] = Answer(status=401), "100.00"
    assert [crawl(web.url, product, render=True).status for _ in range(2)] == [0, 0]
    web["/api"] = Answer("0", 401)
    assert crawl(web.url, product, render=True).alarms[0].startswith("1 of the last good run")


def test_a_sitemap_that_comes_back_blank_is_a_loss(web):
    Shop(web)
    web["/robots.txt"] = "Sitemap: /a\nSitemap: /b"
    web["/a"] = "\n".join(f"{web.origin}/p/{n}" for n in range(30))
    for content, status in ((f"{web.origin}/p/30", 0), ("", 3)):
        web["/b"] = content
        assert crawl(web.url, product, sitemap=True, output="out.jsonl").status == status
    assert len(read_jsonl()) == 31


def test_a_page_of_json_may_run_empty(web):
    rows = [{"text": f"{n} {'word ' * 100}"} for n in range(30)]
    web["/1"] = Answer(json.dumps(rows), headers={"Content-Type": "application/json"})
    for last in (rows[:3], []):
        web["/2"] = Answer(json.dumps(last), headers={"Content-Type": "application/json"})
        assert crawl([f"{web.origin}/1", f"{web.origin}/2"], numbered).status == 0


def test_the_label_of_a_job_is_private(web):
    Shop(web, 1)
    cli(f"{web.url}?open=sesame", "--rate", 0, "--job", "job", status=1)
    assert stat.S_IMODE(Path("job/job.json").stat().st_mode) == 0o600
