"""What a parser function returns."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

# Called as parser(page, **request.args). It returns a ParseResult, or an awaitable of one.
Parser = Callable[..., object]


@dataclass(slots=True)
class Request:
    """A page to fetch, and the function that will parse it."""

    url: str
    parser: Parser
    args: dict[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    method: str | None = None  # GET, or POST when there is a body
    data: Any = field(default=None, repr=False)
    json: Any = field(default=None, repr=False)
    headers: Mapping[str, str] | None = field(default=None, repr=False)
    priority: int = 0
    render: bool | None = None  # None follows the site's setting
    download: bool = False  # stream the body to a file, and give the parser `page.path`
    # Whether a page that was already seen is parsed again. None does so if `args` holds a dict.
    repeat: bool | None = None


@dataclass(slots=True)
class ParseResult:
    """The requests to follow and the items to keep. An item is a dict or a dataclass."""

    requests: list[Request] = field(default_factory=list)
    items: list[Any] = field(default_factory=list)
