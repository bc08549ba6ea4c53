from skitter import Request, Site, parse_date, parse_price


def parse_list(page):
    for post in page.each("main article", url="h2 a::attr(href)", title="h2", day="time"):
        yield Request(post["url"], parse_post, {"post": post | {"day": parse_date(post["day"])}})
    yield from page.follow("a.next", parse_list)


def parse_post(page, post):
    fields = page.fields(price=".price ins", intro=".entry-content p", tags=[".tags-links a"])
    sku, stock = page.structured("Product")[0]["sku"], page.script_data("product")["stock"]
    yield post | fields | {"price": parse_price(fields["price"]), "sku": sku, "stock": stock}


site = Site("{base}", parse_list)
