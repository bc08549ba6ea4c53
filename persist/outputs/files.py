"""Writes a run's items to a file in any format, so that the file appears whole or not at all."""

import contextlib
import functools
import hashlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from model.errors import SkitterError
from persist.items import read_items
from persist.outputs.registry import format_of, load
from persist.stores.store import Store
from support.atomic import replacing


def export_file(store: Store, path: Path, wanted: str | None = None) -> str:
    """Write a run's items, and return any remark. An older file stays until this has succeeded."""
    row = format_of(path)
    write = load(row.writer)
    items = functools.partial(read_items, store, wanted)
    with writing(path):
        if row.is_shared_by_crawls:
            return str(write(items, path, owner_of(store)))
        if not store.shared:  # otherwise another node may be writing one of them now
            _delete_leftovers(path)
        with replacing(path) as temporary:
            if row.reads_the_store:
                return str(write(store, wanted, temporary))
            write(items, temporary)
    return ""


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an error of the disk into one that names the output."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise SkitterError(
            f"cannot write {path}: {getattr(error, 'strerror', None) or error}. "
            "The items are safe in the job's store."
        ) from error


def owner_of(store: Store) -> str:
    """Return the digest by which a shared file knows this crawl's data. Such files store it."""
    owner = f"{store.get_metadata('source')} {store.get_metadata('job name') or ''}"
    return hashlib.sha256(owner.encode()).hexdigest()


def _delete_leftovers(path: Path) -> None:
    """Delete the temporary files of earlier exports that were killed."""
    for leftover in path.parent.glob(".*.partial"):
        if leftover.name.startswith(f".{path.name}."):
            leftover.unlink(missing_ok=True)
