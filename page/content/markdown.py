"""Markdown of a document or an element. turbohtml writes it, from a copy that we have tidied."""

import copy

from turbohtml import Node


def to_markdown(node: Node, base_url: str) -> str:
    """Return all that a reader sees of the node as Markdown, with absolute links."""
    tree = copy.copy(node)
    tree.remove("head, noscript, iframe, svg, [hidden], dialog:not([open])")
    tree.resolve_links(base_url)
    return tree.to_markdown()
