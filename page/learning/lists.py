"""Decides whether examples come from a list, and if so learns its rows and their fields."""

import functools
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from turbohtml import Element

from page.learning.fields import Field, form_of, learn_field
from page.learning.places import Place, View, shown_places, squeezed
from page.learning.records import RECORD_WORDS, group_selectors, records_holding
from page.learning.steps import Step, lasting_class, tag_of
from page.learning.values import example_of, read
from page.reading.matching import select_elements

Values = Mapping[str, tuple[str, ...]]  # what one example gives for each field
MAX_ROWS = 12  # of each page, by which the fields' selectors are chosen
MAX_GROUPS = 4
MANY = 10  # like rows make a list, whatever stands between them
_HALVES = "dt, tr, h2, h3, h4"  # a record that starts with one may go on in the next element


@dataclass(frozen=True)
class Rows:
    """A list's selector for its rows, and the fields inside one."""

    step: Step
    fields: list[Field]


def learn_rows(
    examples: Sequence[tuple[View, Values]], lists: set[str], *, is_sure: bool
) -> Rows | None:
    """Return the rows that hold the examples, or None if each page seems to show one thing."""
    view, values = examples[0]
    places = {name: shown_places(view.places(each[0])) for name, each in values.items()}
    if not is_sure and values.keys() <= lists:  # tags[]=oak asks for a list in one item
        return None
    if not is_sure and any(_is_headline(view, each[0]) for each in values.values()):
        return None
    if not all(places.values()):
        return None
    groups = list(itertools.islice(records_holding(view, places), MAX_GROUPS))
    found = []
    for group in [*groups, *_first_halves(view, places)]:
        is_a_menu = not is_sure and group[0].closest("nav, aside, footer") is not None
        if not is_a_menu and (step := row_selector(view, group)):
            rows = _with_fields(step, examples, lists)
            if rows and (count := _count_like_the_examples(rows, view, values, is_sure=is_sure)):
                found.append((count, -step.cost, rows))
    return _without_blanks(view, max(found, key=lambda each: each[:2])[2]) if found else None


def _without_blanks(view: View, rows: Rows) -> Rows:
    """Leave out the rows that have none of the fields, such as a table's headings and gaps."""
    sample = list(itertools.islice(rows_of(view, rows.step), 300))
    filled = [row.root for row in sample if any(read(row, each.step) for each in rows.fields)]
    parts = [each.step.css.removeprefix(":scope ").partition("::")[0] for each in rows.fields]
    for part in parts if len(filled) < len(sample) else ():
        css = f"{rows.step.css}:has({part})"
        if part and ":" not in part and select_elements(view.root, css)[: len(filled)] == filled:
            return replace(rows, step=Step(css, ""))
    return rows


def row_selector(view: View, group: list[Element]) -> Step | None:
    """Return the cheapest selector of just these elements, or else of them and some others."""

    def fits(most: float, step: Step) -> bool:
        found = select_elements(view.root, step.css)
        return len(found) <= most and set(group) <= set(found)

    for most in (len(group), 1.2 * len(group) + 1, 2 * len(group) + 1):
        steps = group_selectors(view, group[0], RECORD_WORDS, functools.partial(fits, most))
        if step := next(steps, None):
            return step
    return None


def rows_of(view: View, step: Step) -> Iterator[View]:
    """Yield a view of each row."""
    return (view.part(row) for row in select_elements(view.root, step.css))


def _first_halves(view: View, places: Mapping[str, list[Place]]) -> Iterator[list[Element]]:
    """Yield the groups whose records may go on in the next element, as a <dt> does in its <dd>."""
    for name in list(places)[:2] if len(places) > 1 else ():
        groups = itertools.islice(records_holding(view, {name: places[name]}), MAX_GROUPS)
        yield from (group for group in groups if group[0].matches(_HALVES))


def _second_half(row: View) -> View:
    """Return the element after a row, unless that is the next row."""
    after = next((each for each in row.root.next_siblings if isinstance(each, Element)), None)
    if after is None or not isinstance(row.root, Element):
        return row
    is_alike = after.tag == row.root.tag and lasting_class(after) == lasting_class(row.root)
    is_alike = is_alike and len(after.select("td")) == len(row.root.select("td"))
    return row if is_alike else row.part(after)


def _from_first_half(field: Field, second_half: View) -> Field:
    """Rewrite a selector that starts at a record's second half, so that it starts at the first."""
    assert isinstance(second_half.root, Element)
    path = f"./following-sibling::*[1][self::{tag_of(second_half.root).xpath}]"
    xpath = re.sub(r"^([\w(-]*)\.", rf"\1{path}", field.step.xpath)  # it may be inside functions
    return replace(field, step=Step("", xpath, field.step.traits), rival=None)


def _is_headline(view: View, value: str) -> bool:
    """A value that makes up the page's title, or its one main heading, names the whole page."""
    headings = [squeezed(each.text) for each in view.root.select("h1")]
    titles = [re.split(r" [|–—·-] ", each.text)[0] for each in view.root.select("title")[:1]]
    wanted = squeezed(value)
    if wanted in map(squeezed, titles):
        return True
    return len(headings) < 3 and any(wanted in h and 2 * len(wanted) > len(h) for h in headings)


def _with_fields(
    step: Step, examples: Sequence[tuple[View, Values]], lists: set[str]
) -> Rows | None:
    rows, known = {view: list(rows_of(view, step)) for view, _ in examples}, []
    for view, values in examples:
        whole = (row for row in rows[view] if all(row.places(v[0]) for v in values.values()))
        holding = itertools.chain(whole, (row for row in rows[view] if _starts(row, values)))
        if (row := next(holding, None)) is None:
            return None
        known.append((row, values))
    taken = [row for row, _ in known]
    further = [row for each in rows.values() for row in each[:MAX_ROWS] if row not in taken]
    fields = []
    for name in dict.fromkeys(name for _, values in known for name in values):
        given = [example_of(row, name, values) for row, values in known if name in values]
        if all(each.view.places(each.values[0]) for each in given):
            field = learn_field(name, given, further, is_list=name in lists)
        else:
            given = [replace(each, view=_second_half(each.view)) for each in given]
            field = learn_field(name, given, [*map(_second_half, further)], is_list=name in lists)
            field = field and _from_first_half(field, given[0].view)
        if field is None:
            return None
        fields.append(field)
    return Rows(step, fields)


def _starts(row: View, values: Values) -> bool:
    """Say whether the row has some of the values, and the element after it has the rest."""
    if not (isinstance(row.root, Element) and row.root.matches(_HALVES)):
        return False
    rest = [each[0] for each in values.values() if not row.places(each[0])]
    return len(rest) < len(values) and all(map(_second_half(row).places, rest))


def _count_like_the_examples(rows: Rows, view: View, values: Values, *, is_sure: bool) -> int:
    """Count the rows whose values differ from the example's, but have the same form.

    The lines of a table of facts are alike too, but "2 kg" stands above "red". That gives 0.
    """
    all_rows = list(rows_of(view, rows.step))
    fields = [field for field in rows.fields if field.name in values]
    forms = [form_of(values[field.name][0]) for field in fields]
    alike = set()
    for row in all_rows:
        found = [next(iter(read(row, field.step)), "") for field in fields]
        fitting = [
            bool(v) and (is_sure or form_of(v) == f or not f or v.startswith("http"))
            for v, f in zip(found, forms, strict=True)
        ]
        if sum(fitting) > 0.6 * len(fields):
            alike.add(tuple(found))
    if is_sure:
        return len(alike)
    if len(fields) == 1 and not _is_a_title(rows, all_rows):
        return 0
    is_most = len(alike) >= max(3, 0.6 * len(all_rows)) or len(alike) == len(all_rows)
    return len(alike) if is_most or len(alike) >= MANY else 0


def _is_a_title(rows: Rows, all_rows: list[View]) -> bool:
    """One value alone makes a list only if it heads a row with a link, or is one of many links."""
    row, field = all_rows[0], rows.fields[0]
    titles = row.root.select("h1, h2, h3, h4" + ", a" * (len(all_rows) >= 5))
    value = next(iter(read(row, field.step)), "")
    is_a_title = any(row.part(each).has(value) for each in titles)
    return is_a_title and bool(row.root.select("a"))
