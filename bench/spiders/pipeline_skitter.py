from decimal import Decimal

from pydantic import BaseModel, Field

from skitter import Site, parse_price


class Product(BaseModel):
    name: str
    price: Decimal = Field(lt=3000)


def parse_list(page):
    yield from page.follow("h2.entry-title a", parse_post)
    yield from page.follow("a.next", parse_list)


def parse_post(page):
    yield page.fields(name="h1.entry-title", price=".price ins")


def validate(item):
    return Product(name=item["name"], price=parse_price(item["price"]))


site = Site("{base}", parse_list, pipeline=[validate])
