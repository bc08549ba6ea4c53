"""Reads the text files that users bring, in whatever encoding they were saved."""

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from model.errors import UsageError
from support.charset import encoding_of

SAMPLE = 1024 * 1024
MAX_LINE = 1024 * 1024
_JSON_START = re.compile(r"""\ufeff?\s*(\{|\[\s*["'{\[\]])""")


def read_lines(name: str) -> Iterator[str]:
    """Stream the file's lines, with their endings."""
    with open_text(name) as text:
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), 1):
            if len(line) == MAX_LINE or "\0" in line:
                raise UsageError(f"{name}, line {number}: this is not a text file")
            yield line.removeprefix("\ufeff")


def is_json(name: str) -> bool:
    """Tell JSON by its content. A bracket alone is no sign, as it may open an IPv6 address."""
    with open_text(name) as text:
        return bool(_JSON_START.match(text.read(4096)))


def read_json(name: str) -> Any:
    """Read a whole JSON file. An error names the line."""
    with open_text(name) as text:
        try:
            return json.loads(text.read().removeprefix("\ufeff"))
        except json.JSONDecodeError as error:
            problem = f"this is not valid JSON ({error.msg}, column {error.colno})"
            raise UsageError(f"{name}, line {error.lineno}: {problem}") from None


@contextlib.contextmanager
def open_text(name: str) -> Iterator[TextIO]:
    """Open a file in the encoding that its first megabyte suggests."""
    path = Path(name)
    if name == "-" or (path.exists() and not (path.is_file() or path.is_dir())):
        raise UsageError(f"{name} is a pipe, and a resume must read it again. Save it as a file.")
    try:
        with path.open("rb") as file:
            # The sample ends with a line, so that no character is cut in two.
            encoding = encoding_of(file.read(SAMPLE) + file.readline(64 * MAX_LINE))
        with path.open(encoding=encoding, errors="replace", newline="") as text:
            yield text
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None
