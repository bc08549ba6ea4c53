"""What the model knows about each block. bench/train_content.py learns from these same functions.

The first pass looks at a block alone: at its shape, and at the tags and names of the boxes around
it. The second pass sets that first guess beside the guesses for the rest of the page.
"""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from turbohtml import Element

from page.content.layout import Block, Box, Layout

HEADINGS = frozenset({"h1", "h2", "h3", "h4", "h5", "h6"})
_KINDS = dict.fromkeys(HEADINGS, 0) | {"p": 1, "pre": 1, "li": 2, "td": 2, "th": 2, "dd": 2}
_WORD = re.compile(r"[A-Z]?[a-z]{2,}")  # finds both words of "site-footer" and of "siteFooter"
_TOPIC_CLASS = re.compile(r"(?<!\S)(?:tag|category)-\S*")  # says what a post is about
# Each of these is too rare to get a sure weight of its own, so they also share one.
_BOILERPLATE = re.compile(
    r"ads?|advert.*|author|bio|breadcrumbs?|byline|caption|comments?|consent|cookies?|credit|cta"
    r"|disclaimer|disclosure|.*footer|login|menu|meta|modal|nav(bar|box|header|igation)?|noprint"
    r"|newsletter|pager|pagination|popular|popup|promo|recommend.*|related.*|shar(e|ing).*|sidebar"
    r"|signature|signup|skip|social|sponsor.*|subscri.*|tags|toc|toolbar|trending"
)
_SENTENCE_ENDS = tuple('.!?:"”。！？')
_PROSE_LENGTH = 80


def name_terms(name: str) -> dict[str, float]:
    """Return the words of a box's class, id and role. The more there are, the less each counts."""
    words = sorted({word.lower() for word in _WORD.findall(_TOPIC_CLASS.sub("", name))})
    terms = {f".{word}": len(words) ** -0.5 for word in words if len(word) > 2}
    if any(_BOILERPLATE.fullmatch(word) for word in words):
        terms["boilerplate"] = 1
    return terms


def shape_term(block: Block) -> str:
    """Describe a block by its length, as a power of two, and by how many thirds of it are links."""
    length = len(block.text)
    thirds = math.ceil(3 * block.link_length / length)
    return _shape(block.text.endswith(_SENTENCE_ENDS), min(length.bit_length(), 10), thirds)


@functools.cache
def _shape(is_sentence: bool, power: int, thirds: int) -> str:
    return f"{'sentence' if is_sentence else 'phrase'} 2^{power} links {thirds}/3"


def box_names(layout: Layout) -> dict[Box, str]:
    """Return each box's name. That of a box with nearly all the text tells no blocks apart."""
    lengths = running_total([len(block.text) for block in layout.blocks])
    nearly_all = 0.9 * lengths[-1]
    names = dict.fromkeys(layout.boxes, "")
    for box in layout.boxes:
        node = box.node
        if type(node) is Element and box.sum(lengths) < nearly_all and node.attrs:
            name = f"{node.attr('class', '')} {node.attr('role') or node.attr('itemprop', '')}"
            # The id of a section or a heading is its title, which may well be "Cookies".
            if box.tag in ("div", "ul", "table", "td") and name != "section ":
                name += f" {node.attr('id', '')}"
            names[box] = name
    return names


class Features(NamedTuple):
    """The second pass's view of a block.

    A guess is the first pass's probability that text is content, and a mean guess is weighted by
    length. Likely text is length times guess, and a share is of the page's likely text. The core
    is the box whose own paragraphs hold the most likely text.
    """

    guess: float
    length: int
    kind: int  # 0 for a heading, 1 for a paragraph, 2 for an item or a cell, and else 3
    links: float
    is_sentence: bool
    is_repeat: bool  # whether an earlier block has the same text
    hint: float  # what the boxes around it say, apart from those that also hold the core
    next_guess: float
    share_before: float
    blocks_after_title: int
    blocks_after_heading: int
    distance_to_core: int
    in_main_box: bool  # the smallest box with most of the likely text
    peers_guess: float  # its peers are the blocks with the same path of tags
    peers_share: float
    peers_count: int
    group_guess: float  # its group is the smallest box that holds another block too
    group_block_length: float
    outer_share: float  # of the next larger box
    branch_guess: float  # its branch is the largest box around it that does not hold the core
    branch_links: float
    trunk_guess: float  # its trunk is the smallest box that holds both it and the core
    trunk_share: float
    page_likely_text: float
    page_links: float
    page_prose: float
    core_share: float


class _Summaries(dict[Box, tuple[float, float, float]]):
    """Each box's mean guess, its share, and how much of it is links, worked out on first use."""

    def __init__(self, lengths: list[float], likely: list[float], links: list[float]) -> None:
        self._lengths, self._likely, self._links = lengths, likely, links

    def __missing__(self, box: Box) -> tuple[float, float, float]:
        length, likely = box.sum(self._lengths), box.sum(self._likely)
        share = likely / (self._likely[-1] + 1e-6)
        self[box] = summary = likely / length, share, box.sum(self._links) / length
        return summary


class Context:
    """A page with the first pass's results, from which any block's `Features` can be read."""

    def __init__(self, layout: Layout, hints: dict[Box, float], guesses: list[float]) -> None:
        self._blocks, self._hints, self._guesses = layout.blocks, hints, guesses
        blocks, boxes = layout.blocks, layout.boxes
        lengths = [len(block.text) for block in blocks]
        likely = [length * guess for length, guess in zip(lengths, guesses, strict=True)]
        # With running totals, the sum over any box is one subtraction.
        self._lengths = running_total(lengths)
        self._likely = running_total(likely)
        self._links = running_total([block.link_length for block in blocks])
        self._all_likely = self._likely[-1] + 1e-6
        self._summaries = _Summaries(self._lengths, self._likely, self._links)
        self._first_index = {blocks[index].text: index for index in reversed(range(len(blocks)))}
        self._paths = _number_paths(boxes)
        self._peer_count = [0] * len(boxes)
        self._peer_length = [0] * len(boxes)
        self._peer_likely = [0.0] * len(boxes)
        self._outer = _outer_boxes(boxes)
        own_text: dict[Box, float] = defaultdict(float)
        for block, amount in zip(blocks, likely, strict=True):
            path = self._paths[block.box]
            self._peer_count[path] += 1
            self._peer_length[path] += len(block.text)
            self._peer_likely[path] += amount
            own_text[self._group(block.box)] += amount
        self._core = max(own_text, key=own_text.__getitem__)
        self._branches = _branches(boxes, self._core)
        self._main = smallest_box_with(0.7, self._likely, boxes)
        titles = [index for index, block in enumerate(blocks) if block.box.tag == "h1"]
        self._title = max(titles, key=guesses.__getitem__, default=None)
        self._headings = list(_latest_headings(blocks))

        prose = sum([len(b.text) - b.link_length for b in blocks if len(b.text) > _PROSE_LENGTH])
        self._page_features = (
            self._all_likely,
            self._links[-1] / self._lengths[-1],
            prose / self._lengths[-1],
            own_text[self._core] / self._all_likely,
        )

    def features(self, index: int) -> Features:
        """Describe the block at this index."""
        block, guesses, core = self._blocks[index], self._guesses, self._core
        box, path = block.box, self._paths[block.box]
        branch, trunk = self._branches[box]
        group = self._group(box)
        summaries = self._summaries
        group_guess, _, _ = summaries[group]
        _, outer_share, _ = summaries[self._outer[group]]
        branch_guess, _, branch_links = summaries[branch or core]
        trunk_guess, trunk_share, _ = summaries[trunk]
        distance = 0.0
        if index >= core.end:
            distance = self._lengths[index + 1] - self._lengths[core.end]
        elif index < core.start:
            distance = self._lengths[index] - self._lengths[core.start]
        return Features(
            guesses[index],
            len(block.text),
            _KINDS.get(box.tag, 3),
            block.link_length / len(block.text),
            block.text.endswith(_SENTENCE_ENDS),
            self._first_index[block.text] < index,
            self._hints[box] - self._hints[trunk],
            guesses[index + 1] if index + 1 < len(guesses) else 0.0,
            self._likely[index] / self._all_likely,
            -999 if self._title is None else index - self._title,
            index - self._headings[index],
            int(distance),
            self._main.start <= index < self._main.end,
            self._peer_likely[path] / self._peer_length[path],
            self._peer_likely[path] / self._all_likely,
            self._peer_count[path],
            group_guess,
            group.sum(self._lengths) / (group.end - group.start),
            outer_share,
            branch_guess,
            branch_links,
            trunk_guess,
            trunk_share,
            *self._page_features,
        )

    def _group(self, box: Box) -> Box:
        return box if box.end - box.start > 1 else self._outer[box]


def smallest_box_with(share: float, total: list[float], boxes: list[Box]) -> Box:
    """Return the innermost box that holds this share, above a half, of a running total."""
    return next(box for box in reversed(boxes) if box.sum(total) >= share * total[-1])


def running_total(amounts: Iterable[float]) -> list[float]:
    """Return the sum of the amounts before each index, and last the sum of them all."""
    return [0, *accumulate(amounts)]


def _number_paths(boxes: list[Box]) -> dict[Box, int]:
    """Give the same number to boxes with the same path of tags, such as body, div, ul, li."""
    numbers: dict[tuple[int, str], int] = {}
    paths: dict[Box, int] = {}
    for box in boxes:
        path = (paths[box.parent] if box.parent else -1, box.tag)
        paths[box] = numbers.setdefault(path, len(numbers))
    return paths


def _outer_boxes(boxes: list[Box]) -> dict[Box, Box]:
    """Return the nearest box around each that holds more blocks, and so is no mere wrapper."""
    outer: dict[Box, Box] = {}
    for box in boxes:
        if box.parent is None:
            outer[box] = box
        elif box.parent.start == box.start and box.parent.end == box.end:
            outer[box] = outer[box.parent]
        else:
            outer[box] = box.parent
    return outer


def _branches(boxes: list[Box], core: Box) -> dict[Box, tuple[Box | None, Box]]:
    """Return each box's branch and trunk. A box that holds the core is on no branch."""
    found: dict[Box, tuple[Box | None, Box]] = {}
    for box in boxes:
        if box.parent is None or (box.start <= core.start and core.end <= box.end):
            found[box] = (None, box)
        else:
            branch, trunk = found[box.parent]
            found[box] = (branch or box, trunk)
    return found


def _latest_headings(blocks: list[Block]) -> Iterator[int]:
    latest = -1
    for index, block in enumerate(blocks):
        if block.box.tag in HEADINGS:
            latest = index
        yield latest
