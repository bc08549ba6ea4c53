"""Visible text, the choice of main content, and Markdown."""

import random
import re

import pytest

from page.content import main_content
from page.content.markdown import to_markdown
from page.content.text import title_of, visible_text
from page.page import Page

URL = "https://site.example/docs/page"
PROSE = (
    "The river rose through the night, and by morning the lower field was under water. "
    "Nobody in the village could remember a wetter spring, though several of them tried."
)
MENU = "".join(f'<li><a href="/{n}">Menu entry {n}</a></li>' for n in range(12))
CODE = "def f(x):\n\tif x < 1:  # ``` *a*\n\n\n        return  '\xa0'"


def document(markup):
    return Page(URL, markup).document


def markdown(markup):
    return to_markdown(document(markup), URL)


def paragraphs(count, word="Paragraph"):
    return "".join(f"<p>{word} {n}. {PROSE}</p>" for n in range(count))


def framed(content, style):
    """The content in a site's frame, which names its parts by tags, by classes or not at all."""
    legal = "Copyright 2024 Acme. <a href=/terms>Terms</a> <a href=/privacy>Privacy</a>"
    frames = {
        "tags": f"<nav><ul>{MENU}</ul></nav><main>{content}</main>"
        f"<aside>{paragraphs(9, 'Aside')}</aside><footer>{legal}</footer>",
        "classes": f'<div class="menu"><ul>{MENU}</ul></div><div class="content">{content}</div>'
        f'<div class="sidebar">{paragraphs(1, "Aside")}</div><div id="footer">{legal}</div>',
        "nothing": f"<div><ul>{MENU}</ul></div><div>{content}</div><div>{legal}</div>",
    }
    return Page(URL, f"<!doctype html><title>Floods</title>{frames[style]}")


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<center>a</center><center>b</center><legend>c</legend><figure>d</figure>", "a\nb\nc\nd"),
        ("<p>a <b> b</b>c<br> d</p><p>e", "a bc\nd\n\ne"),
        ("<table><tr><td>a<td>b<tr><th>c<td>d</table>", "a\tb\nc\td"),
        ("<table><tr><td>a<td><td>c<tr><td><td>e<td></table>", "a\t\tc\n\te"),
        ("a<pre>  b\n\n <i>c</i><br>d</pre>e", "a\n  b\n\n c\nd\ne"),
        ('<div style="white-space: pre-wrap">a\n  b</div>', "a\n  b"),
        ("<noscript>x</noscript><p>a<noscript><p>x</p></noscript>b", "ab"),
        ("a<template>x</template><iframe>x</iframe><textarea>x</textarea><!--x-->", "a"),
        ('<p hidden>x<p style="color:red;DISPLAY: none">x<dialog>x</dialog>', ""),
        ("<dialog open>a</dialog><details><summary>b</summary>c</details>", "a\nb\nc"),
        ("<svg><title>x</title><desc>x</desc><text>a</text></svg>", "a"),
        ("<p>a <symbol> b <math><mi>c</mi><annotation>x</annotation></math>", "a b c"),
        ('<body style="display:none">a<div hidden id="S:1">b</div>', "a\nb"),
    ],
)
def test_visible_text(markup, text):
    assert visible_text(document(markup)) == text


def test_an_element_that_is_asked_for_is_shown_even_if_it_is_hidden():
    tree = document("<p hidden>a <b>b</b><pre>c\n d</pre><script>e</script>")
    assert [visible_text(each) for each in tree.select("p, pre, script")] == ["a b", "c\n d", "e"]


def test_the_title_is_never_that_of_an_svg():
    assert title_of(document("<svg><title>icon</title></svg>")) is None
    assert title_of(document("<template><title>later</title></template>")) is None
    assert title_of(document("<svg><title>icon</title></svg><title> A\n b </title>")) == "A b"


@pytest.mark.parametrize("style", ["tags", "classes", "nothing"])
def test_an_article_is_kept_whole_and_its_frame_is_not(style):
    page = framed(
        f"<h1>Floods</h1>{paragraphs(3)}<h2>Levels</h2>"
        "<table><tr><th>Day<th>Metres<tr><td>1<td>2.5</table>"
        f'<ul><li><a href="map">Map</a><li>Boats</ul><p><img src="a.png" alt="A field"></p>'
        f"<pre>x = 1\n  y</pre>{paragraphs(2, 'Later')}<ol><li>one<li>two</ol>",
        style,
    )
    text = page.main_text()
    assert text.startswith(f"Floods\n\nParagraph 0. {PROSE}\n\nParagraph 1.")
    assert "Levels\nDay\tMetres\n1\t2.5\nMap\nBoats\n\nx = 1\n  y\n\nLater 0." in text
    assert text.endswith("one\ntwo")
    assert page.markdown().startswith("# Floods\n\nParagraph 0.")
    assert (
        "## Levels\n\n| Day | Metres |\n| --- | --- |\n| 1 | 2.5 |\n\n"
        "- [Map](https://site.example/docs/map)\n- Boats\n\n"
        "![A field](https://site.example/docs/a.png)\n\n```\nx = 1\n  y\n```"
    ) in page.markdown()
    assert not re.search("Menu|Aside|Copyright", text + page.markdown())


@pytest.mark.parametrize("style", ["tags", "classes", "nothing"])
def test_an_index_gives_its_links(style):
    links = "".join(f'<li><a href="c{n}">Chapter number {n}</a>' for n in range(40))
    page = framed(f"<h1>Contents</h1><ul>{links}</ul>", style)
    assert page.main_text().count("Chapter number") == 40
    assert page.markdown().count("](https://site.example/docs/c") == 40


@pytest.mark.parametrize("name", ["sidebar", "comments", "related-posts", "footer"])
@pytest.mark.parametrize("count", [3, 7])
def test_prose_beside_the_article_is_left_out_if_its_name_says_what_it_is(name, count):
    beside = f'<div class="{name}">{paragraphs(count // 3, "Aside")}</div>'
    text = Page(URL, f"<div><h1>Floods</h1>{paragraphs(count)}</div>{beside}").main_text()
    assert (text.count("Paragraph"), text.count("Aside")) == (count, 0)


def test_a_short_main_part_wins_over_a_long_sidebar():
    page = framed('<h1>Oak stool</h1><span>S1</span><p class="price">4.50</p>', "tags")
    assert page.main_text() == "Oak stool\nS1\n\n4.50"


@pytest.mark.parametrize(
    "markup",
    [
        "Hi",
        "<a href=x>Hi</a>",
        "<nav>Hi</nav>",
        "<footer class=footer>Hi</footer>",
        "<main></main><div class=sidebar>Hi</div>",
        "<noscript>Please turn on JavaScript.</noscript>Hi",
    ],
)
def test_a_short_page_is_never_emptied(markup):
    page = Page(URL, markup)
    assert page.main_text() == "Hi"
    assert "Hi" in page.markdown()


@pytest.mark.parametrize("markup", ["", " ", "<script>x</script>", "<frameset></frameset>"])
def test_a_page_without_text_has_no_content(markup):
    assert (Page(URL, markup).main_text(), Page(URL, markup).markdown()) == ("", "")


@pytest.mark.parametrize("tag", ["header", "nav", "aside"])
def test_a_missing_end_tag_does_not_lose_the_page(tag):
    page = Page(URL, f"<p>Hello</p><{tag}><ul>{MENU}</ul><div><h1>Floods</h1>{paragraphs(5)}</div>")
    assert page.main_text().count(PROSE) == 5


def test_a_page_that_scripts_draw_gives_what_it_holds_for_readers_without_them():
    page = Page(URL, f"<div id=app></div><noscript><h1>Topic</h1>{paragraphs(5)}</noscript>")
    assert page.main_text().count(PROSE) == page.markdown().count(PROSE) == 5
    assert visible_text(page.document) == ""


def test_the_headline_of_an_article_is_in_its_markdown_but_not_in_its_text():
    mark = '<meta property="og:type" content="article">'
    page = Page(URL, f"{mark}<article><h1>Floods</h1>{paragraphs(4)}</article>")
    assert page.main_text().startswith("Paragraph 0.")
    assert page.markdown().startswith("# Floods\n\nParagraph 0.")


def test_an_image_stays_whatever_becomes_of_its_caption():
    figure = (
        '<figure><img src="/a.png"><figcaption class="credit">Photo: Acme</figcaption></figure>'
    )
    page = framed(paragraphs(3) + figure + paragraphs(3, "Later"), "tags")
    assert "![](https://site.example/a.png)" in page.markdown()


def test_the_blocks_are_chosen_once_and_the_tree_is_not_changed(monkeypatch):
    calls, choose = [], main_content.choose_blocks
    monkeypatch.setattr(main_content, "choose_blocks", lambda *a: calls.append(1) or choose(*a))
    page = framed(f"{paragraphs(3)}<pre>a</pre><a href=x>b</a><center hidden>c</center>", "tags")
    before = page.document.html
    page.markdown(), page.main_text(), to_markdown(page.document, URL)
    assert (len(calls), page.document.html) == (1, before)


HIGHLIGHTERS = {
    "Sphinx": '<div class="highlight-python notranslate"><div class="highlight"><pre>'
    '<span class="linenos">1</span>{}\n</pre><button class="copybtn">Copy</button></div></div>',
    "MkDocs": '<div class="language-python highlight"><table class="highlighttable"><tr>'
    '<td class="linenos"><div class="linenodiv"><pre>1\n2</pre></div></td><td class="code"><div>'
    '<pre><button class="md-clipboard">x</button><code>{}\n</code></pre></div></td></table></div>',
    "GitHub": '<div class="highlight highlight-source-python"><pre>{}</pre>'
    "<clipboard-copy>Copied!</clipboard-copy></div>",
    "GitHub's API": '<pre lang="python"><code>{}</code></pre>',
    "Prism": '<pre class="line-numbers language-python"><code>{}'
    '<span class="line-numbers-rows"><span></span></span></code></pre>',
    "highlight.js": '<pre><code class="hljs language-python">{}</code></pre>',
    "MediaWiki": '<div class="mw-highlight mw-highlight-lang-python"><pre>{}</pre></div>',
    "Pandoc": '<pre class="sourceCode python"><code class="sourceCode python">{}</code></pre>',
}


@pytest.mark.parametrize("name", HIGHLIGHTERS)
def test_code_is_exact_and_has_its_language(name):
    block = HIGHLIGHTERS[name].format(CODE.replace("<", "&lt;"))
    assert markdown(block) == f"````python\n{CODE}\n````"
    page = framed(paragraphs(2) + block, "tags")
    assert page.markdown().endswith(f"tried.\n\n````python\n{CODE}\n````")
    assert page.main_text().endswith(f"tried.\n\n{CODE}")


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ('<h2>A&nbsp;b<a class="headerlink" href="#a">¶</a></h2>', "## A b"),
        ('<p>See <a href="#a">#1</a>', f"See [#1]({URL}#a)"),
        ('<a href=" java\nscript:x()">a</a> <img src="data:,x"><a href=b></a>', "a"),
        ('<img src="data:,x" data-src="//cdn.example/a.png">', "![](https://cdn.example/a.png)"),
        ("<a href=/a><h2>A</h2><p>b</p></a>", "## [A](https://site.example/a)\n\nb"),
        ("<center>a</center><center>b</center><p hidden>x<noscript>x</noscript>", "a\n\nb"),
        ("<p># a &lt;script&gt; *b*", r"\# a \<script> \*b\*"),
        ('<div class="language-en"><div><pre><div>a</div><div>b</div></pre>', "```\na\nb\n```"),
        ("<table><tr><td><h2>A</h2><td><p>b</table>", "## A\n\nb"),
        (
            "<table><tr><th>a<th>b<tr><td hidden>x<td>c</table>",
            "| a | b |\n| --- | --- |\n|  | c |",
        ),
        (
            "<table onclick=x><tr><th rowspan=2>a<th colspan=2>b<tr><td>c<td>d|e</table>",
            "| a | b |  |\n| --- | --- | --- |\n|  | c | d\\|e |",
        ),
    ],
)
def test_markdown(markup, expected):
    assert markdown(markup) == expected


def test_markdown_of_an_element_and_under_a_base():
    pre = document('<p>a<pre class="lang-sh">ls</pre>').select_one("pre")
    assert to_markdown(pre, URL) == "```sh\nls\n```"
    assert Page(URL, "<base href=/b/><a href=c>d</a>").markdown() == "[d](https://site.example/b/c)"


HOSTILE = {
    "deep": "<div>word " * 3000,
    "deep tables": "<table><tr><td>word " * 1000,
    "deep code": "<pre>word " * 2000,
    "deep quotes": "<blockquote><ul><li>word " * 1000,
    "spans": "<table>" + "<tr><td colspan=1000 rowspan=9999>word" * 1000,
    "ragged": "<table><tr>" + "<th>word" * 2000 + "<tr><td>word" * 2000,
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_page_keeps_its_words_and_grows_no_more_than_a_little(name):
    page = Page(URL, markup := HOSTILE[name])
    assert visible_text(page.document).count("word") == markup.count("word")
    whole = to_markdown(page.document, URL)
    assert whole.count("word") == markup.count("word")
    assert len(whole) < 20 * len(markup)
    assert "word" in page.main_text()
    assert "word" in page.markdown()


SOUP = (
    "div p main nav footer aside article h1 h2 ul li table tr td th pre a b br figure figcaption "
    "dl dd form header section span button caption svg template noscript center"
)


def test_text_and_markdown_hold_the_same_visible_words_of_any_page():
    dice, tags = random.Random(15), SOUP.split()
    attributes = ["", "", "", " hidden", " class=sidebar", " href=/x", " colspan=2", " role=main"]
    for _ in range(400):
        markup = ""
        for n in range(dice.randrange(60)):
            markup += dice.choice(
                [
                    f"<{dice.choice(tags)}{dice.choice(attributes)}>",
                    f"</{dice.choice(tags)}>",
                    f" w{n} " + dice.choice(["", "", "so it goes. " * 9]),
                ]
            )
        page = Page(URL, markup)
        shown, text, written = (
            re.findall(r"w\d+", each)
            for each in (visible_text(page.document), page.main_text(), page.markdown())
        )
        assert sorted(text) == sorted(written), markup
        assert bool(text) >= bool(shown), markup
        if "noscript" not in markup:
            assert text == [word for word in shown if word in text], markup


def test_a_page_with_a_great_many_blocks_loses_only_its_marked_frame(monkeypatch):
    monkeypatch.setattr("page.content.choice.MAX_BLOCKS", 100)
    lines = [f"line {n}" for n in range(101)]
    markup = "<nav>Menu</nav>" + "".join(f"<div class=ad>{line}</div>" for line in lines)
    assert Page("http://a.test/", markup).main_text().split("\n") == lines
