"""The text that a browser shows of a document or an element."""

from turbohtml import Document, Namespace, Node

from page.content.layout import GAPS, Layout


def visible_text(node: Node) -> str:
    """Return all that a reader sees, with its lines and paragraphs, and tabs between cells."""
    blocks = Layout(node).blocks
    if not blocks:
        return ""
    return blocks[0].text + "".join([GAPS[block.gap] + block.text for block in blocks[1:]])


def title_of(document: Document) -> str | None:
    """Return what a browser shows in the page's tab. An SVG's <title> is only its tooltip."""
    for title in document.iter_elements("title"):
        if title.namespace is Namespace.HTML:
            return " ".join(title.text.split())
    return None
