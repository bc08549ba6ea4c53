"""Parquet, with lists and dicts kept as nested types wherever their shapes agree."""

from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from persist.items import Items
from persist.outputs.tables import Column, as_text, survey

MAX_LEAVES = 500
GROUP_BYTES = 4 * 1024 * 1024
_TYPES = {
    "bool": pa.bool_(),
    "int": pa.int64(),
    "long": pa.int64(),
    "float": pa.float64(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "datetime": pa.timestamp("us"),
    "instant": pa.timestamp("us", "UTC"),
}
_MISFIT = (pa.ArrowException, OverflowError, TypeError)


def write_parquet(items: Items, path: Path) -> None:
    """Write one table. The items are first read through, to find each column's type."""
    columns = survey(items, by_type=False).get("", {})
    nested = _nested_types(items, [name for name, c in columns.items() if c.kind == "json"])
    schema = pa.schema([(name, nested.get(name) or _type(c)) for name, c in columns.items()])
    with parquet.ParquetWriter(path, schema) as writer:
        for rows in _groups(items):
            arrays = [_array([row.get(field.name) for row in rows], field.type) for field in schema]
            writer.write_table(pa.Table.from_arrays(arrays, schema=schema))


def _groups(items: Items) -> Iterator[list[dict[str, Any]]]:
    """Yield the items in row groups, each small enough to hold in memory."""
    rows, size = [], 0
    for item in items():
        rows.append(item.fields())
        size += len(item.json)
        if size > GROUP_BYTES:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows


def _type(column: Column) -> Any:
    if column.kind == "decimal" and column.whole_digits + column.scale <= 38:
        return pa.decimal128(column.whole_digits + column.scale, column.scale)
    return _TYPES.get(column.kind, pa.string())


def _array(values: list[Any], arrow_type: Any) -> Any:
    if arrow_type == pa.string():
        values = [value if value is None else as_text(value) for value in values]
    elif pa.types.is_decimal(arrow_type):
        values = [value if value is None else Decimal(str(value)) for value in values]
    return pa.array(values, arrow_type)


def _nested_types(items: Items, names: list[str]) -> dict[str, Any]:
    """Find the type of each nested column that has one. The others are written as JSON text."""
    if not names:
        return {}
    schemas = {name: pa.schema([(name, pa.null())]) for name in names}
    shapes: dict[str, dict[str, type]] = {name: {} for name in names}
    for rows in _groups(items):
        for name in list(schemas):
            try:
                for row in rows:
                    _check_shape(row.get(name), "", shapes[name])
                found = pa.schema([(name, pa.array([row.get(name) for row in rows]).type)])
                merged = pa.unify_schemas([schemas[name], found], promote_options="permissive")
                schemas[name] = merged
            except _MISFIT:
                del schemas[name]
    # Parquet cannot hold a struct without fields.
    return {name: s.types[0] for name, s in schemas.items() if "struct<>" not in str(s.types[0])}


def _check_shape(value: Any, path: str, leaves: dict[str, type]) -> None:
    """Raise `TypeError` for a value that Arrow would change, or spread over too many columns.

    Arrow would turn true into 1.0 beside a float, and give a column to each key of a mapping.
    """
    if isinstance(value, dict):
        for key, inner in value.items():
            _check_shape(inner, f"{path}.{key}", leaves)
    elif isinstance(value, list):
        for inner in value:
            _check_shape(inner, path, leaves)
    elif len(leaves) > MAX_LEAVES:
        raise TypeError("too many keys")
    elif value is not None:
        kind = float if type(value) is int and abs(value) < 2**53 else type(value)
        if leaves.setdefault(path, kind) is not kind:
            raise TypeError("mixed kinds")
