import json
from datetime import datetime

import scrapy
from price_parser import Price


class Posts(scrapy.Spider):
    name = "posts"

    async def start(self):
        yield scrapy.Request(self.base)

    def parse(self, response):
        for article in response.css("main article"):
            post = {
                "url": response.urljoin(article.css("h2 a::attr(href)").get()),
                "title": article.css("h2").xpath("normalize-space()").get(),
                "day": datetime.strptime(article.css("time::text").get(), "%B %d, %Y").date(),
            }
            yield response.follow(post["url"], self.parse_post, cb_kwargs={"post": post})
        yield from response.follow_all(css="a.next")

    def parse_post(self, response, post):
        data = json.loads(response.css('script[type="application/ld+json"]::text').get())
        yield post | {
            "price": Price.fromstring(response.css(".price ins").xpath("string()").get()).amount,
            "intro": response.css(".entry-content p").xpath("normalize-space()").get(),
            "tags": response.css(".tags-links a::text").getall(),
            "sku": next(each["sku"] for each in data["@graph"] if each["@type"] == "Product"),
            "stock": int(response.css("script::text").re_first(r"product = .*stock: (\d+)")),
        }
