"""Gives each block its probability of being content, from weights that were learned.

The first pass is a logistic regression, and the second a sum of small decision trees.
bench/train_content.py writes both into model.json.
"""

import functools
import json
import math
from pathlib import Path
from typing import Any

from page.content.features import Context, Features, name_terms, shape_term
from page.content.layout import Box, Layout

HOPELESS = 0.06  # a first guess this low is final, which spares the second pass most menus
_MAX_REMEMBERED_NAMES = 20_000


class Model:
    """The weight of each term for the first pass, and the trees for the second."""

    def __init__(self, weights: dict[str, float], trees: list[Any]) -> None:
        self._weights = weights
        self._tag_weights = {term[3:]: weights[term] for term in weights if term.startswith("in ")}
        self._name_weights: dict[int, float] = {}
        # Python runs the trees as one expression several times faster than a loop can walk them.
        source = " + ".join(map(_as_expression, trees)) or "0"
        self._score = eval(f"lambda {', '.join(Features._fields)}: {source}", {})

    def probabilities(self, layout: Layout, name_weights: dict[Box, float]) -> list[float]:
        """Return each block's probability of being content."""
        hints, guesses = self.first_pass(layout, name_weights)
        context = Context(layout, hints, guesses)
        probabilities = list(guesses)
        for index, guess in enumerate(guesses):
            if guess >= HOPELESS:
                probabilities[index] = _probability(self._score(*context.features(index)))
        return probabilities

    def first_pass(
        self, layout: Layout, name_weights: dict[Box, float]
    ) -> tuple[dict[Box, float], list[float]]:
        """Return what the tags and names down to each box add up to, and each block's guess."""
        weight = self._weights.get
        hints: dict[Box, float] = {}
        for box, name_weight in name_weights.items():
            inherited = hints[box.parent] if box.parent else weight("bias", 0)
            hints[box] = inherited + self._tag_weights.get(box.tag, 0) + name_weight
        guesses = [
            _probability(hints[block.box] + weight(block.box.tag, 0) + weight(shape_term(block), 0))
            for block in layout.blocks
        ]
        return hints, guesses

    def weigh_names(self, names: dict[Box, str]) -> dict[Box, float]:
        """Return how much each box's name speaks for content, or against it if below zero."""
        # A site repeats its names, so their weights are remembered, by hash as some are long.
        if len(self._name_weights) > _MAX_REMEMBERED_NAMES:
            self._name_weights = {}
        known, weights = self._name_weights, {}
        for box, name in names.items():
            if (key := hash(name)) not in known:
                terms = name_terms(name).items()
                known[key] = sum([self._weights.get(term, 0) * amount for term, amount in terms])
            weights[box] = known[key]
        return weights


@functools.cache
def trained_model() -> Model:
    """Return the model that comes with Skitter."""
    stored = json.loads(Path(__file__).with_name("model.json").read_bytes())
    return Model(stored["weights"], stored["trees"])


def _as_expression(tree: Any) -> str:
    """A tree is a score, or else a feature, a limit, and the trees for up to it and above it."""
    if not isinstance(tree, list):
        return repr(float(tree))
    feature, limit, low, high = tree
    if feature not in Features._fields:
        raise ValueError(f"the model asks for an unknown feature, {feature!r}: train it again")
    # Numbers of one type are the quickest to compare.
    limit = float(limit) if Features.__annotations__[feature] is float else math.floor(limit)
    return f"({_as_expression(low)} if {feature} <= {limit} else {_as_expression(high)})"


def _probability(score: float) -> float:
    return 0.5 + 0.5 * math.tanh(score / 2)  # the logistic function, in a form that cannot overflow
