"""The results so far, kept in a JSON file so that they outlive a crash."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Json = dict[str, Any]


@dataclass
class Report:
    environment: Json = field(default_factory=dict)
    regimes: Json = field(default_factory=dict)
    cold_compile_seconds: dict[str, float] = field(default_factory=dict)
    cases: dict[str, dict[str, Json]] = field(default_factory=dict)
    """What is known of each contender of each case."""
    finished: list[str] = field(default_factory=list)
    running: tuple[str, list[str]] | None = None
    """The case and the contenders now on the GPU, which are marked as failed after a crash."""

    @staticmethod
    def load(path: Path) -> "Report":
        return Report(**json.loads(path.read_text()))

    def save(self, path: Path) -> None:
        partial = path.with_name(path.name + ".partial")
        partial.write_text(json.dumps(vars(self)))
        partial.replace(path)

    def entry(self, case: str, contender: str) -> Json:
        return self.cases.setdefault(case, {}).setdefault(contender, {})

    def fail(self, case: str, contender: str, reason: str) -> None:
        if "failed" in (entry := self.entry(case, contender)):
            return
        entry["failed"] = reason[:2000]
        lines = reason.splitlines() or [""]
        gist = next((line for line in lines if "error: " in line), lines[0])
        print(f"FAILED {case} {contender}: {gist.rpartition('.tile:')[2][:200]}", flush=True)

    def rates(self, case: str, regime: str = "burst") -> dict[str, float]:
        contenders = self.cases.get(case, {})
        return {name: each[regime]["rate"] for name, each in contenders.items() if regime in each}
