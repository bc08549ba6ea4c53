"""Proposes selectors for a place: by names, by a label beside it, and last of all by position."""

import itertools
import re
from collections.abc import Iterator

from turbohtml import Element, Node, Text

from page.learning.places import Place, View, common_ancestor, element_of
from page.learning.steps import (
    Step,
    can_be_quoted,
    likeness,
    names_of,
    plain_part,
    positions_of,
    quoted,
    tag_of,
)

MAX_LEVELS = 12  # between an element and the ancestor that it is found by
MAX_LABEL = 40  # characters
_LABEL_TAGS = ("th", "dt", "label", "b", "strong", "h2", "h3", "h4", "h5", "h6", "caption")
_FURNITURE = "nav, footer, aside, select, " + ", ".join(
    f"[class*={word} i], [id*={word} i]" for word in ("crumb", "related", "recommend", "upsell")
)
_LETTERS = re.compile(r"[^\W\d_]{2}")  # the least that makes a word
_TEXT = Step("", "text()[normalize-space()]", ("text node",))
_ITSELF = Step(":scope", ".", ("tag",))


def selectors_for(view: View, place: Place, field_words: set[str]) -> Iterator[Step]:
    """Yield whole selectors that may give the place's value. Each has yet to be tried."""
    node, start = place.node, ".//" if view.is_record else "//"
    traits = _traits_of(place)
    paths = [*paths_to(view, node, field_words), *_by_own_label(place, field_words)]
    for path in paths if place.is_whole else sorted(paths, key=lambda path: path.cost)[:25]:
        css, xpath = path.css, path.xpath if path.xpath[0] == "." else start + path.xpath
        if place.attribute:
            css = css and f"{css}::attr({place.attribute})"
            xpath = f"{xpath}/@{place.attribute}"
        if place.is_whole:
            yield Step(css, xpath, path.traits + traits + (() if css else ("XPath",)))
        else:
            yield from _cuts(xpath, place, (*path.traits, *traits, "XPath"))


def paths_to(view: View, node: Node, field_words: set[str]) -> Iterator[Step]:
    """Yield paths that lead to an element or a text node, and perhaps to others too."""
    if node == view.root:
        yield _ITSELF
        return
    if isinstance(node, Element):
        yield from _by_structure(view, node, field_words)
    elif isinstance(parent := node.parent, Element) and parent.find() is not None:
        yield from _to_text(view, node, parent, field_words)
    else:
        return  # its element says the same more simply
    for distance, label in enumerate(view.texts_before(node, 3)):
        yield from _by_label(view, label, node, field_words, ("distant label",) * distance)


def _traits_of(place: Place) -> tuple[str, ...]:
    node, traits = place.node, []
    element = element_of(node)
    assert element is not None
    if element.tag in ("meta", "title"):
        traits.append("meta tag" if element.tag == "meta" else "title")
    elif place.attribute:
        traits.append("attribute")
    elif node is element and element.find() is not None:
        traits.append("outer element")
    furniture = element.closest(_FURNITURE)
    if furniture is not None and furniture.closest("article") is None:
        traits.append("page furniture")
    return tuple(traits)


def _by_structure(view: View, element: Element, field_words: set[str]) -> Iterator[Step]:
    own, tag = names_of(element, field_words), tag_of(element)
    yield from own
    yield tag if view.is_record or element.tag == "title" else tag.having("only a tag")
    for sibling in itertools.islice(_elements_before(element), 1):
        for name in [*names_of(sibling, field_words)[:4], tag_of(sibling).having("only a tag")]:
            yield name.then(" + ", "/following-sibling::", _first(tag), "sibling")
    # The ways down from each ancestor in turn: by names or tags, and by exact positions.
    loose = [*own[:6], tag]
    exact = [step if step.traits else tag for step in positions_of(element)]
    for level, ancestor in enumerate(itertools.islice(view.ancestors_of(element), MAX_LEVELS)):
        names = names_of(ancestor, field_words)[:4]
        if ancestor == view.root:
            names = [_ITSELF]
        elif ancestor.tag in ("body", "main", "article", "header", "dl", "address", "h2", "h3"):
            names.append(tag_of(ancestor).having("only a tag"))
        between = ("level between",) * level
        far = ("level above a bare tag",) * level
        for name in names:
            yield from (name.inside(step, *between, *far * (step == tag)) for step in loose)
            yield from (name.child(step) for step in exact)
            if not level:
                yield from (name.child(step) for step in [*own[:2], tag])
        if level < 2:
            loose += [name.inside(step) for name in names[:1] for step in [*loose[:2], tag]]
            loose += [each.inside(tag) for each in positions_of(ancestor)]
            loose += positions_of(element) if not level else []
        exact = [each.child(step) for each in positions_of(ancestor) for step in exact][:3]


def _to_text(view: View, text: Node, parent: Element, field_words: set[str]) -> Iterator[Step]:
    """A text node is wanted when its element holds more, such as a label in bold."""
    pieces: list[Node] = [
        each for each in parent.children if isinstance(each, Text) and each.text.strip()
    ]
    number = pieces.index(text) + 1 if text in pieces else 0
    for path in sorted(paths_to(view, parent, field_words), key=lambda path: path.cost)[:20]:
        if number == 1:
            yield _own_text(path)
        else:
            yield path.child(Step("", f"{_TEXT.xpath}[{number}]", ("text node", "position")))
        if number == len(pieces) > 1:
            yield path.child(Step("", f"{_TEXT.xpath}[last()]", ("text node", "last")))


def _by_label(
    view: View, label: Text, node: Node, field_words: set[str], traits: tuple[str, ...]
) -> Iterator[Step]:
    """Yield paths that start at a label, such as the "Weight" in the cell before the value."""
    words, holder = " ".join(label.text.split()), label.parent
    if len(words) > MAX_LABEL or not can_be_quoted(words) or not isinstance(holder, Element):
        return
    if not _LETTERS.search(words):
        return
    is_marked = words.endswith(":") or holder.closest(", ".join(_LABEL_TAGS)) is not None
    is_marked = is_marked or bool(re.search("label|key|name", holder.attr("class") or ""))
    traits += ("label", *likeness(words, field_words))
    traits += () if is_marked else ("plain text as a label",)
    traits += ("link as a label",) if not is_marked and holder.tag == "a" else ()
    # XPath keeps a no-break space, so a label that has one is known by its longest plain part.
    part = plain_part(label.text)
    tests: dict[str, tuple[str, ...]] = {f"contains(., {quoted(part)})": ("part of a label",)}
    if part == words and "\xa0" not in label.text:
        tests[f"{'.' if label.text == words else 'normalize-space()'}={quoted(words)}"] = ()
    own = tag_of(node) if isinstance(node, Element) else _TEXT
    around = common_ancestor(label, node)
    label_side, value_side = _child_towards(around, label), _child_towards(around, node)
    for test, more in tests.items():
        if ("distant label" not in traits and not isinstance(node, Element)) or _is_one_text(node):
            step = Step("", f"text()[{test}]/following::{_TEXT.xpath}[1]", traits + more)
            yield step.having("next text")
        if isinstance(node, Element):
            step = Step("", f"text()[{test}]/following::{own.xpath}[1]", traits + more)
            yield step.having("next element")
        start = _label_step(label_side, test, part, traits + more)
        for across in _across(start, label_side, value_side):
            yield from _down(across, value_side, node, field_words)
        if isinstance(around, Element) and label_side.text.strip() == label.text.strip():
            box = Step("", f"{tag_of(around).xpath}[{start.xpath}]", (*start.traits, "tag"))
            yield box.inside(own) if value_side != node else box.child(own)


def _label_step(side: Node, test: str, part: str, traits: tuple[str, ...]) -> Step:
    if not isinstance(side, Element):
        return Step("", f"text()[{test}]", traits)
    tag = tag_of(side).css
    if test.startswith("contains"):
        return Step(f"{tag}:contains({quoted(part)})", f"{tag}[{test}]", traits)
    is_whole = " ".join(side.text.split()) == part
    return Step("", f"{tag}[{test}]" if is_whole else f"{tag}[.//text()[{test}]]", traits)


def _across(start: Step, label_side: Node, value_side: Node) -> Iterator[Step]:
    """Go from the label's part of an element to the value's."""
    between = list(
        itertools.takewhile(lambda each: each != label_side, value_side.previous_siblings)
    )
    if not isinstance(value_side, Element):
        number = 1 + sum(isinstance(each, Text) and bool(each.text.strip()) for each in between)
        step = Step("", f"{_TEXT.xpath}[{number}]", _TEXT.traits + ("position",) * (number > 1))
        yield start.then("", "/following-sibling::", step)
        if number == 1:
            yield start.then("", "/following-sibling::", Step("", "text()", _TEXT.traits))
        return
    tag, elements = tag_of(value_side).css, [each for each in between if isinstance(each, Element)]
    number = 1 + sum(each.tag == value_side.tag for each in elements)
    step = Step("" if elements else tag, f"{tag}[{number}]", ("position",) * (number > 1))
    yield start.then(" + ", "/following-sibling::", step)
    if number == 1:  # all that follow, for a list
        yield start.then(" ~ ", "/following-sibling::", Step(tag, tag, ("sibling",)))


def _down(path: Step, top: Node, node: Node, field_words: set[str]) -> Iterator[Step]:
    """Go from an element that the path leads to, down to a node inside it."""
    if top == node:
        yield path
        return
    element = element_of(node)
    assert element is not None
    ends = [path]
    if element != top:
        ends = [
            path.inside(step) for step in [*names_of(element, field_words)[:1], tag_of(element)]
        ]
        exact = path
        for each in reversed(
            [element, *itertools.takewhile(lambda a: a != top, element.ancestors)]
        ):
            assert isinstance(each, Element)
            exact = exact.child(positions_of(each)[0])
        ends.append(exact)
    yield from ends if element == node else map(_own_text, ends)


def _by_own_label(place: Place, field_words: set[str]) -> Iterator[Step]:
    """Yield paths to a text that has its label in front of its value, as in "SKU: A-17"."""
    for label in _marks(place.before[::-1], is_reversed=True) if not place.attribute else ():
        if _LETTERS.search(label):
            node = place.node
            name = tag_of(node).xpath if isinstance(node, Element) else "text()"
            traits = ("label", *likeness(label, field_words))
            traits += () if label.endswith(":") else ("plain text as a label",)
            yield Step("", f"{name}[contains(., {quoted(label)})]", (*traits, "part of a label"))
            if label == place.before.strip():
                yield Step("", f"{name}[starts-with(normalize-space(), {quoted(label)})]", traits)


def _cuts(xpath: str, place: Place, traits: tuple[str, ...]) -> Iterator[Step]:
    """Yield the selectors that cut away what stands before and after the value."""
    starts = _marks(place.before[::-1], is_reversed=True) if place.before else [""]
    for start, end in itertools.product(starts, _marks(place.after) if place.after else [""]):
        text, cuts = f"normalize-space({xpath})" if " " in start + end else xpath, traits
        for function, mark in (("substring-after", start), ("substring-before", end)):
            if mark:
                text = f"{function}({text}, {quoted(mark)})"
                cuts += (_kind_of_cut(mark),)
        is_half_a_label = place.before.strip().endswith(":") and start != place.before.strip()
        yield Step("", text, cuts + ("part of a label",) * is_half_a_label)


def _kind_of_cut(mark: str) -> str:
    if mark == "¶":
        return "cut at a pilcrow"
    if mark.isspace():
        return "cut at a space"
    if not _LETTERS.search(mark):
        return "cut at a mark"
    return "cut at a short word" if len(mark) < 4 and mark.isalpha() else "cut at a label"


def _marks(beside: str, *, is_reversed: bool = False) -> list[str]:
    """Return what may mark a value's edge: the first word beside it, the first two, or a sign."""
    patterns = r"\s*\S+", r"\s*\S+\s+\S+", r"\s*\S+\s+\S+\s+\S+", r"\s*[^\w\s]\s*", r"\s"
    found = [match[0] for pattern in patterns if (match := re.match(pattern, beside))]
    marks = [each.strip() if re.search(r"\w", each) else each for each in found]
    marks += [each.strip() for each in found[:4] if each.strip()]
    marks = [each[::-1] if is_reversed else each for each in marks if len(each) <= MAX_LABEL]
    return [each for each in dict.fromkeys(marks) if can_be_quoted(each)]


def _own_text(path: Step) -> Step:
    css = path.css and f"{path.css}::text"
    return Step(css, f"{path.xpath}/{_TEXT.xpath}", path.traits + _TEXT.traits)


def _first(step: Step) -> Step:
    return Step(step.css, f"{step.xpath}[1]", step.traits)


def _is_one_text(node: Node) -> bool:
    return len(list(itertools.islice(node.stripped_strings, 2))) == 1


def _elements_before(node: Node) -> Iterator[Element]:
    return (each for each in node.previous_siblings if isinstance(each, Element))


def _child_towards(ancestor: Node, node: Node) -> Node:
    return next(each for each in (node, *node.ancestors) if each.parent == ancestor)
