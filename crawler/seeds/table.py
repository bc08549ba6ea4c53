"""What the formats of a seeds file have in common: rows of cells, some of which hold URLs."""

import re

SAMPLE = 200  # rows read to find the layout
HEADINGS = ("url", "urls", "link", "links", "address", "website", "site", "domain", "page", "loc")
SCHEME = re.compile(r"https?://", re.IGNORECASE)
_BARE_HOST = re.compile(
    r"(localhost|\d+(\.\d+){3}|\[[\w:]+\]|([\w-]+\.)+[^\W\d_][\w-]+)(:\d+)?([/?#]\S*)?",
    re.IGNORECASE,
)

Row = tuple[int, list[str]]  # its number in the file, and its cells


def is_url(cell: str) -> bool:
    """Say whether a cell looks like a URL or a bare host name."""
    return bool(SCHEME.match(cell) or _BARE_HOST.fullmatch(cell))


def is_comment(line: str) -> bool:
    """Say whether a line is a comment. "#,url" is not: it is a header whose first cell is "#"."""
    return line.lstrip().startswith("#") and not re.match(r"#[\t;,|]", line)
