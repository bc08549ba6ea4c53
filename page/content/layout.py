"""Lays a tree out as a browser does: into nested boxes, which hold blocks of text.

Only HTML's own rules and `style` attributes count, as style sheets are not fetched.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from turbohtml import Element, Node, Text

_TAGS_BY_DISPLAY = {
    "none": "head title script style template noscript noembed noframes iframe embed canvas"
    " audio video textarea datalist meter progress rp",
    "block": "html body address article aside blockquote caption center dd details dialog dir div"
    " dl dt fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li"
    " main menu nav ol optgroup option p search section summary table text tr ul",
    "cell": "td th",
    "pre": "pre listing plaintext xmp",
    "break": "br",
    "control": "a button label",
}
DISPLAY = {tag: display for display, tags in _TAGS_BY_DISPLAY.items() for tag in tags.split()}
# React streams parts of a page as <div hidden id="S:1">, and shows each as soon as it arrives.
_HIDDEN = (
    '[hidden]:not([hidden=until-found i], div[id^="S:"]), dialog:not([open]), [popover],'
    " svg desc, svg metadata, svg defs, svg symbol, math annotation, math annotation-xml"
)
_STYLE_RULE = re.compile(r";\s*(display|visibility|white-space)\s*:\s*([a-z-]+)")
_PARAGRAPH = ":is(div, p):not(:has(div, p))"
_LINE_BREAK = "\0"  # marks a <br> while white space is collapsed; no parsed text holds a NUL


@dataclass(slots=True, eq=False)
class Box:
    """An element that starts a new line or cell. It holds the blocks from `start` up to `end`."""

    node: Node
    tag: str
    parent: "Box | None"
    start: int
    end: int = 0

    def sum(self, running_total: list[float]) -> float:
        """Add up some amount over the box's blocks, given its running total over the page's."""
        return running_total[self.end] - running_total[self.start]


@dataclass(slots=True, eq=False)
class Block:
    """A run of text that no box interrupts, such as a paragraph, a heading or a cell."""

    text: str
    box: Box
    newlines: int  # before it: 1 starts a line, and 2 a paragraph
    tabs: int  # after those, one for each cell that has ended
    link_length: int  # how much of the text is in links and buttons
    nodes: list[Text]


class Layout:
    """The blocks of a document or an element and the boxes around them, in the page's order."""

    def __init__(self, root: Node, without: Iterable[Element] = ()) -> None:
        """`without` names further elements to leave out. The root itself is always shown."""
        self.blocks: list[Block] = []
        self.boxes = [Box(root, root.tag if isinstance(root, Element) else "", None, 0)]
        self.left_out = list(without)
        self._displays = displays_by_attribute(root) | dict.fromkeys(self.left_out, "none")
        self._newlines = self._tabs = 0  # before the next block
        if isinstance(root, Element) and DISPLAY.get(root.tag) == "pre":
            self._add_preformatted(self.boxes[0])
        else:
            self._read(root)
        self.boxes[0].end = len(self.blocks)

    def _read(self, root: Node) -> None:
        """Walk the tree with a stack of our own, as a page may be deeper than Python's."""
        box, displays, blocks = self.boxes[0], self._displays, self.blocks
        pieces: list[str] = []
        nodes: list[Text] = []
        open_links = link_length = 0
        stack: list[tuple[Iterator[Node], str | None]] = [(iter(root), "block")]
        while stack:
            for node in stack[-1][0]:
                if type(node) is Text:
                    text = node.data
                    if not text.isspace():
                        pieces.append(text)
                        nodes.append(node)
                        if open_links:
                            link_length += len(text.strip())
                    elif nodes:
                        pieces.append(" ")
                elif type(node) is Element:
                    tag = node.tag
                    display = displays.get(node) or DISPLAY.get(tag)
                    if display is None:
                        if not len(node):
                            continue
                    elif display == "none":
                        continue
                    elif display == "break":
                        pieces.append(_LINE_BREAK)
                        continue
                    elif display == "control":
                        open_links += 1
                    else:
                        if pieces:
                            self._add_block(pieces, nodes, box, link_length)
                            pieces, nodes, link_length = [], [], 0
                        box = Box(node, tag, box, len(blocks))
                        self.boxes.append(box)
                        if display != "cell":
                            self._end_line(tag)
                        if display == "pre":
                            self._add_preformatted(box)
                            stack.append((iter(()), display))
                            break
                    stack.append((iter(node), display))
                    break
            else:  # the element has no more children
                display = stack.pop()[1]
                if display == "control":
                    open_links -= 1
                elif display:
                    if pieces:
                        self._add_block(pieces, nodes, box, link_length)
                        pieces, nodes, link_length = [], [], 0
                    box.end = len(blocks)
                    if box.start == box.end and box.parent:
                        self.boxes.pop()
                    if display == "cell":
                        self._tabs += 1
                    else:
                        self._end_line(box.tag)
                    box = box.parent or box

    def _end_line(self, tag: str) -> None:
        self._newlines = 2 if tag == "p" else self._newlines or 1
        self._tabs = 0

    def _add_block(self, pieces: list[str], nodes: list[Text], box: Box, link_length: int) -> None:
        if not nodes:  # there were only line breaks
            self._end_line("br")
            return
        text = " ".join("".join(pieces).split())
        if _LINE_BREAK not in text:
            self._append(text, box, link_length, nodes)
            return
        text = "\n".join([line.strip() for line in text.split(_LINE_BREAK)])
        self._append_lines(text, box, link_length, nodes)

    def _add_preformatted(self, box: Box) -> None:
        self._append_lines(preformatted_text(box.node, self._displays), box, 0, [])

    def _append_lines(self, text: str, box: Box, link_length: int, nodes: list[Text]) -> None:
        """Line breaks at the edges of a block count as a part of the gaps around it."""
        if text.startswith("\n"):
            self._end_line("br")
        if inner := text.lstrip("\n").rstrip():
            self._append(inner, box, link_length, nodes)
        if text.endswith("\n"):
            self._end_line("br")

    def _append(self, text: str, box: Box, link_length: int, nodes: list[Text]) -> None:
        if link_length > len(text):  # it was counted before white space was collapsed
            link_length = len(text)
        self.blocks.append(Block(text, box, self._newlines, self._tabs, link_length, nodes))
        self._newlines = self._tabs = 0


def preformatted_text(root: Node, displays: dict[Node, str]) -> str:
    """Return the text with its white space as written. Each inner box has its own lines."""
    pieces: list[str] = []
    pending: list[Node | None] = [*reversed(root.children)]  # None is the edge of a box
    while pending:
        node = pending.pop()
        if node is None:
            if pieces and not pieces[-1].endswith("\n"):
                pieces.append("\n")
        elif type(node) is Text:
            pieces.append(node.data)
        elif type(node) is Element:
            display = displays.get(node) or DISPLAY.get(node.tag)
            if display == "break":
                pieces.append("\n")
            elif display == "cell" and node.next_sibling:
                pending += [Text("\t"), *reversed(node.children)]
            elif display in ("block", "pre"):
                pending += [None, *reversed(node.children), None]
            elif display != "none":
                pending += reversed(node.children)
    return "".join(pieces)


def displays_by_attribute(root: Node) -> dict[Node, str]:
    """Find the few elements that are not shown as their tag says."""
    displays: dict[Node, str] = {}
    for element in root.select("[style]:not(html, body)"):  # a hidden body waits for a script
        style = dict(_STYLE_RULE.findall(f";{element.attr('style')}".lower()))
        if not style:
            continue
        if style.get("display") == "none" or style.get("visibility") in ("hidden", "collapse"):
            displays[element] = "none"
        elif DISPLAY.get(element.tag) in (None, "control"):
            if style.get("display") in ("block", "flex", "grid", "list-item"):
                displays[element] = "block"
        elif style.get("white-space", "").startswith("pre") and element.matches(_PARAGRAPH):
            displays[element] = "pre"
    for element in root.select(_HIDDEN):
        displays[element] = "none"
    return displays
