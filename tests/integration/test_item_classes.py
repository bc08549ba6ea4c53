"""Items and args of every kind of class, and items that fail validation."""

import enum
import json
import random
import uuid
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import NamedTuple

import attrs
import pydantic
import pytest

from crawler.request.parser_names import ParserNames
from crawler.request.typed_args import with_tags, without_tags
from skitter import Request
from tests.helpers import cli, crawl, read_jsonl, reasons, write
from tests.web import html


class Colour(enum.Enum):
    RED = "red"


class Maker(pydantic.BaseModel):
    site: pydantic.HttpUrl | None = None
    age: int = 0


class Model(pydantic.BaseModel):
    name: str
    price: Decimal = pydantic.Field(gt=0)
    maker: Maker = Maker()


@attrs.define
class Attrs:
    name: str
    price: Decimal = attrs.field(converter=Decimal, validator=attrs.validators.gt(0))


class Row(NamedTuple):
    name: str
    price: Decimal


@dataclass(frozen=True, slots=True)
class Data:
    name: str
    price: Decimal

    def __post_init__(self):
        if isinstance(self.price, Decimal | str) and Decimal(self.price) <= 0:
            raise ValueError("the price must be above 0")


CLASSES = [Model, Attrs, Row, Data]


def give_each_kind(page):
    for cls in CLASSES:
        yield cls(name="Lamp", price=Decimal("1.50"))
    yield {"name": "nested", "inner": [Maker(site="https://a.test/"), Attrs("a", "2")]}


def test_each_kind_of_class_is_an_item_with_its_own_type(web, queue):
    web["/"] = html()
    report = crawl(web.url, give_each_kind, queue=queue, key="name", pipeline=lambda item: item)
    for cls in CLASSES:
        [item] = report.items(cls.__name__)
        assert (item["name"], item["price"]) == ("Lamp", Decimal("1.50"))
    [nested] = report.items("items")
    assert nested["inner"] == [{"site": "https://a.test/", "age": 0}, {"name": "a", "price": "2"}]


def give_prices(page):
    yield from page.follow("a", give_prices)
    for price in page.css("b::text").getall():
        yield {"name": page.url, "price": price}


@pytest.mark.parametrize(
    ("cls", "problem"),
    [
        (Model, "Model's field price: Input should be greater than 0"),
        (Attrs, "field price: 'price' must be > 0: -1"),
        (Data, "the price must be above 0"),
    ],
)
def test_an_item_that_fails_in_the_pipeline_costs_only_itself(web, queue, cls, problem):
    web["/"], web["/a"] = html("/a", body="<b>1</b><b>-1</b><b>0</b><b>2</b>"), "<b>3</b>"
    report = crawl(web.url, give_prices, queue=queue, pipeline=lambda item: cls(**item))
    assert [int(item["price"]) for item in report.items()] == [1, 2, 3]
    assert reasons(report) == {"/": f"2 invalid items: {problem}"}
    assert (report.invalid.count, report.invalid.example) == (2, web.url)
    assert (report.filtered.count, report.status) == (0, 3)


def build_attrs(page):
    yield from page.follow("a", build_attrs)
    item = Attrs("a", page.css("b::text").get())
    item.price = page.css("i::text").get()
    yield item


def test_an_attrs_item_is_invalid_at_the_users_line_whether_it_is_made_or_changed(web):
    web["/"] = html("/made", "/changed", body="<b>1</b><i>1</i>")
    web["/made"], web["/changed"] = "<b>0</b><i>1</i>", "<b>1</b><i>0</i>"
    found = reasons(crawl(web.url, build_attrs))
    assert len(found) == 2
    for reason in found.values():
        assert reason.startswith("1 invalid item: field price: 'price' must be > 0: 0 (test_item")


def test_the_summary_names_the_page_the_field_and_the_line_and_good_data_stays(web):
    source = f"""
        import pydantic
        from skitter import Site
        class Product(pydantic.BaseModel):
            sizes: list[int]
        def parse(page):
            yield from page.follow("a", parse)
            yield Product(sizes=page.css("b::text").getall())
        site = Site({web.url!r}, parse, rate=0, output="out.jsonl")
        """
    web["/"], web["/a"] = html("/a", body="<b>1</b>"), "<b>2</b>"
    cli(write("shop.py", source))
    web["/a"] = "<b>2</b><b>large</b>"
    text = cli("shop.py", status=3).text
    assert "1 invalid item: Product's field sizes/1: Input should be a valid integer" in text
    assert f"(shop.py:8 in parse)\n      {web.url}a" in text
    assert "1 item failed validation" in text
    assert read_jsonl() == [{"sizes": [1]}, {"sizes": [2]}]


def test_an_item_that_turns_invalid_in_the_pipeline_leaves_the_good_output_alone(web):
    settings = {"pipeline": Model.model_validate, "output": "out.jsonl"}
    web["/"] = "".join(f"<b>{n}</b>" for n in range(1, 30))
    crawl(web.url, give_prices, **settings)
    web["/"] = web.pages["/"].replace(">7<", ">soon<")
    assert crawl(web.url, give_prices, **settings).alarms
    assert len(read_jsonl()) == 29


def test_invalid_items_on_many_pages_are_gaps_but_no_alarm(web):
    web["/"], web.otherwise = html(*range(9)), "<b>1</b><b>soon</b>"
    report = crawl(web.url, give_prices, pipeline=Model.model_validate)
    assert (report.invalid.count, report.alarms, report.status) == (9, [], 3)


def test_any_other_error_in_the_pipeline_still_fails_the_page(web):
    web["/"] = "<b>x</b>"
    report = crawl(web.url, give_prices, pipeline=lambda item: int(item["price"]))
    assert (report.counts.failed, report.invalid.count) == (1, 0)


# Args.

SCALARS = [
    *(None, True, 3, 1.5, "$date", "$class", Colour.RED, Decimal("1.50")),
    *(date(2025, 3, 1), datetime(2025, 3, 1, 12, tzinfo=UTC), time(9, 30)),
    Model(name="a", price=1, maker=Maker(age=3)),
]


def random_value(rng, depth=0):
    kind = rng.randrange(6 if depth < 4 else 2)
    if kind < 2:
        return rng.choice(SCALARS)
    members = [random_value(rng, depth + 1) for _ in range(rng.randrange(3))]
    if kind == 2:
        return members
    if kind == 3:
        return dict(zip(rng.sample(["$class", "fields", "a"], 3), members, strict=False))
    return rng.choice([Attrs, Row, Data])(members, Decimal(2))


@pytest.mark.parametrize("seed", range(5))
def test_any_args_come_back_from_json_as_they_were(seed):
    rng = random.Random(seed)
    for _ in range(200):
        args = {"value": random_value(rng)}
        stored = json.dumps(with_tags(args, ParserNames(give_prices), "args"))
        assert repr(without_tags(json.loads(stored), ParserNames(give_prices))) == repr(args)


class Loose(pydantic.BaseModel, extra="allow"):
    title: str = pydantic.Field(alias="name")
    name: str = pydantic.Field(alias="seller")
    _note: str = ""


class Sizes(pydantic.RootModel[list[int]]):
    pass


class Finish(enum.Flag):
    MATT = 1
    OILED = 2


@dataclass
class Box:
    side: int

    def __post_init__(self):
        self.volume = self.side**3


def test_args_keep_all_that_an_object_holds():
    loose = Loose(name="Lamp", seller="Ann", colour="red")
    loose._note = "private"
    maker = Maker(site="https://a.test/")
    args = {"a": [loose, maker, Sizes([1]), Finish.MATT | Finish.OILED, uuid.uuid4()], "b": Box(2)}
    stored = json.dumps(with_tags(args, ParserNames(give_prices), "args"))
    back = without_tags(json.loads(stored), ParserNames(give_prices))
    assert (back, back["b"].volume) == (args, 8)
    assert back["a"][1].model_dump(exclude_unset=True) == {"site": maker.site}


def pass_things_on(page):
    for n in (1, 2):
        yield Request("/record", take_things, {"thing": Data("a", Decimal(n))})
        yield Request("/date", take_things, {"thing": date(2025, 3, n)})


def take_things(page, thing):
    yield {"thing": repr(thing)}


def test_a_dataclass_in_args_is_a_record_and_a_date_is_a_plain_value(web, queue):
    web.otherwise = html()
    report = crawl(web.url, pass_things_on, queue=queue)
    expected = [Data("a", Decimal(1)), Data("a", Decimal(2)), date(2025, 3, 1)]
    assert sorted(item["thing"] for item in report.items()) == list(map(repr, expected))
    assert report.merged.count == 1


def test_a_stored_name_that_is_no_item_class_is_never_called():
    with pytest.raises(TypeError, match="no longer has the class os:system"):
        without_tags({"$class": "os:system", "fields": {}}, ParserNames(give_prices))


def test_a_class_that_has_no_name_is_refused():
    @dataclass
    class Local:
        n: int

    with pytest.raises(TypeError, match=r"args\['a'\] is a Local, whose class must be at the top"):
        with_tags({"a": Local(1)}, ParserNames(give_prices), "args")
