"""Recognises a figure that no longer holds. It is the likeliest thing to mistake for a price."""

import re

from page.learning.places import Place, View, element_of

# What marks a price that no longer holds.
FORMER = re.compile(
    r"(?<![a-z])(del|strike\w*|old|was|before|former|previous|regular|original|compare|rrp|msrp|"
    r"list.?price|line-through|crossed|lowest|statt|vorher|uvp|avant|barré|antes|anterior)(?![a-z])",
    re.IGNORECASE,
)
_STRUCK = "del, s, strike, [style*=line-through]"
_FIGURE = re.compile(r"\d(?!\d*.days?\b)")  # but not the 30 of "Lowest price in 30 days"


def is_former(view: View, place: Place) -> bool:
    """Say whether the place is struck out, or is called the old one, as a former price is."""
    element = element_of(place.node)
    if element is None:
        return False
    if element.closest(_STRUCK) is not None or FORMER.search(_FIGURE.split(place.before)[-1]):
        return True
    if not re.search(r"\d", place.node.text):  # only figures have former ones
        return False
    if any(each.text.strip() == element.text.strip() for each in element.select(_STRUCK)):
        return True
    near = [element, *list(view.ancestors_of(element))[:1], *element.select("*")[:2]]
    names = [each.attr(name) or "" for each in near for name in ("class", "id")]
    before = [each.text.strip() for each in view.texts_before(place.node, 1)]
    labels = [text for text in before if len(text) < (50 if text.endswith(":") else 20)]
    labels = [text for text in labels if not _FIGURE.search(text)]
    return any(FORMER.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)) for text in names + labels)
