"""The problem for each kind of case."""

from bench.case import Case
from bench.inference import cases, experts, products, rows
from bench.problems import Problem

INFERENCE_PROBLEMS: dict[type[Case], type[Problem]] = {
    cases.Linear: products.Linear,
    cases.Checkpoint: products.Checkpoint,
    cases.Int8: products.Int8,
    cases.Experts: experts.Experts,
    cases.Sample: rows.Sample,
    cases.LayerNorm: rows.LayerNorm,
    cases.Softmax: rows.Softmax,
    cases.CrossEntropy: rows.CrossEntropy,
}
