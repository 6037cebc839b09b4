"""Whether our scores are those of NAVSIM's result file for the same plans."""

from dataclasses import dataclass
from pathlib import Path

from ipad_eval.results import navsim_csv
from ipad_eval.results.navsim_csv import ScoreTable
from ipad_sim.core.errors import InputError
from ipad_sim.replay.rules import Rules


def read_official(path: Path, rules: Rules) -> ScoreTable:
    """Refuses a file of another metric."""
    official = navsim_csv.read_scores(path)
    if official.rules.name != rules.name:
        raise InputError(
            f"{path} holds {official.rules.name.upper()} ({official.rules.version}), "
            f"which cannot be compared with {rules.name.upper()}. "
            f"Use --metric {official.rules.name}."
        )
    return official


@dataclass(frozen=True)
class Agreement:
    """How two tables differ.

    Attributes:
        scenes: How each scene that differs does, by token; likewise `totals`, by closing row.
        compared: How many scenes either side has.
        likely_cause: Of the differences, if one is known.
    """

    scenes: dict[str, str]
    totals: dict[str, str]
    compared: int
    likely_cause: str

    @classmethod
    def between(cls, ours: ScoreTable, official: ScoreTable, *, whole: bool) -> "Agreement":
        """Unless ours is of the `whole` split, only its own scenes count."""
        found = navsim_csv.disagreements(ours, official)
        found = {token: how for token, how in found.items() if whole or token in ours.rows}
        totals = navsim_csv.closing_disagreements(ours, official) if whole and ours.totals else {}
        cause = ""
        if found and official.predates_filter:
            cause = f"The official file is {navsim_csv.BEFORE_THE_FILTER}."
        elif found and ours.rules.name == "epdms":
            cause = "A result file does not say which traffic it had. Check that --traffic matches."
        return cls(found, totals, len(ours.rows.keys() | found.keys()), cause)

    @property
    def verdict(self) -> str:
        return (
            f"{self.compared - len(self.scenes):,} of {self.compared:,} scenes agree with the "
            f"official file in every column, within {navsim_csv.AGREEMENT_TOLERANCE:g}."
        )
