"""JSON Lines: one object on each line."""

from pathlib import Path

from persist.items import Item, Items


def write_json_lines(items: Items, path: Path) -> None:
    """Write the items as they are stored, which is JSON already."""
    with path.open("wb") as file:
        file.writelines(map(json_line, items()))


def json_line(item: Item) -> bytes:
    """Return an item as one line, whatever its reader takes for the end of a line."""
    line = bytes(item.json)
    if not line.isascii():
        # JSON allows these bare, but str.splitlines() and many editors end a line at them.
        for separator in ("\x85", "\u2028", "\u2029"):
            line = line.replace(separator.encode(), b"\\u%04x" % ord(separator))
    return line + b"\n"
