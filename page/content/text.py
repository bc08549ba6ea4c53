"""The text that a browser shows of a document or an element."""

from turbohtml import Document, Namespace, Node

from page.content.layout import Block, Layout


def visible_text(node: Node) -> str:
    """Return all that a reader sees, with its lines and paragraphs, and tabs between cells."""
    blocks = Layout(node).blocks
    return join_blocks(blocks, [True] * len(blocks))


def join_blocks(blocks: list[Block], kept: list[bool]) -> str:
    """Join the blocks that are kept. The gap for those left out is the widest of their gaps."""
    pieces: list[str] = []
    newlines = tabs = 0
    for block, is_kept in zip(blocks, kept, strict=True):
        if block.newlines:
            newlines, tabs = max(newlines, block.newlines), 0
        tabs += block.tabs
        if is_kept:
            pieces += ("\n" * newlines + "\t" * tabs, block.text)
            newlines = tabs = 0
    return "".join(pieces[1:])


def title_of(document: Document) -> str | None:
    """Return what a browser shows in the page's tab. An SVG's <title> is only its tooltip."""
    for title in document.iter_elements("title"):
        if title.namespace is Namespace.HTML and not title.closest("template"):
            return " ".join(title.text.split())
    return None
