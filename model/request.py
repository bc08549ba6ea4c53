"""What a parser function returns."""

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

# Called as parser(page, **request.args). It yields requests and items, or returns a ParseResult.
Parser = Callable[..., object]


@dataclass(frozen=True, slots=True, kw_only=True)
class Render:
    """How to render one request's page, where `render=True` is not enough."""

    wait_for: str = ""  # a CSS selector. The page is parsed only once something matches it.
    click: str = ""  # a CSS selector. What matches is clicked until nothing new appears.
    scroll: bool = False  # scroll down until nothing new appears
    screenshot: bool | str | os.PathLike[str] = False  # True, or the file or folder to save it in
    script: Callable[..., object] | None = None  # an `async def` that gets Playwright's page

    def __post_init__(self) -> None:
        for name in ("wait_for", "click"):
            if not isinstance(getattr(self, name), str):
                raise TypeError(f"{name} must be a CSS selector, not {getattr(self, name)!r}")
        if not isinstance(self.scroll, bool):
            raise TypeError(f"scroll must be True or False, not {self.scroll!r}")
        if not isinstance(self.screenshot, bool | str | os.PathLike):
            raise TypeError(f"screenshot must be True or a path, not {self.screenshot!r}")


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
    render: bool | Render | None = None  # None follows the site's setting
    download: bool = False  # stream the body to a file, and give the parser `page.path`
    # Whether a page that was already seen is parsed again. None does so if `args` holds a dict.
    repeat: bool | None = None
    statuses: Collection[int] = ()  # the parser gets these responses too, besides 2xx
    on_error: Parser | None = None  # it gets the final failure, and may yield as a parser does
    proxy: str | None = field(default=None, repr=False)  # "" is a direct connection
    timeout: float | None = None


@dataclass(slots=True)
class ParseResult:
    """The requests to follow and the items to keep."""

    requests: list[Request] = field(default_factory=list)
    items: list[Any] = field(default_factory=list)
