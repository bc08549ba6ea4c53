import os

import scrapy
from scrapy.exceptions import CloseSpider


class Members(scrapy.Spider):
    name = "members"

    async def start(self):
        yield scrapy.Request(f"{self.base}wp-login.php?redirect_to=/", self.log_in)

    def log_in(self, response):
        fields = {"log": "admin", "pwd": os.environ["PASSWORD"]}
        yield scrapy.FormRequest.from_response(
            response, formid="loginform", formdata=fields, callback=self.check
        )

    def check(self, response):
        if response.css("#login_error"):
            raise CloseSpider("the password was refused")
        yield scrapy.Request(self.base, dont_filter=True)

    def parse(self, response):
        for article in response.css("main article"):
            yield {
                "title": article.css("h2").xpath("normalize-space()").get(),
                "url": response.urljoin(article.css("h2 a::attr(href)").get()),
            }
        yield from response.follow_all(css="a.next")
