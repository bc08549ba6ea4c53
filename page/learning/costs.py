"""What each trait of a selector costs. The cheapest that fits the examples is the one to keep.

A trait costs more the likelier it is to differ on other pages of the site, or after a redesign.
"""

COSTS = {
    # What names an element.
    "h1": 0.6,
    "semantic attribute": 0.6,  # such as itemprop
    "landmark": 1.6,  # such as role=main, which names a large part of the page
    "id": 0.9,
    "class": 1.0,
    "part of a name": 1.8,  # of a generated id or class
    "link pattern": 1.8,
    "style class": 2.6,
    "style attribute": 2.6,
    "numbered name": 3.5,  # such as #post-26
    "generated name": 6.0,
    "tag": 0.6,
    "with its tag": 0.05,
    "named like the field": -0.8,  # it counts once
    "only a tag": 2.0,
    # How its steps are joined.
    "descendant": 0.1,
    "child": 0.2,
    "level between": 0.1,
    "level above a bare tag": 0.2,
    "sibling": 0.6,
    "first": 0.5,
    "last": 1.0,
    "position": 1.5,
    # Labels.
    "label": 0.8,
    "plain text as a label": 1.0,
    "link as a label": 2.0,
    "value as a label": 4.0,  # another field's value, which other pages will not have
    "distant label": 1.5,
    "part of a label": 0.2,
    "next text": 0.5,
    "next element": 0.8,
    "XPath": 0.2,
    # Where the value is taken from.
    "text node": 0.3,
    "outer element": 0.3,
    "attribute": 1.2,
    "meta tag": 1.0,
    "title": 1.0,
    "structured data": 1.6,
    "script": 3.5,
    "cut at a pilcrow": -0.3,  # the ¶ that a manual puts after each heading
    "cut at a label": 0.6,
    "cut at a short word": 1.0,
    "cut at a mark": 1.6,
    "cut at a space": 1.6,
    "page furniture": 1.5,  # it lies in a menu, the footer or a box of related things
    # What it finds on the example pages.
    "other matches": 1.2,
    "many other matches": 0.8,
    "other letter case": 2.0,
    "scattered list": 3.0,
}
