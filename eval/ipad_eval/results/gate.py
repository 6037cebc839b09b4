"""What a run was judged against, stored with it so that its summaries can be rebuilt."""

from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from ipad_eval.results.baselines import FORMAT_VERSION, ResultSample, ResultSet, validated
from ipad_eval.results.comparison import Comparison, Demands, compare
from ipad_eval.results.expectations import Expectation
from ipad_sim.io.files import write_text
from ipad_sim.io.json_files import read_json

GATE = "run/gate.json"


class Gate(BaseModel):
    """A suite's demands, its baseline, and what driving again showed.

    Attributes:
        expectations: In words, by scenario.
        lacking: As in `Demands`.
        divergences: By scenario and seed, where the drive parts from the baseline's.
        repeats: By scenario and seed, the candidate's later samples.
        repeatable: Whether those were like the first; None if there are none.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[1, 2, 3] = 3
    title: str
    expectations: dict[str, tuple[str, ...]]
    tolerance: float | None
    baseline: ResultSet | None
    lacking: frozenset[str] = frozenset()
    divergences: dict[str, dict[int, str]] = {}
    repeats: dict[str, dict[int, tuple[ResultSample, ...]]] = {}
    repeatable: bool | None = None

    @classmethod
    def stored_in(cls, folder: Path) -> "Gate | None":
        path = folder / GATE
        if not path.is_file():
            return None
        return validated(cls, read_json(path), path, newest=FORMAT_VERSION)

    def store_in(self, folder: Path, candidate: ResultSet) -> None:
        """With the repeats that the candidate now has."""
        repeats: dict[str, dict[int, tuple[ResultSample, ...]]] = {}
        for each in candidate.results:
            if each.repeats:
                repeats.setdefault(each.scenario, {})[each.seed] = each.repeats
        gate = self.model_copy(update={"repeats": repeats, "repeatable": candidate.repeatable})
        write_text(folder / GATE, gate.model_dump_json())

    def add_repeats(self, found: ResultSet) -> ResultSet:
        """The run's own results, with what this gate learnt by driving again."""
        repeats = {
            (name, seed): samples
            for name, by_seed in self.repeats.items()
            for seed, samples in by_seed.items()
        }
        known = found.repeatable if self.repeatable is None else self.repeatable
        return found.with_repeats(repeats, known)

    def judge(self, candidate: ResultSet) -> Comparison:
        parse = cache(Expectation.stored)
        expectations = {name: [*map(parse, texts)] for name, texts in self.expectations.items()}
        return compare(
            self.baseline and self.baseline.upgraded(),
            candidate,
            demands=Demands(expectations, self.lacking),
            tolerance=self.tolerance,
            divergences=self.divergences,
        )
