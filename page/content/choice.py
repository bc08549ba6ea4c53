"""Chooses a page's blocks. The model makes the choice, and a few rules keep documents whole."""

import operator
import re
from collections import defaultdict

from page.content.features import HEADINGS, box_names, running_total, smallest_box_with
from page.content.layout import Box, Layout
from page.content.model import Model

SHORT = 200  # characters; a choice below this may have missed what the page is for
PARTS_OF_A_TEXT = {"p", "pre", "blockquote", "ul", "ol", "li", "dl", "dt", "dd", *HEADINGS}
PARTS_OF_A_TEXT |= {"table", "caption", "tr", "td", "th"}
_ASIDE_TAGS = ("form", "aside", "footer", "header", "figcaption")
# A box's name speaks against it if it weighs less than this.
_DOUBTFUL_NAME = -0.25
_BOILERPLATE_NAME = -0.6
_SIDE_MATTER = re.compile(r"(?<!\S)(?:sidebar|comments|related|footer)\b")
MAX_BLOCKS = 50_000  # a longer page is nearly all content, and choosing would only cost time
_BAR = 0.6  # as a share of the F1 that the model expects on the page


def choose_blocks(layout: Layout, model: Model) -> list[bool]:
    """Say for each block whether it is content. If there are blocks, at least one is."""
    if not 0 < len(layout.blocks) <= MAX_BLOCKS:
        return [True] * len(layout.blocks)
    names = box_names(layout)
    weights = model.weigh_names(names)
    kept = _likely_enough(layout, model.probabilities(layout, weights))
    for box, name in names.items():
        if "note" in name:  # a footnote is an <aside>, but a part of the text
            weights[box] = 0
        elif box.tag in _ASIDE_TAGS:
            weights[box] = -1
    choice = _Choice(layout, kept, weights)
    main = choice.keep_to_main()
    choice.drop_side_matter(names)
    choice.widen_if_short(main)
    article = choice.find_article(main)
    choice.fill_article(article, is_in_main=main.parent is not None)
    choice.complete_tables(article)
    choice.add_headings()
    return choice.kept


def _likely_enough(layout: Layout, probabilities: list[float]) -> list[bool]:
    """Set the bar by how sure the model is of the page, so that an unclear page keeps more.

    A block raises the F1 of a choice if its probability is above about half of that F1.
    """
    lengths = [len(block.text) for block in layout.blocks]
    ranked = sorted(zip(probabilities, lengths, strict=True), reverse=True)
    all_content = sum([probability * length for probability, length in ranked])
    best_f1 = content = chosen = 0.0
    for probability, length in ranked:
        content += probability * length
        chosen += length
        best_f1 = max(best_f1, 2 * content / (chosen + all_content))
    bar = min(_BAR * best_f1, ranked[0][0])
    return [probability >= bar for probability in probabilities]


class _Choice:
    """The blocks that are kept so far, and the rules that change that."""

    def __init__(self, layout: Layout, kept: list[bool], weights: dict[Box, float]) -> None:
        self.kept = kept
        self._blocks, self._boxes, self._weights = layout.blocks, layout.boxes, weights
        self._lengths = [len(block.text) for block in layout.blocks]

    def keep_to_main(self) -> Box:
        """Believe a page that marks its main part, unless much of the choice is outside it."""
        page, total = self._boxes[0], self._kept_total()
        marked = set(page.node.select("main, [role=main]"))
        mains = [box for box in self._boxes if box.node in marked]
        main = max(mains, key=lambda box: box.sum(total), default=page)
        if total[-1] - main.sum(total) > max(SHORT, total[-1] / 4):
            return page
        self.kept[: main.start] = [False] * main.start
        self.kept[main.end :] = [False] * (page.end - main.end)
        return main

    def drop_side_matter(self, names: dict[Box, str]) -> None:
        """Drop sidebars and comments that are named so, unless they are most of the page."""
        rest, dropped_until = list(self.kept), 0
        for box, name in names.items():
            if name and box.start >= dropped_until and _SIDE_MATTER.search(name):
                rest[box.start : box.end] = [False] * (box.end - box.start)
                dropped_until = box.end
        if sum(map(operator.mul, self._lengths, rest)) > 0.6 * self._kept_total()[-1]:
            self.kept = rest

    def widen_if_short(self, main: Box) -> None:
        """A page with little else is there for its links, as an index is."""
        if self._kept_total()[-1] >= SHORT:
            return
        plain = self._plain_boxes(main, _DOUBTFUL_NAME)
        for at in range(main.start, main.end):
            if self._blocks[at].box in plain:
                self.kept[at] = True
        if not any(self.kept):
            self._keep(main)

    def find_article(self, main: Box) -> Box:
        """Return the box of the whole text that most of the choice belongs to."""
        article = smallest_box_with(0.8, self._kept_total(), self._boxes)
        while article is not main and article.parent and self._is_part_of(article, article.parent):
            article = article.parent
        return article

    def fill_article(self, article: Box, is_in_main: bool) -> None:
        """Keep the article's code, and all of its text that no tag or name speaks against."""
        inside = [at for at in range(article.start, article.end) if self.kept[at]]
        plain = self._plain_boxes(article, _DOUBTFUL_NAME)
        for at in range(article.start, article.end):
            if self.kept[at]:
                continue
            block, box = self._blocks[at], self._blocks[at].box
            # On a page that marks no main part, links around the text may well be its menu.
            is_link = box.tag != "p" and 2 * block.link_length > len(block.text)
            may_be_a_menu = is_link and not is_in_main and not inside[0] < at < inside[-1]
            is_text = box.tag in PARTS_OF_A_TEXT and box in plain and not may_be_a_menu
            if is_text or box.tag == "pre":
                self.kept[at] = True

    def _is_part_of(self, box: Box, parent: Box) -> bool:
        """A paragraph, a list or a table is part of a text, and so is a section under a heading."""
        if box.tag in PARTS_OF_A_TEXT or (box.start, box.end) == (parent.start, parent.end):
            return True
        if parent.tag not in ("div", "section", "figure"):
            return False
        adds_a_caption = parent.end - parent.start == box.end - box.start + 1
        return adds_a_caption or self._blocks[parent.start].box.tag in HEADINGS

    def complete_tables(self, article: Box) -> None:
        """Keep all of a table that is mostly kept, or that is in the article and has headers."""
        cells: dict[Box, list[Box]] = defaultdict(list)
        for box in self._boxes:
            if box.tag in ("td", "th") and box.parent and box.parent.parent:
                cells[box.parent.parent].append(box)
        if not cells:
            return
        kept, lengths = self._kept_total(), running_total(self._lengths)
        in_article = self._plain_boxes(article, _BOILERPLATE_NAME)
        for table, own_cells in cells.items():
            half = table.sum(lengths) / 2
            if any(cell.tag == "th" for cell in own_cells) and table in in_article:
                self._keep(table)
            elif table.sum(kept) > half > max(cell.sum(lengths) for cell in own_cells):
                self._keep(table)  # with one large cell, it would be the layout of the page

    def add_headings(self) -> None:
        """Keep the heading just above what is kept, and the title above it all."""
        for at in reversed(range(len(self.kept) - 1)):
            if self._blocks[at].box.tag in HEADINGS and self.kept[at + 1]:
                self.kept[at] = True
        titles = [at for at, block in enumerate(self._blocks) if block.box.tag == "h1"]
        first = self.kept.index(True)
        above = [at for at in titles if at < first and not self._blocks[at].link_length]
        if above and not any(self.kept[at] for at in titles):
            self.kept[above[-1]] = True

    def _keep(self, box: Box) -> None:
        self.kept[box.start : box.end] = [True] * (box.end - box.start)

    def _kept_total(self) -> list[float]:
        return running_total(map(operator.mul, self._lengths, self.kept))

    def _plain_boxes(self, root: Box, limit: float) -> set[Box]:
        """Return the boxes in `root` that are neither under the limit nor in a box that is."""
        plain = {root}
        for box in self._boxes:
            if box.parent in plain and self._weights[box] >= limit:
                plain.add(box)
        return plain
