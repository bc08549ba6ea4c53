"""What the readers need of a page. They cannot import `Page`, which imports them."""

from typing import TYPE_CHECKING, Protocol

from turbohtml import Document

if TYPE_CHECKING:
    from parsel import Selector


class Source(Protocol):
    """A page, as far as reading it goes."""

    @property
    def text(self) -> str:
        """The markup."""

    @property
    def document(self) -> Document:
        """The tree that a browser builds."""

    @property
    def selector(self) -> "Selector":
        """The tree of the markup as it was written."""

    def absolute(self, href: str) -> str:
        """Make a link absolute."""
