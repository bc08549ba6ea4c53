"""Items and pages in their stored form."""

from dataclasses import dataclass

import msgspec

from persist.analysis.health import Health, Tally
from persist.items import StoredPage, store_item


@dataclass
class Product:
    id: int
    name: str


def test_only_a_dict_with_the_key_is_numbered_by_its_kind():
    assert store_item({"id": 7}, ["id"], lambda fields: 0).identity == "item items [7]"
    assert store_item({"id": 7}, ["id"], lambda fields: 2).identity == "item items#2 [7]"
    assert store_item({"name": "a"}, ["id"], lambda fields: 1 / 0).identity == ""
    assert store_item(Product(7, "a"), ["id"], lambda fields: 2).identity == "item Product [7]"


def test_half_a_surrogate_pair_does_not_change_an_identity():
    assert store_item(Product(7, "\ud83d"), ["id"]).identity == "item Product [7]"


def test_the_items_that_a_pipeline_dropped_are_counted():
    pages = [StoredPage(f"/{n}", "", "", "parse", f"/{n}", [], filtered=n) for n in range(3)]
    assert b"filtered" not in msgspec.json.encode(pages[0])
    assert Health().add(pages).filtered == Tally(3, "/1")
