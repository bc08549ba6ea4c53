"""books.toscrape.com, a public site made for practising scraping."""

from decimal import Decimal

from skitter import Page, ParseResult, Site

STARS = {"One": 1, "Two": 2, "Three": 3, "Four": 4, "Five": 5}


def parse_list(page: Page) -> ParseResult:
    """Follow each book on a page of the catalogue, and the link to the next page."""
    books = page.follow("article.product_pod h3 a", parse_book)
    return ParseResult(requests=books + page.follow("li.next a", parse_list))


def parse_book(page: Page) -> ParseResult:
    """Read one book."""
    facts = {row.css("th::text").get(): row.css("td::text").get() for row in page.css("table tr")}
    rating = page.css(".product_main .star-rating::attr(class)").re_first(r"star-rating (\w+)", "")
    price = page.css(".product_main .price_color::text").re_first(r"[\d.]+")
    book = {
        "upc": facts.get("UPC"),
        "title": page.css("h1::text").get(),
        "category": page.css(".breadcrumb li:nth-child(3) a::text").get(),
        "price": Decimal(price) if price else None,
        "stars": STARS.get(rating),
        "availability": facts.get("Availability"),
        "description": page.css("#product_description + p::text").get(),
        "url": page.url,
    }
    return ParseResult(items=[book])


site = Site("https://books.toscrape.com/", parse_list, key="upc")
