"""Gives each block its probability of being content, from weights that were learned.

The first pass is a logistic regression, and the second a sum of small decision trees.
bench/train_content.py writes both into model.json.
"""

import functools
import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from page.content.features import Context, Features, name_terms, shape_term
from page.content.layout import Box, Layout

HOPELESS = 0.03  # a first guess this low is final, which spares the second pass most menus
_SETTLED = 2.0  # a score this far from zero is final, which spares most blocks the later trees
_FIRST_TREES = 15
_MAX_REMEMBERED_NAMES = 20_000

# A tree is a score, or a question: a feature's index, a limit, the tree up to it, the tree above.
Tree = float | tuple[int, float, "Tree", "Tree"]


@dataclass
class Model:
    """The weight of each term for the first pass, and the trees for the second."""

    weights: dict[str, float]
    trees: list[Tree]
    _name_weights: dict[int, float] = field(default_factory=dict)

    def probabilities(self, layout: Layout, names: dict[Box, str]) -> list[float]:
        """Return each block's probability of being content."""
        hints, guesses = self.first_pass(layout, names)
        return self._second_pass(Context(layout, hints, guesses), guesses)

    def first_pass(
        self, layout: Layout, names: dict[Box, str]
    ) -> tuple[dict[Box, float], list[float]]:
        """Return what the tags and names down to each box add up to, and each block's guess."""
        weight = self.weights.get
        hints: dict[Box, float] = {}
        for box, name in names.items():
            inherited = hints[box.parent] if box.parent else weight("bias", 0)
            hints[box] = inherited + weight(f"in {box.tag}", 0) + self.weigh_name(name)
        guesses = [
            _probability(hints[block.box] + weight(block.box.tag, 0) + weight(shape_term(block), 0))
            for block in layout.blocks
        ]
        return hints, guesses

    def _second_pass(self, context: Context, guesses: list[float]) -> list[float]:
        """Return each block's probability, now that the rest of the page is known."""
        first, later = self.trees[:_FIRST_TREES], self.trees[_FIRST_TREES:]
        probabilities = []
        for index, guess in enumerate(guesses):
            if guess < HOPELESS:
                probabilities.append(guess)
                continue
            features = tuple(context.features(index))  # a plain tuple is quicker to index
            score = _add_up(first, features)
            if abs(score) < _SETTLED:
                score += _add_up(later, features)
            probabilities.append(_probability(score))
        return probabilities

    def weigh_name(self, name: str) -> float:
        """Return how much a box's name speaks for content, or against it if below zero."""
        # A site repeats its names, so their weights are remembered, by hash as some are long.
        weight = self._name_weights.get(hash(name))
        if weight is None:
            terms = name_terms(name).items()
            weight = sum([self.weights.get(term, 0) * amount for term, amount in terms])
            if len(self._name_weights) >= _MAX_REMEMBERED_NAMES:
                self._name_weights.clear()
            self._name_weights[hash(name)] = weight
        return weight


@functools.cache
def trained_model() -> Model:
    """Return the model that comes with Skitter."""
    stored = json.loads(Path(__file__).with_name("model.json").read_bytes())
    return Model(stored["weights"], [read_tree(tree) for tree in stored["trees"]])


def read_tree(stored: Any) -> Tree:
    """Read a tree as the file has it, where features go by their names."""
    if not isinstance(stored, list):
        return float(stored)
    feature, limit, low, high = stored
    return Features._fields.index(feature), float(limit), read_tree(low), read_tree(high)


def _add_up(trees: list[Tree], features: tuple[float, ...]) -> float:
    score = 0.0
    for tree in trees:
        while isinstance(tree, tuple):
            feature, limit, low, high = tree
            tree = low if features[feature] <= limit else high
        score += tree
    return score


def _probability(score: float) -> float:
    return 0.5 + 0.5 * math.tanh(score / 2)  # the logistic function, in a form that cannot overflow
