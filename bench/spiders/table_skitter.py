from skitter import Site


def parse_category(page):
    yield from page.follow("#mw-pages li a", parse_town)


def parse_town(page):
    for row in page.table("table.wikitable"):
        yield page.fields(town="h1") | row


site = Site("{base}index.php/Category:Odd_towns", parse_category)
