"""What a browser is to do with a page, and what it saw there, as plain data."""

import msgspec


class Actions(msgspec.Struct, frozen=True, omit_defaults=True):
    """A `Render` as it is stored with a request, with its script given by name."""

    wait_for: str = ""
    click: str = ""
    scroll: bool = False
    screenshot: bool | str = False
    script: str = ""


class DataCall(msgspec.Struct, frozen=True):
    """A request that a page's script made, and the JSON that it got."""

    url: str
    method: str
    sent_headers: dict[str, str]  # those that the script set
    sent_body: bytes
    status: int
    headers: dict[str, str]
    body: bytes


class Rendering(msgspec.Struct, frozen=True):
    """What the browser saw besides the page's HTML."""

    url: str  # the address that it showed in the end
    has_moved: bool = False  # that is another page's, as after a redirect
    calls: list[DataCall] = []
    screenshot: str = ""  # a file
    warning: str = ""  # set if a limit left the page incomplete
    placeholder: str = ""  # such as "Loading…", if one is still shown among the content
    refused_calls: int = 0  # how many of the page's requests its own site refused
    storage: dict[str, dict[str, str]] = {}  # what a login has left in localStorage, by origin
