import scrapy


def grid(table):
    slots = {}
    for y, row in enumerate(table.css("tr")):
        x = 0
        for cell in row.css("th, td"):
            while (y, x) in slots:
                x += 1
            for down in range(int(cell.attrib.get("rowspan", 1))):
                for across in range(int(cell.attrib.get("colspan", 1))):
                    slots[y + down, x + across] = cell.xpath("normalize-space()").get()
    height, width = max(slots)
    return [[slots[y, x] for x in range(width + 1)] for y in range(height + 1)]


class Towns(scrapy.Spider):
    name = "towns"

    async def start(self):
        yield scrapy.Request(f"{self.base}index.php/Category:Odd_towns")

    def parse(self, response):
        yield from response.follow_all(css="#mw-pages li a", callback=self.parse_town)

    def parse_town(self, response):
        first, second, *rows = grid(response.css("table.wikitable")[0])
        names = [" / ".join(dict.fromkeys(pair)) for pair in zip(first, second, strict=True)]
        town = response.css("h1").xpath("normalize-space()").get()
        for row in rows:
            yield {"town": town} | dict(zip(names, row, strict=True))
