"""COCO's mean average precision, for the accuracy benchmark."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# A row is a class, a score, and the corners x0, y0, x1 and y1. Labels have a score of 1.
Boxes: TypeAlias = NDArray[Any]

_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_LEAST_SCORE = 0.01
_SAME_OBJECT = 0.65
_MOST_BOXES = 100


def boxes_of(classes: NDArray[Any], scores: NDArray[Any], centres_and_sizes: NDArray[Any]) -> Boxes:
    centres, sizes = np.split(centres_and_sizes, 2, axis=1)
    return np.column_stack([classes, scores, centres - sizes / 2, centres + sizes / 2])


def _overlaps(a: Boxes, b: Boxes) -> NDArray[Any]:
    """Intersection over union, or 0 between classes."""
    sides = np.minimum(a[:, None, 4:], b[:, 4:]) - np.maximum(a[:, None, 2:4], b[:, 2:4])
    shared = sides.clip(0).prod(2)
    areas = [(x[:, 4:] - x[:, 2:4]).prod(1) for x in (a, b)]
    return np.asarray(shared / (areas[0][:, None] + areas[1] - shared) * (a[:, :1] == b[:, 0]))


def suppressed(boxes: Boxes) -> Boxes:
    """The best box of each object, in falling order of their scores."""
    rest = boxes[boxes[:, 1] > _LEAST_SCORE]
    rest = rest[np.argsort(-rest[:, 1], kind="stable")]
    kept = rest[:0]
    while len(rest) and len(kept) < _MOST_BOXES:
        kept = np.vstack([kept, rest[0]])
        rest = rest[1:][_overlaps(rest[:1], rest[1:])[0] <= _SAME_OBJECT]
    return kept


def _hits(found: Boxes, labels: Boxes) -> NDArray[Any]:
    """For each box and threshold, whether it takes a label that no better box has taken."""
    hits = np.zeros((len(found), len(_THRESHOLDS)))
    free = np.ones((len(_THRESHOLDS), len(labels)))
    for index, overlaps in enumerate(_overlaps(found, labels) if len(labels) else []):
        offered = overlaps * free
        hits[index] = offered.max(1) >= _THRESHOLDS
        free[np.arange(len(free)), offered.argmax(1)] *= 1 - hits[index]
    return hits


def mean_average_precision(found: Sequence[Boxes], labels: Sequence[Boxes]) -> float:
    """In percent, over the overlaps from 0.5 to 0.95. Each list has one entry for each picture."""
    boxes = np.vstack(found)
    hits = np.vstack([_hits(*pair) for pair in zip(found, labels, strict=True)])
    order = np.argsort(-boxes[:, 1], kind="stable")
    precisions = []
    for kind, count in zip(*np.unique(np.vstack(labels)[:, 0], return_counts=True), strict=True):
        for right in hits[order][boxes[order, 0] == kind].cumsum(0).T:
            best = np.maximum.accumulate((right / np.arange(1, len(right) + 1))[::-1])[::-1]
            reached = np.searchsorted(right / count, np.linspace(0, 1, 101))
            precisions.append(np.append(best, 0)[reached].mean())
    return float(100 * np.mean(precisions))
