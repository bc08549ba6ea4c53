import scrapy


class Api(scrapy.Spider):
    name = "api"

    async def start(self):
        yield scrapy.Request(f"{self.base}wp-json/wp/v2/posts?per_page=7")

    def parse(self, response, number=1):
        for post in response.json():
            yield {"id": post["id"], "title": post["title"]["rendered"], "page": number}
        if number < int(response.headers["X-WP-TotalPages"]):
            url = f"?per_page=7&page={number + 1}"
            yield response.follow(url, cb_kwargs={"number": number + 1})
