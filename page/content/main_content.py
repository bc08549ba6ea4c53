"""A page's main content, as text or as Markdown."""

from turbohtml import Document

from page.content.markdown import to_markdown
from page.content.text import visible_text


class MainContent:
    """The part of a document that is not navigation or other boilerplate."""

    def __init__(self, document: Document) -> None:
        self._root = document.select_one("main, [role=main]") or document

    def text(self) -> str:
        """Return the content as plain text, with its lines and paragraphs."""
        return visible_text(self._root)

    def markdown(self, base_url: str) -> str:
        """Return the content as Markdown, with absolute links."""
        return to_markdown(self._root, base_url)
