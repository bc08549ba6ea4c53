from skitter import Request, Site


def parse(page, number=1):
    for post in page.json():
        yield {"id": post["id"], "title": post["title"]["rendered"], "page": number}
    if number < int(page.headers["X-WP-TotalPages"]):
        yield Request(f"?per_page=7&page={number + 1}", parse, {"number": number + 1})


site = Site("{base}wp-json/wp/v2/posts?per_page=7", parse)
