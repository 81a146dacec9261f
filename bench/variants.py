"""Raddle's contenders: what a user gets untuned, and changes to it for sweeps and ablations."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from bench.case import Case
from raddle.ops import Recipe

DEFAULT = "raddle"

ABLATIONS = {
    "specialize": "false",
    "stages": "2",
    "overlap": "false",
    "pingpong": "false",
    "seesaw": "false",
    "persistent": "false",
    "tickets": "false",
    "cluster": "1",
    "reorder": "false",
    "split_masks": "false",
    "fold_scales": "false",
    "defer_sums": "false",
    "repack": "false",
    "bulk_stores": "false",
    "swap_operands": "false",
    "permute_depth": "false",
    "load_ahead": "false",
    "split": "1",
    "pack": "1",
}
"""The value that turns each knob off, or as far down as it usefully goes."""


@dataclass(frozen=True)
class Sweep:
    """Every combination of some settings, on the cases that a pattern finds."""

    cases: re.Pattern[str]
    values: dict[str, list[str]]

    @staticmethod
    def parse(line: str) -> "Sweep":
        """Reads a line such as "attention/d128 BN=128,176 pingpong=false"."""
        words = line.split()
        if len(words) < 2:
            raise ValueError(f"the sweep '{line}' needs a case regex and then NAME=VALUE settings")
        values = {}
        for word in words[1:]:
            if not re.fullmatch(r"\w+(@\d+)?=[^,=]+(,[^,=]+)*", word):
                raise ValueError(f"'{word}' in the sweep '{line}' is not NAME=VALUE[,VALUE...]")
            name, listed = word.split("=")
            values[name] = listed.split(",")
        try:
            return Sweep(re.compile(words[0]), values)
        except re.error as error:
            raise ValueError(f"the sweep '{line}' starts with a bad regex: {error}") from None


def read_sweeps(text: str) -> list[Sweep]:
    """One sweep a line; `#` starts a comment."""
    lines = (line.partition("#")[0].strip() for line in text.splitlines())
    return [Sweep.parse(line) for line in lines if line]


def ablations(knobs: re.Pattern[str]) -> list[Sweep]:
    everywhere = re.compile("")
    return [Sweep(everywhere, {k: [off]}) for k, off in ABLATIONS.items() if knobs.search(k)]


def _changed(recipe: Recipe, settings: dict[str, str]) -> Recipe:
    parameters, schedule = dict(recipe.parameters), dict(recipe.schedule)
    for name, value in settings.items():
        chosen = parameters if name in parameters or name[0].isupper() else schedule
        if value == "auto":
            chosen.pop(name, None)
        else:
            chosen[name] = value
    return replace(recipe, parameters=parameters, schedule=schedule)


def variants(case: Case, sweeps: Iterable[Sweep]) -> dict[str, Recipe]:
    """The default first, then each change to it, named by its settings."""
    found = {DEFAULT: case.recipe()}
    for sweep in sweeps:
        if sweep.cases.search(case.name):
            for values in itertools.product(*sweep.values.values()):
                settings = dict(zip(sweep.values, values, strict=True))
                name = " ".join(f"{name}={value}" for name, value in settings.items())
                found[name] = _changed(found[DEFAULT], settings)
    return found
