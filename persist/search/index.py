"""Builds the index. It is only a cache: it can always be built again from the run's store.

Each field has several columns in it, which are named by a letter and the field's number.
"""

import contextlib
import os
import shutil
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import tantivy

from model.errors import SkitterError
from model.metadata import REVISION
from persist.items import StoredPage, read_pages
from persist.search.values import folded, leaves_of, read_value, spaced
from persist.stores.store import Store
from support.atomic import replacing

LAYOUT = 1  # an index with another layout is built again
MAX_FIELDS = 200  # further fields can be searched by word, but not filtered or sorted
ITEMS_A_COMMIT = 100_000
WORDS, EXACT, NUMBERS, DATES, ORDER = "wxndo"
# The EXACT column also says what kinds of value the item has in that field.
HAS_ANY, HAS_NUMBER, HAS_DATE, HAS_TEXT = "?any", "?number", "?date", "?text"
FIGURES = "figures"  # the words of all numbers. In WORDS, age:30 would find 30.5.
OTHERS = "others"  # the words of the fields beyond MAX_FIELDS
TOKENIZER = (
    tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
    .filter(tantivy.Filter.lowercase())
    .build()
)


@dataclass(frozen=True)
class State:
    """How much of which run the index holds."""

    run: str = ""  # it also changes when stored items do
    folder: str = ""  # of tantivy's files
    position: int = 0  # in the store
    items: int = 0
    fields: tuple[str, ...] = ()  # paths, as `leaves_of` gives them
    columns: tuple[str, ...] = ()  # the names at the top of the items


def identity_of(store: Store) -> str:
    """Return what tells this run, as its stored items stand, from any other."""
    return f"{LAYOUT} {store.get_metadata('run')} {store.get_metadata(REVISION)}"


def read_state(path: Path) -> State:
    """Return what the index in this folder holds. A missing or damaged one holds nothing."""
    try:
        return msgspec.json.decode((path / "state.json").read_bytes(), type=State)
    except (OSError, msgspec.DecodeError):
        return State()


def open_index(path: Path, state: State) -> tantivy.Index | None:
    """Open tantivy's files, unless they are missing or damaged."""
    try:
        index = tantivy.Index.open(str(path / state.folder)) if state.folder else None
        if index:
            index.register_tokenizer("words", TOKENIZER)
    except ValueError:
        return None
    return index


def update_index(path: Path, store: Store) -> None:
    """Take in the pages that were stored since the last time."""
    try:
        with _one_writer(path):
            while not _catch_up(path, store):
                pass
    except (OSError, ValueError, sqlite3.Error) as error:
        raise SkitterError(f"cannot use the search index {path}: {error}") from None


def _catch_up(path: Path, store: Store) -> bool:
    """Return False if the index had to start again. tantivy cannot add a column to one."""
    state, run = read_state(path), identity_of(store)
    index = open_index(path, state)
    if index is None or state.run != run or index.searcher().num_docs != state.items:
        _start_again(path, run, store, limit=1000)
        return False
    if next(store.records(state.position), None) is None:
        return True
    numbers = {name: n for n, name in enumerate(state.fields)}
    writer, count, position = index.writer(64_000_000, 1), state.items, state.position
    try:
        for position, page in read_pages(store, state.position):
            documents = _documents(page, numbers, count)
            if documents is None:
                break
            for document in documents:
                writer.add_json(msgspec.json.encode(document).decode())
            count += len(documents)
            if count >= state.items + ITEMS_A_COMMIT:
                writer.commit()
                state = _save(path, replace(state, position=position, items=count))
        else:
            writer.commit()
            _save(path, replace(state, position=position, items=count))
            return True
    finally:
        writer.wait_merging_threads()
    _start_again(path, run, store, limit=None)
    return False


def _documents(page: StoredPage, numbers: dict[str, int], first: int) -> list[Any] | None:
    """Return what the index keeps of each item, or None if one has a field that it lacks."""
    documents = []
    for item_id, item in enumerate(page.items, first):
        document: defaultdict[str, list[Any]] = defaultdict(list)
        for name, text in leaves_of(msgspec.json.decode(item.json)):
            if (n := numbers.get(name)) is None and len(numbers) < MAX_FIELDS:
                return None
            if n is None:
                document[OTHERS].append(spaced(folded(text)))
            elif text:
                _add_value(document, n, text, item_id)
        stored = msgspec.json.encode((page.url, item))
        documents.append({**document, "id": item_id, "item": stored})
    return documents


def _add_value(document: defaultdict[str, list[Any]], n: int, text: str, item_id: int) -> None:
    value, exact = read_value(text), document[f"{EXACT}{n}"]
    if not exact:  # a list sorts by its first member
        document[f"{ORDER}{n}"].append(order_of(value.order, item_id))
        exact.append(HAS_ANY)
    if value.number is not None:
        exact += value.exact, HAS_NUMBER
        document[f"{NUMBERS}{n}"].append(value.number)
        document[FIGURES].append(value.words)
        if currency := "".join(filter(str.isalpha, value.words)):
            document[f"{WORDS}{n}"].append(currency)
        return
    exact += value.exact, HAS_DATE if value.dates else HAS_TEXT
    document[f"{WORDS}{n}"].append(value.words)
    if value.dates:
        document[f"{DATES}{n}"].append(value.dates[0])


def order_of(order: str, item_id: int) -> str:
    """Return a key that no other item has, so that equal values have one order on every page."""
    return f"{order}{item_id:09x}"


def _start_again(path: Path, run: str, store: Store, limit: int | None) -> None:
    """Make an empty index for the fields of so many items, and delete the earlier one."""
    fields, columns = _fields_in(store, limit)
    builder = tantivy.SchemaBuilder()
    builder.add_integer_field("id", indexed=True, fast=True).add_bytes_field("item", stored=True)
    for name in (FIGURES, OTHERS, *(f"{WORDS}{n}" for n in range(len(fields)))):
        builder.add_text_field(name, tokenizer_name="words")
    for n in range(len(fields)):
        builder.add_text_field(f"{EXACT}{n}", tokenizer_name="raw", index_option="basic")
        builder.add_text_field(f"{ORDER}{n}", fast=True, tokenizer_name="raw", index_option="basic")
        builder.add_float_field(f"{NUMBERS}{n}", fast=True)
        builder.add_integer_field(f"{DATES}{n}", fast=True)
    folder = path / os.urandom(8).hex()
    folder.mkdir()
    tantivy.Index(builder.build(), str(folder))
    _save(path, State(run, folder.name, fields=fields, columns=columns))
    for other in path.iterdir():
        if other.is_dir() and other != folder:
            shutil.rmtree(other, ignore_errors=True)  # on Windows, a reader may have it open


def _fields_in(store: Store, limit: int | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    fields: dict[str, Any] = {}
    columns: dict[str, Any] = {}
    items = (item for _, page in read_pages(store) for item in page.items)
    for count, item in enumerate(items):
        if count == limit or len(fields) >= MAX_FIELDS:
            break
        decoded = msgspec.json.decode(item.json)
        fields.update(leaves_of(decoded))
        columns.update(decoded)
    return tuple(fields)[:MAX_FIELDS], tuple(columns)[:MAX_FIELDS]


def _save(path: Path, state: State) -> State:
    with replacing(path / "state.json") as temporary:
        temporary.write_bytes(msgspec.json.encode(state))
    return state


@contextlib.contextmanager
def _one_writer(path: Path) -> Iterator[None]:
    """Wait for any other process that is indexing. SQLite's lock works alike on every system."""
    path.mkdir(parents=True, exist_ok=True, mode=0o700)
    with contextlib.closing(sqlite3.connect(path / "lock", 3600, isolation_level=None)) as lock:
        lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        yield
