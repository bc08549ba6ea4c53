"""Items in their stored form: JSON, with a list of the fields that were dates or decimals."""

import dataclasses
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, cast

import msgspec

from model.item_classes import KINDS, field_names, fields_of
from persist.stores.store import Store
from support.arguments import MAX_NESTING

Fields = Mapping[str, object]

DICT_TYPE = "items"  # the type of an item that is a plain dict
_EXACT = frozenset([str, int, bool, type(None)])
_PLAIN = frozenset([str, int, float, bool, list, dict, type(None)])
_KINDS: dict[str, Any] = {"datetime": datetime, "date": date, "time": time, "decimal": Decimal}


class Item(msgspec.Struct, array_like=True, omit_defaults=True):
    """One item as it is stored. The order of these fields is part of the stored format."""

    json: msgspec.Raw  # the user's fields and nothing else
    type: str = DICT_TYPE
    identity: str = ""  # from the site's key, if it has one
    kinds: dict[str, str] = {}  # the fields that were dates, times or decimals
    changes: dict[str, str] = {}  # how values were changed to fit JSON, and a field for each

    def fields(self) -> dict[str, Any]:
        """Return the item as a dict, with its dates and decimals restored."""
        fields: dict[str, Any] = msgspec.json.decode(self.json)
        for name, kind in self.kinds.items():
            restore = Decimal if kind == "decimal" else _KINDS[kind].fromisoformat
            fields[name] = restore(fields[name])
        return fields


# What a file's writer is given. Each call reads the run's items from the start.
Items = Callable[[], Iterable[Item]]


class StoredPage(msgspec.Struct, omit_defaults=True):
    """A parsed page with its items: the body of a record. The field names are stored."""

    url: str  # where the request landed
    asked: str  # the URL that was asked for, if that is another
    parent: str
    parser: str
    key: str
    items: list[Item]
    instance: str = ""  # tells apart the times that one parser is given this page
    size: int = 0  # of its body
    file: str = ""  # where it was saved, if it is a download
    is_data: bool = False  # such as JSON, which has no layout around what it lists
    refused_calls: int = 0  # how many of a rendered page's own requests were refused
    likeness: int = 0  # a checksum, kept if it has so few links that it may be an error page
    has_form: bool = False  # known only with a likeness
    is_logged_in: bool = False  # it offers a way to log out
    filtered: int = 0  # how many items the site's pipeline dropped
    is_cut_short: bool = False  # some of its items are missing, as after a Stop
    invalid: int = 0  # how many items failed validation
    status: int = 0  # if it is not 2xx
    is_failure: bool = False  # it has no page, and its items come from `on_error`
    links: bytes = b""  # a checksum of each URL that it links to
    content: str = ""  # a bare URL's page: a digest that it shares with its duplicates
    is_canonical: bool = False  # it names itself as the canonical page
    dropped: list[Item] = []  # never stored: `read_pages` moves the repeated items here
    over_limit: int = 0  # never stored: how many items were beyond --max-items

    @property
    def place(self) -> str:
        """What a later run knows this page by."""
        return f"{self.key} {self.instance}" if self.instance else self.key


def _to_builtin(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if (fields := fields_of(value)) is not None:
        return fields
    if type(value).__module__.startswith("pydantic"):
        return str(value)  # such as a URL, or a secret that stays hidden
    for plain in (str, int, float):
        if isinstance(value, plain):
            return plain(value)
    hint = " Call .get() or .getall() on it." if type(value).__name__ == "Selector" else ""
    raise TypeError(f"an item holds a {type(value).__name__}, which cannot be stored.{hint}")


_encode = msgspec.json.Encoder(enc_hook=_to_builtin).encode
decode_page = msgspec.json.Decoder(StoredPage).decode


def store_item(
    item: object, key: Sequence[str] = (), kind_of: Callable[[Fields], int] | None = None
) -> Item:
    """Turn a parser's item into its stored form.

    `kind_of` numbers the kinds of dict that a site gives, so that a user and a product can both
    have the id 7. It is asked only about a dict that has the key.
    """
    fields: Fields
    if isinstance(item, dict):
        fields, type_name = item, DICT_TYPE
    elif isinstance(found := fields_of(item), dict):  # a pydantic RootModel may give a list
        fields, type_name = found, type(item).__name__
    else:
        raise TypeError(f"an item must be {KINDS}, not a {type(item).__name__}")
    changes: dict[str, str] = {}
    for name, value in fields.items():
        if type(value) not in _EXACT:
            _inspect(value, str(name), 1, changes)
    try:
        json = _encode(fields)
    except UnicodeEncodeError:
        fields = cast(Fields, _replace_surrogates(fields))
        json = _encode(fields)
    identity = identity_of(fields, type_name, key)
    if identity and kind_of and type_name == DICT_TYPE and (kind := kind_of(fields)):
        identity = identity_of(fields, f"{DICT_TYPE}#{kind}", key)
    return Item(msgspec.Raw(json), type_name, identity, _kinds(fields), changes)


def identity_of(fields: Fields, type_name: str, key: Sequence[str]) -> str:
    """Return what an item is known by, or "" if it lacks the key."""
    if not key or any(fields.get(part) in (None, "") for part in key):
        return ""
    return f"item {type_name} {_encode([fields[part] for part in key]).decode()}"


def key_in(identity: str) -> str:
    """Return the values of the key that an identity was made from, as JSON."""
    return identity.split(" ", 2)[2]


def _inspect(value: object, field: str, depth: int, changes: dict[str, str]) -> None:
    """Refuse a value that nests too deeply, and record any that JSON cannot hold as it is."""
    if depth > MAX_NESTING:
        raise ValueError(f"the item's {field!r} nests more than {MAX_NESTING} deep")
    inner: Iterable[object] = ()
    if isinstance(value, list | tuple | set | frozenset):
        inner = value
    elif isinstance(value, dict):
        inner = value.values()
    elif isinstance(value, float) and not math.isfinite(value):
        changes.setdefault("NaN or infinity, stored as null", field)
    elif isinstance(value, bytes | bytearray | memoryview):
        changes.setdefault("bytes, stored as base64", field)
    elif type(value) is not float and (names := field_names(type(value))):
        inner = [getattr(value, name) for name in names]
    for element in inner:
        if type(element) not in _EXACT:
            _inspect(element, field, depth + 1, changes)


def _kinds(fields: Fields) -> dict[str, str]:
    """Name the kind of each date, time or decimal, as JSON holds those as plain strings."""
    if _PLAIN.issuperset(map(type, fields.values())):
        return {}
    return {name: kind for name, v in fields.items() if type(name) is str and (kind := _kind(v))}


def _kind(value: object) -> str | None:
    if isinstance(value, Decimal) and not value.is_finite():
        return None
    return next((kind for kind, cls in _KINDS.items() if isinstance(value, cls)), None)


def _replace_surrogates(value: object) -> object:
    """Replace each half of a surrogate pair, which JSON can hold and UTF-8 cannot."""
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, list | tuple | set):
        return [_replace_surrogates(element) for element in value]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = dataclasses.asdict(value)
    if isinstance(value, dict):
        return {_replace_surrogates(k): _replace_surrogates(v) for k, v in value.items()}
    return value


def read_pages(store: Store, after: int = 0) -> Iterator[tuple[int, StoredPage]]:
    """Yield each stored page with its position, less the items that repeat earlier ones."""
    for position, body, repeats in store.records(after):
        page = decode_page(body)
        yield position, _without(page, repeats) if repeats else page


def _without(page: StoredPage, repeats: list[int]) -> StoredPage:
    left_out = {index if index >= 0 else ~index for index in repeats}
    kept = [item for index, item in enumerate(page.items) if index not in left_out]
    dropped = [page.items[index] for index in repeats if index >= 0]
    over_limit = len(repeats) - len(dropped)
    is_cut_short = page.is_cut_short or over_limit > 0
    return msgspec.structs.replace(
        page, items=kept, dropped=dropped, over_limit=over_limit, is_cut_short=is_cut_short
    )


def of_type(page: StoredPage, wanted: str | None) -> list[Item]:
    """Pick a page's items. `wanted` names a dataclass, or the parser function that made them."""
    if wanted is None or wanted == page.parser.rpartition(":")[2]:
        return page.items
    return [item for item in page.items if item.type.lower() == wanted.lower()]


Placed = tuple[str, int, Item]  # with its page's place, and its number among all that page's items


def placed(page: StoredPage, wanted: str | None = None) -> list[Placed]:
    """Pick items as `of_type` does, each with its place, which stands in for a missing key."""
    chosen = set(map(id, of_type(page, wanted)))
    return [(page.place, n, item) for n, item in enumerate(page.items) if id(item) in chosen]


def read_items(store: Store, wanted: str | None = None) -> Iterator[Item]:
    """Yield a run's items in the order in which they were stored."""
    for _, page in read_pages(store):
        yield from of_type(page, wanted)
