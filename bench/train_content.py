"""Learns page/content/model.json from WCXB's dev pages. It never reads the test pages.

    pip install lightgbm==4.7.0 scikit-learn==1.9.1
    python -m bench.train_content WCXB_FOLDER [--hold-out]

With --hold-out, a fifth of the sites are left out and then scored, and no file is written.
"""

import argparse
import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import lightgbm
import numpy
import turbohtml
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from bench.wcxb import Sample, read_split, word_f1, words
from page.content.features import Context, Features, box_names, name_terms, shape_term
from page.content.layout import Layout
from page.content.main_content import MainContent, candidate_layout
from page.content.model import HOPELESS, Model

MODEL_FILE = Path(__file__).resolve().parent.parent / "page" / "content" / "model.json"
CREDIT = "Learned from the dev pages of WCXB, by Murrough Foley (CC BY 4.0)."
MIN_SITES = 15  # a term that fewer sites use would be a rule for those sites
TREES = 70
TREE_SETTINGS = {
    "objective": "cross_entropy",
    "num_leaves": 16,
    "max_depth": 6,
    "learning_rate": 0.17,
    "min_data_in_leaf": 600,
    "lambda_l2": 50,
    "feature_fraction": 0.35,
    "max_bin": 32,
    "num_threads": 1,
    "deterministic": True,
    "verbose": -1,
}


@dataclass
class Example:
    sample: Sample
    layout: Layout
    labels: list[float]  # how much of each block is in the right answer
    importance: list[float]  # how much each block counts towards the page's score


def example_of(sample):
    """Label a word as content if it is in a run of four words that the right answer has too."""
    document = turbohtml.parse(sample.html(), positions=False, scripting=True)
    layout = candidate_layout(document)
    answer = words(sample.content)
    whole_answer = " ".join(answer)
    runs = {tuple(answer[at : at + 4]) for at in range(len(answer) - 3)}
    lines = {tuple(words(line)) for line in sample.content.splitlines()}
    blocks = [words(block.text) for block in layout.blocks]
    page = [word for block in blocks for word in block]
    is_content = [False] * len(page)
    for at in range(len(page) - 3):
        if tuple(page[at : at + 4]) in runs:
            is_content[at : at + 4] = [True] * 4
    counts = Counter(map(tuple, blocks))
    labels, at, seen = [], 0, Counter()
    for block in blocks:
        seen[phrase := " ".join(block)] += 1
        if len(block) >= 4 and seen[phrase] > max(whole_answer.count(phrase), 1):
            labels.append(0.0)  # the answer has this text, but not so many times
        elif block and tuple(block) in lines and counts[tuple(block)] == 1:
            labels.append(1.0)  # a short line may be in no run of four
        else:
            labels.append(sum(is_content[at : at + len(block)]) / max(len(block), 1))
        at += len(block)
    if sum(is_content) <= len(answer) / 2 or not answer:
        return None  # most of the answer is not on the page
    # Every page counts about the same, and a short block a little more than its words would.
    importance = [(len(block) / (len(answer) + 100)) ** 0.85 * 80 for block in blocks]
    return Example(sample, layout, labels, importance)


def terms_of(layout):
    """Yield the terms that `Model.first_pass` adds up for each block."""
    around = {None: Counter()}
    for box, name in box_names(layout).items():
        around[box] = around[box.parent].copy()
        around[box].update(name_terms(name))
        if box.tag != "div":
            around[box][f"in {box.tag}"] += 1
    for block in layout.blocks:
        yield {**around[block.box], block.box.tag: 1, shape_term(block): 2}


def learn_weights(examples):
    rows, sites = [], defaultdict(set)
    for example in examples:
        terms = list(terms_of(example.layout))
        rows += terms
        for term in set().union(*terms):
            sites[term].add(example.sample.site)
    vectorizer = DictVectorizer().fit([{t: 1 for t in sites if len(sites[t]) >= MIN_SITES}])
    regression = LogisticRegression(C=0.01, max_iter=300).fit(
        vectorizer.transform(rows),
        [label > 0.5 for example in examples for label in example.labels],
        [amount for example in examples for amount in example.importance],
    )
    weights = dict(zip(vectorizer.feature_names_, regression.coef_[0].tolist(), strict=True))
    for term in weights:
        if " links " in term:  # a shape counts twice above, so that it is held back less
            weights[term] *= 2
    weights["bias"] = float(regression.intercept_[0])
    ranked = sorted(weights.items(), key=lambda pair: pair[1])
    return {term: round(weight, 2) for term, weight in ranked if abs(weight) >= 0.05}


def learn_trees(examples):
    """Learn from the first pass's guesses for sites that it has not seen, as it will be used."""
    rows, labels, importance = [], [], []
    for fold in sorted({example.sample.fold for example in examples}):
        model = Model(learn_weights([each for each in examples if each.sample.fold != fold]), [])
        for example in (each for each in examples if each.sample.fold == fold):
            name_weights = model.weigh_names(box_names(example.layout))
            hints, guesses = model.first_pass(example.layout, name_weights)
            context = Context(example.layout, hints, guesses)
            for index, guess in enumerate(guesses):
                if guess >= HOPELESS:
                    rows.append(context.features(index))
                    labels.append(example.labels[index])
                    importance.append(example.importance[index])
    data = lightgbm.Dataset(numpy.array(rows), numpy.array(labels), weight=numpy.array(importance))
    booster = lightgbm.train(TREE_SETTINGS, data, TREES)
    return [plain_tree(tree["tree_structure"]) for tree in booster.dump_model()["tree_info"]]


def plain_tree(node):
    if "leaf_value" in node:
        return round(node["leaf_value"], 3)
    branches = plain_tree(node["left_child"]), plain_tree(node["right_child"])
    return [Features._fields[node["split_feature"]], round(node["threshold"], 4), *branches]


def write_model(weights, trees):
    lines = ",\n".join(json.dumps(tree) for tree in trees)
    MODEL_FILE.write_text(
        f'{{"credit": "{CREDIT}",\n"weights": {json.dumps(weights, indent=0)},\n'
        f'"trees": [\n{lines}\n]}}\n'
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", help="a copy of WCXB")
    parser.add_argument("--hold-out", action="store_true", help="score sites that were left out")
    options = parser.parse_args()
    samples = read_split(options.folder, "dev")
    held_out = [sample for sample in samples if options.hold_out and sample.fold == 4]
    examples = [example_of(sample) for sample in samples if sample not in held_out]
    examples = [example for example in examples if example]
    weights, trees = learn_weights(examples), learn_trees(examples)
    if not held_out:
        write_model(weights, trees)
        return
    model = Model(weights, trees)
    scores = []
    for sample in held_out:
        document = turbohtml.parse(sample.html(), positions=False, scripting=True)
        scores.append(word_f1(MainContent(document, model).text(), sample.content))
    print(f"F1 on {len(scores)} pages that were held out: {mean(scores):.3f}")


if __name__ == "__main__":
    main()
