"""Builds the code that the cases' shapes need, on every core, before the GPU waits for it."""

import os
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import torch

from bench.problems import Problem


def _call_once(problem: Problem, peers: re.Pattern[str]) -> None:
    """The sizes choose the code, and only a call is sure to choose as the timed one will."""
    inputs = problem.inputs()
    if operator := problem.operator():
        operator(*inputs)
    for name, make in problem.peers().items():
        # cuDNN keeps its plans for each thread, and `tune` needs the GPU to itself.
        if name.startswith(("triton", "handwritten")) and peers.search(name):
            make()(*inputs)


def build_variants(problems: Iterable[Problem], peers: re.Pattern[str]) -> None:
    """Errors are dropped here. Each comes again in its case's turn, and is reported then."""
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 16)) as pool:  # each holds its inputs
        for problem in problems:
            pool.submit(_call_once, problem, peers)
    torch.cuda.empty_cache()
