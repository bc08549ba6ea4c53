"""One shop in any number of seeded designs, for measuring and testing `learn` and `repair`."""

import json
import random
from html import escape

PRODUCTS, PER_PAGE = 36, 12
FIELDS = ("name", "price", "sku", "brand", "weight", "stock", "summary", "tags")
WORDS = "oak brass linen amber slate cedar ivory copper wool fern clay glass moss iron".split()  # noqa: SIM905
THINGS = ["Lamp", "Desk", "Chair", "Shelf", "Rug", "Vase", "Clock"]
LABELS = {
    "price": ["Price", "Our price", "Now"],
    "sku": ["SKU", "Item no.", "Product code"],
    "brand": ["Brand", "Made by", "Maker"],
    "weight": ["Weight", "Shipping weight"],
    "stock": ["Availability", "Status"],
    "tags": ["Tags", "Filed under"],
    "summary": ["About", "Description"],
}


def product(n, *, is_later=False):
    """Later, a fifth of the prices and of the stock have changed."""
    dice = random.Random(n)
    has_changed = is_later and n % 5 == 0
    price = dice.randrange(900, 250_000)
    stock = ["In stock", "Sold out", "Ships in 3 days"]
    return {
        "name": f"{dice.choice(WORDS).title()} {dice.choice(THINGS)} & {dice.choice(WORDS)} {n}",
        "price": f"${(price * 0.8 if has_changed else price) / 100:,.2f}",
        "was": f"${(price if has_changed else price * 1.2) / 100:,.2f}" if n % 5 < 2 else "",
        "sku": f"{dice.choice('ABCD')}-{dice.randrange(1000, 9999)}",
        "brand": f"{dice.choice(WORDS[:5]).title()} Works",
        "colour": dice.choice(WORDS) if n % 3 == 0 else "",  # it moves the other facts down
        "weight": f"{dice.randrange(1, 400) / 10} kg",
        "stock": stock[(n + has_changed) % 3],
        "summary": " ".join(dice.choices(WORDS, k=14)).capitalize() + ".",
        "tags": dice.sample(WORDS, dice.randrange(2, 5)),
    }


class Design:
    """Chooses class names, markup and order. `without` names a field that it does not show."""

    def __init__(self, seed, *, is_later=False, without=None):
        self.seed, self.is_later, self.without = seed, is_later, without

    def pick(self, what, choices):
        return random.Random(f"{self.seed} {what}").choice(choices)

    def css(self, name):
        dice = random.Random(f"{self.seed} {name}")
        noise = "".join(dice.choices("abcdefxyz", k=2)) + str(dice.randrange(10))
        styles = [
            name,
            f"product-{name}",
            f"pdp__{name} mt-2",
            f"css-{dice.randrange(10)}{noise}{noise[::-1]}",
            f"Item_{name}__{noise}Q{noise[0]}",
            dice.choice(["text-sm", "mt-4 font-bold", "col-6", "flex gap-2"]),
        ]
        return f'class="{self.pick("names", styles)}"'

    def page(self, path):
        """Return the markup at a path, or None."""
        kind, _, number = path.strip("/").partition("/")
        if kind == "item" and int(number) < PRODUCTS:
            return self.item(int(number))
        return self.list(int(number or 1)) if kind in ("", "page") else None

    def frame(self, title, content):
        brands = "".join(f'<li><a href="/brand/{w}">{w.title()} Works</a>' for w in WORDS[:5])
        logo = self.pick("logo", ["div", "div", "h1"])
        box = self.pick("box", ["main", 'div id="content"', "div"])
        return (
            f"<!doctype html><meta charset=utf-8><title>{title} | Corner Shop</title><body>"
            f"<header><{logo}>Corner Shop</{logo}><nav><ul>{brands}</ul></nav></header>"
            f"<{box}>{content}</{box.split()[0]}><footer>Free delivery from $50.00</footer>"
        )

    def card(self, n):
        p, tag = product(n, is_later=self.is_later), self.pick("card", ["article", "li", "div"])
        h = self.pick("card heading", ["h2", "h3", "p"])
        return (
            f'<{tag} {self.css("card")}><a href="/item/{n}"><img src="/{n}.png"></a>'
            f'<{h} {self.css("title")}><a href="/item/{n}">{escape(p["name"])}</a></{h}>'
            f'<span {self.css("price")}>{p["price"]}</span><a href="/cart/{n}">Buy</a></{tag}>'
        )

    def list(self, number):
        last = PRODUCTS // PER_PAGE
        cards = "".join(map(self.card, range((number - 1) * PER_PAGE, number * PER_PAGE)))
        urls = {n: f"/page/{n}" if n > 1 else "/" for n in range(last + 2)}
        style = self.pick("pager", ["rel", "words", "arrow", "class"])
        back = f'<a href="{urls[number - 1]}">Back</a>' * (number > 1)
        onward = {
            "rel": '<a rel="next" href="{}">More</a>',
            "words": '<a href="{}">Next page</a>',
            "arrow": '<a href="{}">»</a>',
            "class": '<span class="next"><a href="{}">›</a></span>',
        }[style].format(urls[number + 1]) * (number < last)
        grid, pager = self.css("grid"), self.css("pager")
        return self.frame("All", f"<div {grid}>{cards}</div><div {pager}>{back}{onward}</div>")

    def fact(self, name, value, style):
        label = self.pick(name, LABELS.get(name, [name.title()]))
        return {
            "table": f"<tr><th>{label}</th><td>{value}</td></tr>",
            "old table": f"<tr><td><b>{label}:</b></td><td><font size=2>{value}</font></td></tr>",
            "dl": f"<dt>{label}</dt><dd>{value}</dd>",
            "inline": f"<li>{label}: {value}</li>",
            "bold": f"<li><strong>{label}:</strong>\n {value}</li>",
            "spans": f"<div><span>{label}</span> <span {self.css(name)}>{value}</span></div>",
        }[style]

    def item(self, n):
        p = product(n, is_later=self.is_later)
        name, first = escape(p["name"]), escape(p["name"]).partition(" ")
        price = self.pick("price", [p["price"], f"<sup>$</sup>{p['price'][1:]}"])
        was = self.pick("was", ["<del>{}</del> ", '<span class="old-price">{}</span> ', "Was {} "])
        tags = " ".join(f'<a href="/tag/{tag}">{tag}</a>' for tag in p["tags"])
        style = self.pick("facts", ["table", "old table", "dl", "inline", "bold", "spans"])
        order = ["sku", "brand", "weight", "stock"]
        random.Random(self.seed).shuffle(order)
        shown = [f for f in ("colour", *order) if p[f] and f != self.without]
        box = {"table": "table", "old table": "table", "dl": "dl", "spans": "div"}.get(style, "ul")
        title = self.pick("title", [name, f"<b>{first[0]}</b> {first[2]}"])
        heading = self.pick("heading", ["h1", "h1", "h2"])
        facts = "".join(self.fact(f, p[f], style) for f in shown)
        parts = [
            f"<p {self.css('offer')}>{was.format(p['was']) * bool(p['was'])}"
            f"<span {self.css('price')}>{price}</span></p>",
            f"<{box} {self.css('facts')}>{facts}</{box}>",
            f"<section {self.css('summary')}><h3>About</h3><p>{p['summary']}</p></section>",
            f"<div {self.css('tags')}><span>Tags:</span> {tags}</div>",
        ]
        random.Random(self.seed + 1).shuffle(parts)
        data = json.dumps({"@type": "Product", "name": p["name"]})
        script = self.pick("data", ["", f'<script type="application/ld+json">{data}</script>'])
        related = "".join(self.card((n + step) % PRODUCTS) for step in (1, 2))
        blocks = [
            f"<div {self.css('detail')}><{heading} {self.css('title')}>{title}</{heading}>"
            f"{''.join(parts)}</div>{script}",
            f"<div {self.css('related')}><h4>You may also like</h4>{related}</div>",
        ]
        return self.frame(name, "".join(self.pick("related", [blocks, blocks, blocks[::-1]])))
