"""The ways to name one element, each in CSS and in XPath."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from turbohtml import Element

from page.learning.costs import COSTS

_SEMANTIC = re.compile(
    r"itemprop|property|name|rel|aria-label|headers|for|"
    r"data-(test|testid|test-id|qa|cy|field|label|th|role|name|hook|component|automation-id)"
)
_STYLE_ATTRIBUTES = ("color", "size", "face", "width", "align", "valign", "bgcolor", "style")
_STYLE_CLASS = re.compile(
    r"(.*:)?(col|row|grid|flex|span|[mp][trblxyse]?|[wh]|gap|text|font|bg|is|has|d|align|justify|"
    r"items|float|pull|border|rounded|shadow|leading|tracking|fw|fs|default)(-.*|\d+)?|"
    r"clear(fix)?|left|right|center|bold|small|big|large|block|inline.*|first|last|odd|even|active|"
    r"container|wrap(per)?|inner|hidden|relative|red|green|blue|gr[ae]y|black|white|align.*",
    re.IGNORECASE,
)
_GENERATED = re.compile(
    r"^(css|sc|jsx|svelte|emotion|astro|ng-tns)-|\d{3,}|__(?=[a-zA-Z]*\d|[a-z]*[A-Z][a-z]?[A-Z])|"
    r"\d[a-zA-Z]+\d|[a-z]\d[a-zA-Z]{1,4}$|^_|^[a-zA-Z]{0,3}[A-Z][a-z]?[A-Z][a-z]?[A-Z]"
)
_PLAIN_NAME = re.compile(r"[A-Za-z_][\w-]*", re.ASCII)
_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])")


@dataclass(frozen=True)
class Step:
    """A selector, or a part of one. `css` is empty if only XPath can say it."""

    css: str
    xpath: str
    traits: tuple[str, ...] = ()

    @functools.cached_property
    def cost(self) -> float:
        """The sum of its traits' costs."""
        repeats = max(self.traits.count("named like the field") - 1, 0)
        return sum(COSTS[trait] for trait in self.traits) - repeats * COSTS["named like the field"]

    @property
    def text(self) -> str:
        """The selector as it is written: CSS, where that can say it."""
        return self.css or self.xpath

    @functools.cached_property
    def rank(self) -> tuple[float, int, str]:
        """What selectors are sorted by: their cost, and then their length."""
        return round(self.cost, 3), len(self.text), self.text

    def then(self, css_joint: str, xpath_joint: str, step: "Step", *traits: str) -> "Step":
        """Return this followed by another step."""
        css = f"{self.css}{css_joint}{step.css}" if self.css and step.css else ""
        xpath = f"{self.xpath}{xpath_joint}{step.xpath}"
        return Step(css, xpath, self.traits + step.traits + traits)

    def inside(self, step: "Step", *traits: str) -> "Step":
        """Return the step anywhere inside this one."""
        return self.then(" ", "//", step, "descendant", *traits)

    def child(self, step: "Step") -> "Step":
        """Return the step directly inside this one."""
        return self.then(" > ", "/", step, "child")

    def having(self, *traits: str) -> "Step":
        """Return the same selector with more traits."""
        return Step(self.css, self.xpath, self.traits + traits)


def words_in(name: str) -> set[str]:
    """Return the words of a name such as "salePrice", each as a singular."""
    return {re.sub("ies$", "y", word.lower()).removesuffix("s") for word in _WORD.findall(name)}


def likeness(name: str, field_words: set[str]) -> tuple[str, ...]:
    """Return the trait of a class or label that shares a word with the field, if this one does."""
    return ("named like the field",) if words_in(name) & field_words else ()


def quoted(text: str) -> str:
    """Write a string for CSS or XPath. The caller has checked `can_be_quoted`."""
    return f"'{text}'" if '"' in text else f'"{text}"'


def can_be_quoted(text: str) -> bool:
    """Say whether both languages can hold the text with no escapes."""
    return text.isprintable() and "\\" not in text and not ('"' in text and "'" in text)


def plain_part(text: str) -> str:
    """Return a text's longest part that has only single, ordinary spaces, for `contains`."""
    return max(re.split(r"[^\S ]|  ", text), key=len).strip()


def lasting_class(element: Element) -> str:
    """Return the first class that is neither generated nor only a style, or ""."""
    names = (element.attr("class") or "").split()
    lasting = (n for n in names if not (_STYLE_CLASS.fullmatch(n) or _GENERATED.search(n)))
    return next((name for name in lasting if not name[-1].isdigit()), "")


def tag_of(element: Element) -> Step:
    """Name an element by its tag alone."""
    tag = element.tag if _PLAIN_NAME.fullmatch(element.tag) else "*"
    return Step(tag, tag, ("h1" if tag == "h1" else "tag",))


def positions_of(element: Element) -> list[Step]:
    """Name an element by its place among those beside it that have the same tag."""
    tag = tag_of(element).css
    before = sum(_has_tag(each, element.tag) for each in element.previous_siblings)
    is_last = not any(_has_tag(each, element.tag) for each in element.next_siblings)
    if before:
        steps = [Step(f"{tag}:nth-of-type({before + 1})", f"{tag}[{before + 1}]", ("position",))]
    elif is_last:
        steps = [Step(tag, tag)]
    else:
        steps = [Step(f"{tag}:first-of-type", f"{tag}[1]", ("first",))]
    if is_last:
        steps.append(Step(f"{tag}:last-of-type", f"{tag}[last()]", ("last",)))
    return steps


def names_of(element: Element, field_words: set[str]) -> list[Step]:
    """Return the ways to name an element by its attributes, the cheapest first."""
    tag, steps = tag_of(element).css, []
    for step in _by_attributes(element, field_words):
        steps.append(Step(step.css, f"{tag}{step.xpath}", step.traits))
        steps.append(Step(tag + step.css, f"{tag}{step.xpath}", (*step.traits, "with its tag")))
    if tag == "h1":
        steps.append(tag_of(element))
    return sorted(steps, key=lambda step: step.cost)[:10]


def _by_attributes(element: Element, field_words: set[str]) -> Iterator[Step]:
    for name in element.attrs:
        value = element.attr(name) or ""
        if not value or len(value) > 120 or not can_be_quoted(value):
            continue
        if name == "class":
            yield from _by_classes(value, field_words)
        elif name == "id":
            yield from _by_id(value, field_words)
        elif name == "role":
            yield _equals(name, value, "landmark")
        elif _SEMANTIC.fullmatch(name):
            yield _equals(name, value, "semantic attribute", *likeness(value, field_words))
        elif name in _STYLE_ATTRIBUTES and len(value) < 50:
            yield _equals(name, value, "style attribute")
        elif name == "href":
            for part in re.findall(r"(?=(/[A-Za-z_-]{3,}/|[?&][A-Za-z_]+=|^[a-z]+:(?!/)))", value)[
                :4
            ]:
                yield _contains(name, part, "link pattern", *likeness(part, field_words))


def _by_classes(value: str, field_words: set[str]) -> Iterator[Step]:
    classes = [name for name in value.split() if _PLAIN_NAME.fullmatch(name)]
    for name in classes:
        trait = "style class" if _STYLE_CLASS.fullmatch(name) else "class"
        if trait == "class" and re.search(r"[-_]\d+$", name):
            trait = "numbered name"
        if trait != "style class" and _GENERATED.search(name):
            trait = "generated name"
        test = f"@class={quoted(name)}" if name == value else f"contains(@class, {quoted(name)})"
        yield Step(f".{name}", f"[{test}]", (trait, *likeness(name, field_words)))
        stem = re.sub(r"(__|--?|_)[A-Za-z0-9]+$", "", name)
        if trait == "generated name" and words_in(stem) - {"css", "jsx"} and stem != name:
            yield _contains("class", stem, "part of a name", *likeness(stem, field_words))
    if len(classes) == 2 and not _GENERATED.search(value):
        yield Step("." + ".".join(classes), f"[@class={quoted(value)}]", ("class", "tag"))


def _by_id(value: str, field_words: set[str]) -> Iterator[Step]:
    ending = re.search(r"[_-][A-Za-z]{4,}$", value)
    if ending and (len(value) > 30 or re.search(r"\d", value)):
        yield _contains("id", ending[0], "part of a name", *likeness(ending[0], field_words))
    trait = "numbered name" if re.search(r"[-_]\d+$|\d\d", value) else "id"
    trait = "generated name" if _GENERATED.search(value) else trait
    step = _equals("id", value, trait, *likeness(value, field_words))
    yield Step(f"#{value}", step.xpath, step.traits) if _PLAIN_NAME.fullmatch(value) else step


def _equals(name: str, value: str, *traits: str) -> Step:
    css = value if _PLAIN_NAME.fullmatch(value) else quoted(value)
    return Step(f"[{name}={css}]", f"[@{name}={quoted(value)}]", traits)


def _contains(name: str, part: str, *traits: str) -> Step:
    return Step(f"[{name}*={quoted(part)}]", f"[contains(@{name}, {quoted(part)})]", traits)


def _has_tag(node: object, tag: str) -> bool:
    return isinstance(node, Element) and node.tag == tag
