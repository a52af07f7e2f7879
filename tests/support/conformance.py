"""What the two outside suites share: how a case is judged, and how the results are summed up."""

import collections
import warnings

import numpy as np

import dpuforge
from dpuforge import _core

PASSED = "passed"  # With C++ kernels alone.
THROUGH_PYTORCH = "passed through PyTorch"  # As a custom operator, which needs a plugin on a board.
REFUSED = "refused with a message"
NARROWED = "differs, after the warning that float64 is computed as float32"
WRONG = "wrong"


def agrees(ours, theirs, tolerance=1e-4):
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if ours.shape != theirs.shape or ours.dtype != theirs.dtype:
        return False
    if theirs.dtype.kind != "f":
        return np.array_equal(ours, theirs)
    scale = max(float(np.abs(theirs[np.isfinite(theirs)]).max(initial=0)), 0.1)
    return np.allclose(ours, theirs, rtol=0, atol=tolerance * scale, equal_nan=True)


def judge(model, inputs, expected, folder, tolerance=1e-4):
    """Converts and runs a model whose results are a flat sequence: (verdict, detail)."""
    path = folder / "case.xmodel"
    try:
        with warnings.catch_warnings(record=True) as notes:
            warnings.simplefilter("always")
            dpuforge.convert(model, inputs, output=path)
        results = dpuforge.Session(path)(*inputs)
    except dpuforge.Error as error:
        return REFUSED, str(error)
    results = results if isinstance(results, tuple | list) else [results]
    for ours, theirs in zip(results, expected, strict=True):
        if not agrees(ours, theirs, tolerance):
            warned = any("computed in float32" in str(note.message) for note in notes)
            return NARROWED if warned else WRONG, f"{ours!r:.400} instead of {theirs!r:.400}"
    native = all(map(_core.is_built_in, _core.load_model(bytes(path)).op_types))
    return PASSED if native else THROUGH_PYTORCH, ""


def print_summary(verdicts):
    """`verdicts` maps an operator to those of its cases."""
    totals = collections.Counter(verdict for cases in verdicts.values() for verdict in cases)
    print(f"{len(verdicts)} operators, {totals.total()} cases:", dict(totals))
    whole = [name for name, cases in verdicts.items() if set(cases) == {PASSED}]
    print(f"{len(whole)} operators pass every case")
    for verdict in (THROUGH_PYTORCH, REFUSED, NARROWED, WRONG):
        for share, test in (("every", all), ("some", lambda hits: any(hits) and not all(hits))):
            names = [
                name for name, cases in verdicts.items() if test([v == verdict for v in cases])
            ]
            print(f"\n{verdict}, {share} case ({len(names)}):", *sorted(names))
