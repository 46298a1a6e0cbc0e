"""Fits the weights in `stages/estimation/accuracy.py` to the evidence that `estimate_evidence.py` has collected.

    python scripts/tune_estimate.py EVIDENCE.pt

It also fits them without each model in turn, and prints the mean miss on that model, in points.
"""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize

from datta_engine.stages.estimation.accuracy import Clues, clues_of, weigh
from datta_engine.stages.estimation.evidence import Evidence, Floats

EARLY = 48
"""Each stream counts once whole, and half as much with only this many judged images."""
MEANS, RIDGE = 10, 1e-4
"""The weight of a stream's squared misses, and of the squared weights, beside each image's log loss."""


class Case(NamedTuple):
    model: str
    weight: float
    clues: tuple[Floats, Floats, Any]
    right: Any
    """Whether the adapted model (row 0) and the unadapted one (row 1) were right about each image."""


def cases_of(path: str) -> Iterator[Case]:
    for stored in torch.load(path, weights_only=True):
        evidence = Evidence()
        evidence.set_state(stored["evidence"], torch.device("cpu"))
        models, weight = (evidence.adapted, evidence.source), 3 if evidence.classes > 100 else 1
        right = np.stack([model.plain.classes[:, 0] == stored["labels"].numpy() for model in models])
        yield Case(stored["model"], weight, clues_of(evidence), right)
        for model in models:
            for answers, count in (model.plain, EARLY), (model.views, EARLY), (model.decoys, EARLY // 2):
                answers.classes, answers.probabilities = answers.classes[:count], answers.probabilities[:count]
        yield Case(stored["model"], weight / 2, clues_of(evidence), right[:, :EARLY])


def fit(cases: list[Case]) -> Floats:
    adapted, source, agree = (np.concatenate(part) for part in zip(*(case.clues for case in cases), strict=True))
    right, sizes = np.concatenate([case.right for case in cases], 1), [case.right.shape[1] for case in cases]
    starts, shares = np.cumsum([0, *sizes[:-1]]), [case.weight for case in cases]

    def loss(weights: Floats) -> float:
        chances = np.stack(weigh(adapted, source, agree, weights)[:2])
        neither = 1 - np.where(agree, chances[0], chances.sum(0))
        outcomes = np.select(right, chances, neither)
        surprise, first, second = np.add.reduceat([-np.log(outcomes + 1e-6), *(chances - right)], starts, 1) / sizes
        misses = first**2 + second**2 + (first - second) ** 2
        return np.average(surprise + MEANS * misses, weights=shares) + RIDGE * weights @ weights

    return minimize(loss, np.zeros(len(Clues._fields)), method="BFGS", tol=1e-4).x


def miss(cases: list[Case], weights: Floats) -> float:
    return 100 * float(np.mean([abs(np.mean(weigh(*c.clues, weights).adapted - c.right[0])) for c in cases]))


def main(path: str) -> None:
    cases = list(cases_of(path))
    weights = fit(cases)
    print(dict(zip(Clues._fields, weights.round(2).tolist(), strict=True)), flush=True)
    for model in dict.fromkeys(case.model for case in cases):
        whole = [case for case in cases[::2] if case.model == model]
        without = fit([case for case in cases if case.model != model])
        print(f"{model}: {miss(whole, weights):.1f}, or {miss(whole, without):.1f} if left out of the fit", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
