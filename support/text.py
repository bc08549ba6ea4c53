"""Text that is safe to show: no passwords, and no terminal control codes."""

import functools
import re
import traceback
from pathlib import Path

from support.redaction import hide_parameters, hide_userinfo

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKUP = re.compile(r"[\\`*\[<|~]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)")
# What comes before a mark that would start a heading, a quotation, a rule or a list.
_BEFORE_BLOCK = re.compile(r"^ *+(?=[#>]|[-+=](?![^\s=-]))|^ *+\d++(?=[.)](?!\S))", re.MULTILINE)
_POSTGRES_USER = re.compile(r"(postgres(?:ql)?://)[\w.-]+@(?=[^@]*$)")
_PACKAGE = Path(__file__).resolve().parent.parent
_OWN_FOLDERS = (
    "commands",
    "crawler",
    "engine",
    "fetcher",
    "model",
    "page",
    "parser",
    "persist",
    "scheduler",
    "support",
    "tasks",
)


def redact(text: str) -> str:
    """Hide the passwords and keys of every URL and connection string in the text."""
    if "@" not in text and "=" not in text:
        return text
    lines = text.split("\n")
    return "\n".join([hide_parameters(hide_userinfo(line)) for line in lines])


def holds_secret(word: str) -> bool:
    """Say whether a word of a command has a password or a key in it.

    `redact` hides a lone name before the @ too, as it may be a token. PostgreSQL's never is.
    """
    word = _POSTGRES_USER.sub(r"\1", word)
    return redact(word) != word


def printable(text: str) -> str:
    """Escape the characters that could drive a terminal or turn the text around."""
    return _CONTROL.sub(lambda code: ascii(code[0])[1:-1], text)


def as_markdown(text: str) -> str:
    """Escape plain text, so that no reader of Markdown finds markup in it."""
    return _BEFORE_BLOCK.sub(r"\g<0>\\", _MARKUP.sub(r"\\\g<0>", text))


def blame(error: BaseException) -> tuple[str, str]:
    """Describe an error: one line that points into the user's code, and the traceback.

    Call it where the error was caught, in the frame that called the user's function.
    """
    report = traceback.TracebackException.from_exception(error)
    frames = report.stack[1:]
    while len(frames) > 1 and is_library(frames[0].filename):
        del frames[0]
    report.stack[:] = frames
    users = [frame for frame in frames if not is_library(frame.filename)]
    # The methods that a dataclass or attrs generates have no file to point into.
    users = [f for f in users if (f.filename, f.name) != ("<string>", "__init__")]
    users = [f for f in users if not f.filename.startswith("<attrs generated")]
    if not users and isinstance(error.__cause__, StopIteration) and report.__cause__:
        users = list(report.__cause__.stack[:1])  # Python raises another error past a generator
    if not users:  # the user's function may itself be in an installed package
        users = [f for f in frames[:1] if not _own_folder(Path(f.filename))]
    line = f"{type(error).__name__}: {str(error)[:500]}".removesuffix(": ")
    if users:
        line += f" ({Path(users[-1].filename).name}:{users[-1].lineno} in {users[-1].name})"
    return _storable(line), _storable("".join(report.format())[-20_000:])


def _storable(text: str) -> str:
    return printable(redact(text))


def _own_folder(path: Path) -> str:
    """Return the package of Skitter's that holds the file, or "" for any other file."""
    folder = path.relative_to(_PACKAGE).parts[0] if path.is_relative_to(_PACKAGE) else ""
    return folder if folder in _OWN_FOLDERS else ""


@functools.lru_cache(maxsize=1024)
def is_library(filename: str) -> bool:
    """Say whether a file is Skitter's, Python's or an installed package's, and not the user's."""
    path = Path(filename)
    if folder := _own_folder(path):
        return folder != "parser"
    return (
        "site-packages" in path.parts
        or filename.startswith("<frozen")
        or path.is_relative_to(Path(traceback.__file__).parent)
    )
