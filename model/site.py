"""Where a crawl begins."""

from collections.abc import Iterable
from typing import Any

from model.errors import UsageError
from model.request import Parser, Request
from model.settings import Settings


class Site:
    """Start URLs, the function that parses them, and the settings that suit the site."""

    def __init__(
        self, start: str | Request | Iterable[str | Request], parser: Parser, **settings: Any
    ) -> None:
        if not callable(parser):
            raise UsageError(f"a Site's parser must be a function, not {parser!r}")
        self.start = [start] if isinstance(start, str | Request) else list(start)
        self.parser = parser
        self.args: dict[str, Any] = {}  # keywords for the parser of the start URLs
        self.file: str | None = None  # that a command loaded it from
        self.settings = settings
        Settings.of(settings)  # so that a mistake is reported on the line that made it
