"""PyTorch's own operator samples. Run this file as a script to print the counts for all
operators, or for those that its arguments name."""

import itertools
import sys
import tempfile
import warnings
from pathlib import Path

import torch
from conformance import PASSED, THROUGH_PYTORCH, WRONG, judge, print_summary
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

SAMPLES = {torch.float32: 12, torch.int64: 3, torch.bool: 2}  # At most; evenly spread.
# Their results are random, uninitialised, or depend on memory outside the tensor.
UNDEFINED = (
    "rand", "empty", "normal", "uniform", "bernoulli", "multinomial", "exponential", "geometric",
    "cauchy", "dropout", "fractional_max_pool", "rrelu", "lowrank", "resize_",
    "as_strided.partial_views", "jiterator",
)  # fmt: skip
# PyTorch does not say which of several equal elements these index.
TIES = ("topk", "kthvalue", "median", "mode", "sort", "argsort")
OPERATORS = {op.full_name: op for op in op_db}


class Calls(torch.nn.Module):
    """Several samples of one operator, with all their tensors as inputs."""

    def __init__(self, op, samples):
        super().__init__()
        self.op = op
        self.leaves, self.spec = pytree.tree_flatten([(s.input, s.args, s.kwargs) for s in samples])
        self.places = [i for i, x in enumerate(self.leaves) if isinstance(x, torch.Tensor)]
        self.inputs = [
            self.leaves[i].detach().clone(memory_format=torch.contiguous_format)
            for i in self.places
        ]
        for place in self.places:
            self.leaves[place] = None

    def forward(self, *tensors):
        leaves = list(self.leaves)
        for place, tensor in zip(self.places, tensors, strict=True):
            leaves[place] = tensor
        calls = pytree.tree_unflatten(leaves, self.spec)
        return pytree.tree_leaves([self.op.op(x, *args, **kwargs) for x, args, kwargs in calls])

    def expected(self):
        return self(*(x.clone() for x in self.inputs))


def fits_an_xmodel(op, sample):
    def fits(x):
        return (
            isinstance(x, torch.Tensor)
            and x.numel() > 0
            and not x.is_complex()
            and x.layout == torch.strided
        )

    try:
        calls = Calls(op, [sample])
        results = calls.expected()
    except Exception:
        return False
    random = sample.kwargs.get("dropout_p", 0) > 0
    return results and not random and all(map(fits, [*calls.inputs, *results]))


def samples_of(op, dtypes):
    """A list for each type."""
    torch.manual_seed(0)
    for dtype in dtypes:
        limit = SAMPLES[dtype]
        if dtype in op.supported_dtypes("cpu") and (dtype == torch.float32 or op.name not in TIES):
            samples = list(op.sample_inputs("cpu", dtype))
            samples = samples[:: max(1, len(samples) // (4 * limit))]
            usable = [sample for sample in samples if fits_an_xmodel(op, sample)]
            if count := min(limit, len(usable)):
                yield [usable[i * len(usable) // count] for i in range(count)]


def run_samples(op, samples, folder):
    """A verdict and detail for each sample that exports. A group that passes costs one export."""
    calls = Calls(op, samples)
    try:
        program = torch.export.export(calls, tuple(x.clone() for x in calls.inputs))
        torch.export.save(program, folder / "case.pt2")
    except Exception:
        verdict = None
    else:
        expected = [
            (x.float() if x.dtype == torch.bfloat16 else x).detach().numpy()
            for x in calls.expected()
        ]
        narrow = any(x.dtype in (torch.float16, torch.bfloat16) for x in calls.expected())
        # A plain export may fall back on PyTorch, but must not be wrong.
        for model in (folder / "case.pt2", program):
            verdict, detail = judge(model, calls.inputs, expected, folder, 1e-2 if narrow else 1e-4)
            if verdict in (PASSED, WRONG):
                break
    if len(samples) == 1 or verdict in (PASSED, THROUGH_PYTORCH):
        return [(verdict, detail)] * len(samples) if verdict else []
    middle = len(samples) // 2
    return run_samples(op, samples[:middle], folder) + run_samples(op, samples[middle:], folder)


def run_operator(op, folder, dtypes=tuple(SAMPLES)):
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        groups = list(samples_of(op, dtypes))
        together = run_samples(op, [*itertools.chain(*groups)], folder) if groups else []
        if len(groups) < 2 or all(verdict != THROUGH_PYTORCH for verdict, _ in together):
            return together
        return [result for group in groups for result in run_samples(op, group, folder)]


if __name__ == "__main__":
    verdicts = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or OPERATORS:
            if any(word in name for word in UNDEFINED):
                continue
            if results := run_operator(OPERATORS[name], Path(scratch)):
                verdicts[name] = [verdict for verdict, _ in results]
            for verdict, detail in dict(results).items():
                print(
                    name,
                    verdict,
                    verdicts[name].count(verdict),
                    detail,
                    file=sys.stderr,
                    flush=True,
                )
    print("torch", torch.__version__)
    print_summary(verdicts)
