"""The problem that sets up each kind of drawn case."""

from bench.case import Case
from bench.families import attention, cases, problems
from bench.families.new import cases as new_cases
from bench.families.new import problems as new_problems
from bench.problems import Problem

DRAWN_PROBLEMS: dict[type[Case], type[Problem]] = {
    cases.Gemm: problems.Gemm,
    cases.UnalignedGemm: problems.UnalignedGemm,
    cases.RmsNorm: problems.RmsNorm,
    cases.Attention: attention.Attention,
    cases.TrainedAttention: attention.TrainedAttention,
    new_cases.Nearest: new_problems.Nearest,
    new_cases.AddNorm: new_problems.AddNorm,
    new_cases.Gated: new_problems.Gated,
    new_cases.ReluAttention: new_problems.ReluAttention,
    new_cases.Moments: new_problems.Moments,
}
