"""Visible text beside Chromium's innerText, on seeded random markup."""

import itertools
import random

from page.content.text import title_of, visible_text
from page.page import Page

# <search> and <datalist> are left out, as Chromium mends their missing end tags in its own way.
BLOCKS = (
    "div p center legend fieldset figure figcaption h1 h3 ul ol li dl dt dd blockquote address "
    "section article nav main form pre menu hgroup"
)
INLINE = "span b em a code label font sub x-widget"
UNSEEN = "noscript template iframe script style dialog textarea video"
ATTRIBUTES = [
    " hidden",
    " popover",
    ' style="display:none"',
    ' style="color:red; display : NONE !important"',
    ' style="display:block"',
    ' style="--display:none"',
    *[""] * 20,
]


def random_markup(dice, words, depth=0):
    def inner():
        return random_markup(dice, words, depth + 1)

    def space():
        return dice.choice(["", "", " ", "\n", " \t "])

    markup = ""
    for _ in range(dice.randint(1, 4)):
        kind = dice.random() if depth < 4 else 0
        if kind < 0.4:
            markup += f"{space()}w{next(words)}{space()}"
        elif kind < 0.47:
            markup += dice.choice(
                ["<br>", "<hr>", "<title>t</title>", "<!-- x -->", "<input value=x>"]
            )
        elif kind < 0.5:
            markup += f" <svg><title>x</title><text>w{next(words)}</text></svg> "
        elif kind < 0.56:
            rows = (f"<tr><td>{inner()}</td><td>{inner()}</td></tr>" for _ in range(2))
            markup += f"<table>{''.join(rows)}</table>"
        else:
            tag = dice.choice(dice.choice([BLOCKS, BLOCKS, INLINE, INLINE, UNSEEN]).split())
            attribute = "" if tag in UNSEEN.split() else dice.choice(ATTRIBUTES)
            end = f"</{tag}>" if dice.random() < 0.95 else ""
            markup += f"<{tag}{attribute}>{inner()}{end}"
    return markup


def lines_of(text):
    return [words for line in text.splitlines() if (words := line.split())]


def test_words_and_lines_are_those_of_chromium(chromium):
    from playwright.sync_api import sync_playwright

    dice = random.Random(15)
    pages = [f"<!doctype html>{random_markup(dice, itertools.count())}" for _ in range(400)]
    show = """pages => pages.map(markup => {
        document.open(); document.write(markup); document.close();
        return [document.body.innerText, document.title];
    })"""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        shown = browser.new_page().evaluate(show, pages)
        browser.close()
    for markup, (text, title) in sorted(zip(pages, shown, strict=True), key=lambda p: len(p[0])):
        document = Page("http://site.example/", markup).document
        assert lines_of(visible_text(document)) == lines_of(text), markup
        assert (title_of(document) or "") == title, markup
