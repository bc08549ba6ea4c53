"""JSON: one array, with an item on each line."""

from pathlib import Path

from persist.items import Items


def write_json(items: Items, path: Path) -> None:
    """Write the items as they are stored, which is JSON already."""
    with path.open("wb") as file:
        file.write(b"[")
        for index, item in enumerate(items()):
            file.write((b",\n" if index else b"\n") + item.json)
        file.write(b"\n]\n")
