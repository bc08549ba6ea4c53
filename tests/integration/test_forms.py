"""`page.form` beside Chromium: both submit the same random forms, and a server compares them."""

import os
import random
import re
from html import escape

import pytest

import skitter
from skitter import ParseResult, Request, Site
from tests.web import Answer

SEEDS = int(os.environ.get("SKITTER_TEST_FORMS", 40))
ENCODINGS = ["utf-8", "utf-8", "windows-1252", "shift_jis", "euc-kr", "gbk", "gb18030", "big5"]
ENCODINGS += ["koi8-r", "iso-8859-2", "euc-jp", "iso-2022-jp", "utf-16"]
NAMES = ["a", "a", "b", "b", "c[]", "é 名", 'q"x', "two\nlines", "_charset_", "_CHARSET_", ".d", ""]
TEXTS = [
    "",
    "x",
    " a  b ",
    "é€",
    "日本語",
    "Жук",
    "♥😀",
    "a\nb\r\nc\rd",
    "&=+%~*'\"",
    "שלום",
    "\xa0",
]
TEXTS += ["¥‾−", "ｶﾞ", "\x81", "—·"]
VALUES = {
    "number": ["1", "-1.50", "1e3", ".5", "1.", "+1", " 1", "1,5", "1e999", "x"],
    "range": ["7", "7.5", "-3", "250", "x", "3.30"],
    "color": ["#AABBCC", "#abc", "#12", "nonsense"],
    "date": ["2024-02-29", "2023-02-29", "0000-00-00", "2024-1-1", "2024-01-01T10:00"],
    "month": ["2024-12", "2024-13", "0000-01"],
    "week": ["2020-W53", "2021-W53", "2021-W00", "2021-W07"],
    "time": ["10:00", "10:00:00", "24:00", "9:00", "10:00:01.250"],
    "datetime-local": ["2024-01-01T10:00", "2024-01-01 10:00:00", "2024-01-01T10:00:30.500", "x"],
    "email": [" a@b.test ", "a@b.test , c@d.test", "x\ny"],
    "url": [" http://a.test/ ", "x\ny"],
}
TYPES = [*VALUES, "text", "search", "tel", "password", "file", "unknown", "HIDDEN", None]
TYPES += ["hidden", "checkbox", "radio", "radio", "submit", "image", "reset", "button"] * 2


class Forms:
    """Writes random pages with forms."""

    def __init__(self, seed):
        self.dice = random.Random(seed)

    def some(self, chance, **choices):
        """Each attribute, with this chance, and with one of its values."""
        picked = {k: self.dice.choice(v) for k, v in choices.items() if self.dice.random() < chance}
        return "".join(
            f' {name.replace("_", "-")}="{escape(value).replace(chr(13), "&#13;")}"'
            for name, value in picked.items()
            if value is not None
        )

    def common(self):
        rare = self.some(0.08, disabled=[""], form=["f", "g", "d", "none", ""], readonly=[""])
        return self.some(0.95, name=NAMES) + rare

    def overrides(self, prefix):
        choices = {
            "action": ["/sent", " /sent?old=é#part ", "sent", ""],
            "method": ["get", "post", "POST", "post", "put", " post", ""],
            "enctype": ["multipart/form-data", "MULTIPART/form-data", "text/plain", "x", ""],
        }
        return self.some(0.2 if prefix else 0.8, **{prefix + k: v for k, v in choices.items()})

    def direction(self):
        return self.some(0.15, dirname=["way"], dir=["rtl", "ltr", "auto"])

    def input(self):
        kind = self.dice.choice(TYPES)
        rest = self.some(0.8, value=VALUES.get(kind, TEXTS), checked=[""]) + self.common()
        if kind == "range":
            rest += self.some(0.5, min=["2", "-5", "x"], max=["9", "1"], step=["2", "0.3", "any"])
        if kind in ("text", "search", "tel", "hidden", "checkbox", "email", None):
            rest += self.direction()
        return f"<input{self.some(1, type=[kind])}{rest}{self.some(0.3, multiple=[''])}>"

    def button(self, more=""):
        tag = self.dice.choice(["button", "input type=submit", "input type=image", "button type=x"])
        rest = self.some(0.7, name=NAMES, value=TEXTS) + self.overrides("form") + more
        return f"<{tag}{rest}>" + "Go</button>" * tag.startswith("button")

    def select(self):
        options = [
            self.dice.choice(["", "", "", "<optgroup>", "<optgroup disabled>", "</optgroup>"])
            + f"<option{self.some(0.3, selected=[''], value=TEXTS)}"
            + f"{self.some(0.15, disabled=[''], label=['L'])}>{escape(self.dice.choice(TEXTS))}"
            for _ in range(self.dice.randrange(4))
        ]
        rest = self.some(0.3, multiple=[""], size=["0", "1", "3", "10", "x"]) + self.common()
        return f"<select{rest}>{''.join(options)}</select>"

    def textarea(self):
        text = self.dice.choice(["", "\n", "\n\n", "</form>", "<input name=x>"])
        text += escape(self.dice.choice(TEXTS))
        return f"<textarea{self.common()}{self.direction()}>{text}</textarea>"

    def controls(self, depth=2):
        parts = []
        for _ in range(self.dice.randrange(2, 6)):
            make = self.dice.choice([self.input] * 5 + [self.select, self.textarea, self.button])
            parts.append(make())
            if depth and self.dice.random() < 0.3:
                parts.append(self.dice.choice(WRAPPERS).replace("*", self.controls(depth - 1)))
        return "".join(parts)

    def page(self):
        charsets = [*ENCODINGS, "nonsense", "nonsense, koi8-r", "latin1 utf-8"]
        form = (
            f"<form id=f novalidate{self.overrides('')}{self.some(0.3, accept_charset=charsets)}>"
        )
        pieces = {"F": form, "B": self.button(" id=go")}
        if "formmethod" in pieces["B"]:
            # Against the standard, Chromium encodes plain text by the form's own method.
            pieces = {mark: tag.replace("text/plain", "x") for mark, tag in pieces.items()}
        layout = self.dice.choice(LAYOUTS)
        body = re.sub(r"[FB*]", lambda mark: pieces.get(mark[0]) or self.controls(), layout)
        encoding = self.dice.choice(ENCODINGS)
        text = self.dice.choice(["<!doctype html>", "<base href=/base/>", ""]) + body
        # Each character is written as a reference, which means the same in every encoding.
        data = text.encode("ascii", "xmlcharrefreplace")
        data = data.decode().encode(encoding) if encoding == "utf-16" else data
        return Answer(data, headers={"Content-Type": f"text/html; charset={encoding}"})


WRAPPERS = [
    "<div id=d dir=rtl>*</div>",
    "<fieldset>*</fieldset>",
    "<fieldset disabled>*</fieldset>",
    "<fieldset disabled><legend>*</legend><legend>*</legend></fieldset>",
    "<template>*</form></template>",
    "<noscript><input name=n></form></noscript>*",
    "<datalist>*</datalist>",
    "<!-- </form> --><script>'</form>'</script>*",
    "<p hidden>*</p>",
    "<table>*<tr><td>*</table>",
    "<svg><input name=svg /></svg>*",
    "<label>*</label><output name=o>1</output><object name=p></object>",
]
LAYOUTS = [
    "F*B*</form>",
    "*F*B</form>*<form id=g>*</form>",
    "<form id=g>*</form>\r\nF*B*",
    "<table>F<tr><td>*B</td></tr>\n</form><tr><td>*</table>",
    "<div>F*</div>*B</form>*",
    "FB<form id=g>*</form>*</form>",
    "F<div>B*</form>*</div>*",
]


def submit(page):
    request = page.form("#go", done)
    request.repeat = True
    return ParseResult([request])


def done(page):
    return ParseResult()


def received(hit):
    kind, _, boundary = hit.headers.get("Content-Type", "").partition("; boundary=")
    body = hit.body.replace(boundary.encode(), b"BOUNDARY") if boundary else hit.body
    return hit.method, hit.path, kind, body, hit.headers["Origin"], hit.headers["Referer"]


@pytest.fixture
def tab(chromium):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser.new_page()
        browser.close()


def sent_from(web, seed):
    referer = f"{web.origin}/form/{seed}"
    hits = [hit for hit in web.hits() if hit.headers["Referer"] == referer]
    return [received(hit) for hit in hits if hit.path != "/favicon.ico"]


def test_a_server_gets_the_same_request_as_from_chromium(web, tab):
    web.otherwise = "sent"
    for seed in range(SEEDS):
        web[f"/form/{seed}"] = Forms(seed).page()
        tab.goto(f"{web.origin}/form/{seed}")
        with tab.expect_navigation():
            tab.evaluate("go.form.requestSubmit(go)")
    expected = {seed: sent_from(web, seed) for seed in range(SEEDS)}
    web.log.clear()
    starts = [Request(f"{web.origin}/form/{seed}", submit) for seed in range(SEEDS)]
    assert skitter.crawl(Site(starts, submit), rate=0).counts.failed == 0
    for seed in range(SEEDS):
        assert len(expected[seed]) == 1
        assert sent_from(web, seed) == expected[seed], web.pages[f"/form/{seed}"]
