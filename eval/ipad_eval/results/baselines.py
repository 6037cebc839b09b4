"""What the gate knows of a run, whatever its source, and the baseline file that stores that."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError

from ipad_eval.results.causes import Cause
from ipad_eval.results.outlines import Outline
from ipad_sim.core.errors import InputError
from ipad_sim.io.files import check_format_version, write_text
from ipad_sim.io.json_files import read_json
from ipad_sim.io.yaml_files import MAX_PROBLEMS

BASELINE_FORMAT = "ipad-drive baseline"
FORMAT_VERSION = 3
LOG_REPLAY = "log replay"
MAX_DRIVES = 60
"""Of one scenario with one seed."""

Key = tuple[str, int]
"""A scenario's name and a seed."""

_Model = TypeVar("_Model", bound=BaseModel)


class ResultSample(BaseModel):
    """How one drive of a route, or one plan for a scene, turned out.

    Attributes:
        causes: What went wrong in the driving, as often as it happened.
        problem: Why this is no valid result; empty if it is one.
        hazard_missed: A scenario's hazard never confronted the ego.
        measures: A drive's, by name, such as its least time to collision.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    score: Annotated[float, Field(ge=0, le=100)]
    causes: tuple[Cause, ...] = ()
    problem: str = ""
    hazard_missed: bool = False
    measures: dict[str, FiniteFloat] = {}


class _Named(BaseModel):
    scenario: str
    seed: int = 0


class Result(ResultSample, _Named):
    """One scenario with one seed: its first sample, and any later ones.

    Attributes:
        fingerprint: Equal for two results that went exactly alike.
        definition: Equal for two results of exactly the same route. Empty if unknown.
        sub_scores: A scene's, in the order of `SceneFacts.sub_scores`; None for one that it lacks.
        labels: A scene's situation, by `Aspect`. A baseline file leaves them out.
        summary: What went wrong in the first sample, in plain words. It is left out too.
    """

    fingerprint: str = ""
    definition: str = ""
    sub_scores: tuple[float | None, ...] = ()
    labels: Mapping[str, str] = Field(default_factory=dict, exclude=True)
    summary: str = Field(default="", exclude=True)
    repeats: Annotated[tuple[ResultSample, ...], Field(max_length=MAX_DRIVES - 1)] = ()

    @property
    def key(self) -> Key:
        return self.scenario, self.seed

    @property
    def samples(self) -> tuple[ResultSample, ...]:
        return (self, *self.repeats)

    @property
    def any_problem(self) -> str:
        """A planner that crashes only now and then has no valid result either."""
        return next((each.problem for each in self.samples if each.problem), "")

    def as_sample(self) -> ResultSample:
        return ResultSample(**{name: getattr(self, name) for name in ResultSample.model_fields})


class SceneFacts(BaseModel):
    """What holds for a whole set of scored scenes.

    Attributes:
        sub_scores: Their names.
        stages: The scores of stage one, stage two and both combined, if there are two stages.
        or_metric: Another metric that the scores may be of: a CSV file does not name its traffic.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    sub_scores: tuple[str, ...]
    stages: tuple[float, float, float] | None = None
    or_metric: str = ""


class ResultSet(BaseModel):
    """A run's results.

    Attributes:
        format_version: At 1, a result names each cause once, however often it happened.
        metric: Its name and version.
        repeatable: Whether the planner has always done the same when asked twice; None if unknown.
        images: What the planner saw: `blank`, or an `ImageSource`. Empty if nothing, or unknown.
        given: What the planner was given besides its motion and the sparse route, if known.
        warnings: What a reader should know before trusting the scores.
        selection: Stands for the NAVSIM split that chose the scenes. Empty if unknown.
        outlines: By fingerprint, what a report draws of a baseline's drives. Since version 3.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal["ipad-drive baseline"] = "ipad-drive baseline"
    format_version: Literal[1, 2, 3] = 3
    metric: str
    simulator: str
    planner: str = ""
    planner_hash: str = ""
    repeatable: bool | None = None
    images: str = ""
    given: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    selection: str = ""
    scenes: SceneFacts | None = None
    results: tuple[Result, ...]
    outlines: dict[str, Outline] = {}

    @property
    def label(self) -> str:
        """What the scores measure, and where."""
        return self.metric if self.simulator == LOG_REPLAY else f"{self.metric}, {self.simulator}"

    @property
    def full_score(self) -> float:
        return 1.0 if self.simulator == LOG_REPLAY else 100.0

    def may_be_of(self, metric: str) -> bool:
        return metric in (self.metric, self.scenes and self.scenes.or_metric)

    @property
    def complete(self) -> bool:
        return not any(result.any_problem for result in self.results)

    def with_repeats(
        self, repeats: Mapping[Key, Sequence[ResultSample]], repeatable: bool | None
    ) -> "ResultSet":
        """With more samples, and what is now known of whether the planner repeats itself."""
        results = tuple(
            each.model_copy(update={"repeats": (*each.repeats, *repeats[each.key])})
            if each.key in repeats
            else each
            for each in self.results
        )
        return self.model_copy(update={"results": results, "repeatable": repeatable})

    def upgraded(self) -> "ResultSet":
        """In today's terms, as far as a file of version 1 tells."""
        if self.format_version > 1:
            return self
        if self.simulator != LOG_REPLAY:  # `regress` wrote it, and takes no --blank-cameras.
            return self.model_copy(update={"images": self.images or images_in(self.simulator)})
        if not self.metric.startswith("PDMS"):
            return self
        renamed = {Cause.WRONG_DIRECTION: Cause.UNSCORED_WRONG_DIRECTION}
        results = tuple(
            each.model_copy(update={"causes": tuple(renamed.get(c, c) for c in each.causes)})
            for each in self.results
        )
        return self.model_copy(update={"results": results})


def images_in(simulator: str, *, blank: bool = False) -> str:
    """`ResultSet.images` for a drive."""
    if blank:
        return "blank"
    return "carla" if simulator == "carla" else "rendered"


def baseline_in(document: Mapping[str, object], path: Path) -> ResultSet:
    """The baseline at `path`, given its content."""
    found = validated(ResultSet, {"format_version": 1, **document}, path, newest=FORMAT_VERSION)
    for (name, seed), count in Counter(result.key for result in found.results).items():
        if count > 1:
            raise InputError(f"{path}: lists {name!r} with seed {seed} twice. Keep one line.")
    if any(each.score > found.full_score for result in found.results for each in result.samples):
        raise InputError(f"{path}: holds a score above the full score, {found.full_score:g}.")
    return found.upgraded()


def validated(model: type[_Model], document: object, path: Path, *, newest: int = 1) -> _Model:
    """JSON from the file at `path` as a model, unless it is damaged or of a later format."""
    if isinstance(document, dict):
        check_format_version(path, document.get("format_version", 1), newest=newest)
    try:
        return model.model_validate(document)
    except ValidationError as error:
        if error.error_count() > MAX_PROBLEMS:
            raise InputError(f"{path}: is damaged in {error.error_count():,} places.") from None
        first = error.errors()[0]
        raise InputError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None


def check_replaceable(path: Path) -> None:
    """Refuse to put a baseline in the place of anything but a baseline."""
    if path.suffix.lower() != ".json" or path.is_dir():
        raise InputError(f"{path}: a baseline is a .json file.")
    if not path.exists():
        return
    document = read_json(path) if path.is_file() else None
    if not isinstance(document, dict) or document.get("format") != BASELINE_FORMAT:
        raise InputError(f"{path}: is not a baseline, so it is not replaced. Choose another path.")


def write_baseline(path: Path, found: ResultSet) -> None:
    """One line a result, so that an update reads well in a pull request. Outlines come last."""
    head = found.model_dump_json(
        exclude={"results", "outlines", *(() if found.scenes else ["scenes"])}
    ).removesuffix("}")
    lines = ",\n".join(result.model_dump_json(exclude_defaults=True) for result in found.results)
    outlines = ",\n".join(
        f"{json.dumps(fingerprint)}:{outline.model_dump_json(exclude_defaults=True)}"
        for fingerprint, outline in found.outlines.items()
    )
    tail = f',"outlines":{{\n{outlines}\n}}' if outlines else ""
    write_text(path.resolve(), f'{head},"results":[\n{lines}\n]{tail}}}\n')
