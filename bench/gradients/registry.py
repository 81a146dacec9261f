"""The problem for each kind of case."""

from bench.case import Case
from bench.gradients import attention, cases, problems
from bench.problems import Problem

GRADIENT_PROBLEMS: dict[type[Case], type[Problem]] = {
    cases.Attention: attention.Attention,
    cases.SharedKeys: attention.SharedKeys,
    cases.Deterministic: attention.Deterministic,
    cases.AttentionVariant: attention.AttentionVariant,
    cases.Documents: attention.Documents,
    cases.Matmul: problems.Matmul,
    cases.SwiGlu: problems.SwiGlu,
    cases.RmsNorm: problems.RmsNorm,
    cases.Logprobs: problems.Logprobs,
    cases.DeltaRule: problems.DeltaRule,
}
