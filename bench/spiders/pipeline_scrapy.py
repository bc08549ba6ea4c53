from decimal import Decimal

import scrapy
from price_parser import Price
from pydantic import BaseModel, Field, ValidationError
from scrapy.exceptions import DropItem


class Product(BaseModel):
    name: str
    price: Decimal = Field(lt=3000)


class Validate:
    def process_item(self, item):
        try:
            return Product(name=item["name"], price=Price.fromstring(item["price"]).amount)
        except ValidationError as error:
            raise DropItem(str(error)) from None


class Products(scrapy.Spider):
    name = "products"
    custom_settings = {"ITEM_PIPELINES": {Validate: 100}}  # noqa: RUF012

    async def start(self):
        yield scrapy.Request(self.base)

    def parse(self, response):
        yield from response.follow_all(css="h2.entry-title a", callback=self.parse_post)
        yield from response.follow_all(css="a.next")

    def parse_post(self, response):
        yield {
            "name": response.css("h1.entry-title::text").get(),
            "price": response.css(".price ins").xpath("string()").get(),
        }
