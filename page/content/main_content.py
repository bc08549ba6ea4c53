"""A page's main content, as text or as Markdown. docs/content.md says how it is chosen."""

import re

from turbohtml import Document, Element, Node, parse

from page.content.choice import PARTS_OF_A_TEXT, SHORT, choose_blocks
from page.content.clutter import decorations, page_frame
from page.content.features import HEADINGS, running_total, smallest_box_with
from page.content.layout import Box, Layout
from page.content.markdown import to_markdown
from page.content.model import Model, trained_model
from page.content.text import join_blocks

_ARTICLE_MARK = "meta[property='og:type'][content=article]"
_SIDE_MATTER = re.compile(r"side|comment|related|foot|crumb|banner|widget|promo", re.IGNORECASE)


class MainContent:
    """The blocks of a document that are not navigation or other boilerplate."""

    def __init__(self, document: Document, model: Model | None = None) -> None:
        self._layout = candidate_layout(document)
        self._kept = choose_blocks(self._layout, model or trained_model())
        self._is_article = document.select_one(_ARTICLE_MARK) is not None

    def text(self) -> str:
        """Return the content as plain text, with its lines and paragraphs."""
        blocks, kept = self._layout.blocks, list(self._kept)
        # An article's headline is the page's title, and so no part of its text.
        if self._is_article and sum(kept) > 1 and blocks[kept.index(True)].box.tag == "h1":
            kept[kept.index(True)] = False
        return join_blocks(blocks, kept)

    def remarks(self) -> list[str]:
        """Return the lines that were left out, but may still tell this page from another.

        A product's name and price can be such lines. Links, sidebars and footers are not.
        """
        kept, aside = running_total(self._kept), set()
        for box in self._layout.boxes:
            if box.parent in aside or (not box.sum(kept) and _is_side_matter(box.node)):
                aside.add(box)
        return [
            block.text
            for block, is_kept in zip(self._layout.blocks, self._kept, strict=True)
            if not is_kept
            and 2 * block.link_length < len(block.text)
            and (block.box not in aside or block.box.tag in HEADINGS)
        ]

    def markdown(self, base_url: str) -> str:
        """Return the content as Markdown, with absolute links."""
        layout = self._layout
        kept = running_total(self._kept)
        root = smallest_box_with(1, kept, layout.boxes)
        while root.parent and (root.tag in PARTS_OF_A_TEXT or _is_only_text(root, root.parent)):
            root = root.parent
        without: list[Node] = list(layout.left_out)
        for box in layout.boxes:
            if not box.sum(kept) and box.parent and box.parent.sum(kept) and not _is_figure(box):
                without.append(box.node)
        for block, is_kept in zip(layout.blocks, self._kept, strict=True):
            if not is_kept:
                without += block.nodes
        return to_markdown(root.node, base_url, without)


def candidate_layout(document: Document) -> Layout:
    """Lay out the part of the page in which its content may be."""
    frame, decorated = page_frame(document), decorations(document)
    layout = Layout(document, without=frame + decorated)
    if _length(layout) >= SHORT:
        return layout
    # A page that scripts draw may hold its content for readers without them, as forums do.
    markup = "".join([each.text for each in document.select("body noscript")])
    if len(markup) > 3 * SHORT:
        plain = parse(markup, positions=False)
        without_scripts = Layout(plain, without=page_frame(plain) + decorations(plain))
        if _length(without_scripts) > 3 * SHORT:
            return without_scripts
    # A missing end tag can leave the page's paragraphs inside its menu or its header.
    if not document.select_one("main, [role=main]"):
        frame = [each for each in frame if not each.matches(":is(nav, header):has(p + p)")]
        layout = Layout(document, without=frame + decorated)
    return layout if layout.blocks else Layout(document)


def _length(layout: Layout) -> int:
    return sum([len(block.text) for block in layout.blocks])


def _is_side_matter(node: Node) -> bool:
    if not isinstance(node, Element):
        return False
    return bool(_SIDE_MATTER.search(f"{node.tag} {node.attr('class')} {node.attr('id')}"))


def _is_only_text(box: Box, parent: Box) -> bool:
    """Say whether all else in the parent is images, which then belong to this text."""
    return (box.start, box.end) == (parent.start, parent.end) and parent.tag != "html"


def _is_figure(box: Box) -> bool:
    """An image stays even if its caption is left out."""
    is_small = box.end - box.start <= 2
    return is_small and box.node.select_one("figcaption, [class*=caption]") is not None
