"""Reads the text files that users bring, in whatever encoding they were saved."""

from collections.abc import Iterator
from pathlib import Path

from model.charset import encoding_of
from model.errors import UsageError

SAMPLE = 1024 * 1024
MAX_LINE = 1024 * 1024


def read_lines(name: str) -> Iterator[str]:
    """The file's lines with their endings, streamed."""
    path = Path(name)
    if name == "-" or (path.exists() and not (path.is_file() or path.is_dir())):
        raise UsageError(f"{name} is a pipe, and a resume must read it again. Save it as a file.")
    try:
        with path.open("rb") as file:
            # The sample ends with a line, so that no character is cut in two.
            encoding = encoding_of(file.read(SAMPLE) + file.readline(MAX_LINE))
        with path.open(encoding=encoding, errors="replace", newline="") as text:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), 1):
                if len(line) == MAX_LINE or "\0" in line:
                    raise UsageError(f"{name}, line {number}: this is not a text file")
                yield line.removeprefix("\ufeff")
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None
