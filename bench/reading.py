"""CPU time of the helpers that read a page, each beside the usual library for its job.

pip install chompjs extruct pandas
python -m bench.reading
"""

import io
import json
import time
from statistics import median

import chompjs
import dateparser
import extruct
import pandas
import parsel
import price_parser

from skitter import Page, parse_date, parse_price

URL = "https://shop.example/"
ROUNDS = 7
SECONDS = 0.1  # of each contender in a round
SYNTAXES = ["json-ld", "microdata", "opengraph"]


def shop(count):
    """Return a page with this many cards, table rows, offers and variants in a script."""
    numbers = range(count)
    cards = "".join(
        f"<article><h2>The <b>Lamp</b> {n}</h2><a href=/p/{n}>More</a><p class=price>${n}.99</p>"
        f"<p>{'Some words about it. ' * 10}</p></article>"
        for n in numbers
    )
    rows = "".join(f"<tr><td><a href=/s>{n}</a><td>kg<td colspan=2>{n}</tr>" for n in numbers)
    product = {"@type": "Product", "offers": [{"@type": "Offer", "price": n} for n in numbers]}
    variants = ", ".join(f"{{id: {n}, name: 'Lamp {n}', sold: false}}" for n in numbers)
    return f"""<html><head><meta property=og:title content=Lamps>
        <script type=application/ld+json>{json.dumps(product)}</script></head><body><h1>Lamps</h1>
        <p itemscope itemtype=https://schema.org/Brand><b itemprop=name>Lux</b></p>{cards}
        <table><tr><th>A<th>B<th>C<th>D</tr>{rows}</table>
        <script>var product = {{variants: [{variants}]}};</script></body></html>"""


def with_parsel(root):
    return {
        "name": root.css("h2").xpath("normalize-space()").get(),
        "price": root.css(".price::text").get(),
        "url": root.css("a::attr(href)").get(),
    }


def with_chompjs(html):
    return chompjs.parse_js_object(parsel.Selector(html).css("body script::text").get())


FIELDS = {"name": "h2", "price": ".price", "url": "a::attr(href)"}
# Each starts from the page's text, so building a tree is timed too.
ON_PAGES = {
    "`fields` | parsel": (
        lambda html: Page(URL, html).fields(**FIELDS),
        lambda html: with_parsel(parsel.Selector(html)),
    ),
    "`each` | parsel": (
        lambda html: Page(URL, html).each("article", **FIELDS),
        lambda html: [with_parsel(row) for row in parsel.Selector(html).css("article")],
    ),
    "`table` | pandas.read_html": (
        lambda html: Page(URL, html).table(),
        lambda html: pandas.read_html(io.StringIO(html))[0],
    ),
    "`structured` | extruct": (
        lambda html: Page(URL, html).structured(),
        lambda html: extruct.extract(html, URL, syntaxes=SYNTAXES),
    ),
    "`script_data` | parsel and chompjs": (
        lambda html: Page(URL, html).script_data("product"),
        with_chompjs,
    ),
}
ON_TEXTS = {
    "`parse_price` | price-parser": (
        (parse_price, price_parser.parse_price),
        ["$19.99", "Now only 1.299,00 € with free delivery"],
    ),
    "`parse_date` | dateparser": (
        (parse_date, lambda text: dateparser.parse(text, languages=["en", "de"])),
        ["2024-03-05", "Dienstag, 5. März 2024 10:30"],
    ),
}


def compare(contenders, text):
    """Return each one's median microseconds. They take turns, so that noise hits both."""
    times = [[] for _ in contenders]
    for run in contenders:
        assert run(text) is not None  # imports are not timed
    for _ in range(ROUNDS):
        for run, own in zip(contenders, times, strict=True):
            started, calls = time.process_time(), 0
            while time.process_time() - started < SECONDS:
                for _ in range(5):
                    run(text)
                calls += 5
            own.append((time.process_time() - started) / calls)
    return " | ".join(f"{median(own) * 1e6:,.0f}" for own in times)


if __name__ == "__main__":
    pages = [shop(20), shop(1000)]
    print(f"The pages have {len(pages[0]):,} and {len(pages[1]):,} characters.\n")
    print("| Helper | Peer | Small: ours | peer | Large: ours | peer |")
    print("| --- | --- | --: | --: | --: | --: |")
    cases = {name: (pair, pages) for name, pair in ON_PAGES.items()} | ON_TEXTS
    for name, (contenders, texts) in cases.items():
        print(f"| {name} | {' | '.join(compare(contenders, text) for text in texts)} |")
