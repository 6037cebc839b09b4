"""The schema of suite files. As a script, it prints the JSON Schema that is published."""

import json
import os
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    ValidationInfo,
    model_validator,
)

from ipad_eval.results.expectations import FORBIDDEN_CAUSES, SUCCEEDS, Expectation
from ipad_eval.runner.plugins import Plugins
from ipad_scenarios import SUITES
from ipad_sim.core.errors import InputError
from ipad_sim.episode.measures import BUNDLED
from ipad_sim.io.yaml_files import FORMAT_VERSION_KEY, Document, at_most, read_yaml, suggest
from ipad_sim.maps.route import TOP_SPEED_MPS
from ipad_sim.maps.route_files import refuse_openscenario

MAX_SEEDS = 1000
MAX_GENERATED = 1000
MAX_ENTRIES = 2000
MAX_EXPECTATIONS = 20
MAX_RANGES = 6
MAX_PLUGINS = 50


class _OneOrMore:
    """Annotates a tuple whose only item may stand without brackets."""

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> Any:
        as_list = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
        return as_list.__get_pydantic_core_schema__(source, handler)

    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> Any:
        as_list = handler(schema)
        return {"anyOf": [as_list, as_list["items"]]}


def _listed_seeds(value: object) -> object:
    if isinstance(value, str):  # `seeds: 10` could mean one seed or ten.
        raise ValueError("list the seeds themselves in brackets, such as [0, 1, 2].")
    return value


def _distinct(values: tuple[int, ...]) -> tuple[int, ...]:
    if len(set(values)) < len(values):
        raise ValueError("a seed is listed twice.")
    return values


def _rising(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError("give [low, high], with the low end below the high one.")
    return ends


def _checked_path(text: str) -> str:
    if not text or "\0" in text:
        raise ValueError(f"{text[:60]!r} is not a path.")
    return os.path.expanduser(text)  # noqa: PTH111 - leaves ~name alone if there is no such user


def _beside_the_suite(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / _checked_path(str(path))


def _loaded(words: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
    try:
        return Plugins.load(words, (info.context or {}).get("folder", Path())).named
    except InputError as error:
        raise ValueError(str(error)) from None


_Path = Annotated[Path, AfterValidator(_beside_the_suite)]
_PathOrName = Annotated[str, AfterValidator(_checked_path)]
_Words = Annotated[
    str,
    AfterValidator(lambda text: Expectation.parse(text).words),
    Field(
        json_schema_extra={
            "examples": [*FORBIDDEN_CAUSES, "score at least 90", "time to collision at least 1.5"]
        }
    ),
]
_Text = Annotated[str, Field(json_schema_extra={"type": ["string", "number"]})]
_Expectations = Annotated[
    tuple[_Words, ...], Field(min_length=1), at_most(MAX_EXPECTATIONS, "expectations"), _OneOrMore()
]
_Texts = Annotated[tuple[_Text, ...], Field(min_length=1), _OneOrMore()]
_Plugins = Annotated[
    tuple[str, ...], at_most(MAX_PLUGINS, "plugins"), _OneOrMore(), AfterValidator(_loaded)
]
_Seed = Annotated[int, Field(ge=0, lt=2**32)]
_Seeds = Annotated[
    tuple[_Seed, ...],
    Field(min_length=1),
    at_most(MAX_SEEDS, "seeds"),
    BeforeValidator(_listed_seeds),
    AfterValidator(_distinct),
]
_SweptValues = Annotated[tuple[_Text | tuple[float, float], ...], Field(min_length=1)]
_End = Annotated[float, Field(ge=-1e9, le=1e9)]
_Range = Annotated[tuple[_End, _End], AfterValidator(_rising)]


class Routes(Document):
    """Routes from a file or from the generator."""

    routes: _PathOrName | None = None
    """A Bench2Drive route file, relative to the suite, or the name of a bundled one."""
    ids: _Texts | None = None
    """Only these routes, of the file or of those generated."""
    types: _Texts | None = None
    """Only the file's routes with these scenario types."""
    generate: str | None = None
    """A scenario type to generate routes for."""
    town: str | None = None
    """Where to generate them. By default the bundled town that suits the type."""
    count: Annotated[int, Field(ge=1, le=MAX_GENERATED)] = 1
    """How many to generate."""
    generator_seed: _Seed = 0
    """Another gives other routes."""
    traffic: bool | None = None
    """False turns background traffic off."""
    traffic_speed_mps: Annotated[float, Field(ge=1, le=TOP_SPEED_MPS)] | None = None
    """What background traffic cruises at. By default 30 km/h, as in Bench2Drive."""
    start_speed_mps: Annotated[float, Field(ge=0, le=TOP_SPEED_MPS)] | None = None
    """The ego's. By default it starts at rest."""
    sweep: dict[str, _SweptValues] = Field(default_factory=dict)
    """Values by scenario parameter or weather setting. Each route runs with every combination."""
    ranges: dict[str, _Range] = Field(default_factory=dict, max_length=MAX_RANGES)
    """For `ipad search`: [low, high] by scenario parameter or weather setting."""
    seeds: _Seeds | None = None
    """In place of the suite's."""
    expect: _Expectations | None = None
    """In place of the suite's."""

    @model_validator(mode="after")
    def _has_one_source(self) -> "Routes":
        if (self.routes is None) == (self.generate is None):
            raise ValueError("give either `routes` or `generate`.")
        source, foreign = (
            ("routes", {"town", "count", "generator_seed"})
            if self.routes
            else ("generate", {"types"})
        )
        if misplaced := sorted(foreign & self.model_fields_set):
            raise ValueError(f"`{misplaced[0]}` does not go with `{source}`.")
        return self


class Scenes(Document):
    """NAVSIM scenes. The keys are those of `ipad score`, and paths are relative to the suite."""

    metric: Literal["pdms", "epdms", "epdms-two-stage"] = "pdms"
    traffic: Literal["log-replay", "reactive"] | None = None
    """For epdms. By default, log replay."""
    data: _Path | None = None
    """The folder that holds navsim_logs."""
    split: _PathOrName | None = None
    """A split's name, or a scene-filter file."""
    synthetic: _Path | None = None
    """The folder that holds a two-stage split's synthetic_scene_pickles."""
    metric_cache: _Path | None = None
    """Official metric caches."""
    tokens: _Texts | None = None
    """Only these scenes."""
    render_cameras: bool = False
    extend_plans: bool = False

    @model_validator(mode="after")
    def _has_scenes(self) -> "Scenes":
        if self.split is None and self.metric_cache is None:
            raise ValueError("give `split` or `metric_cache`.")
        return self


class Suite(Document):
    """What `ipad regress` runs: either routes or NAVSIM scenes, so that totals have one metric."""

    # First, since the other keys may name what plugins register.
    plugins: _Plugins = Field((), validate_default=True)
    """Modules that register scenario types and expectations: beside the suite, or installed."""
    title: str | None = None
    """For reports. By default, the file's name."""
    seeds: _Seeds = (0,)
    """Each route runs once with each."""
    expect: _Expectations = (SUCCEEDS,)
    """What every result must do to pass."""
    tolerance: Annotated[float, Field(ge=0)] | None = None
    """The largest change of a score that is no change. By default 1% of the full score."""
    towns: _Path | None = None
    """The folder of OpenDRIVE towns, relative to the suite."""
    scenarios: Annotated[tuple[Routes, ...], at_most(MAX_ENTRIES, "entries")] | None = None
    navsim: Scenes | None = None

    @model_validator(mode="after")
    def _has_one_kind(self) -> "Suite":
        if not self.scenarios and not self.navsim:
            raise ValueError("the suite is empty. List `scenarios`, or name `navsim` scenes.")
        if self.scenarios and self.navsim:
            raise ValueError("routes and NAVSIM scenes have different metrics. Use two suites.")
        return self


def find_suite(name: str) -> Path:
    """A suite's file, given its path or the name of a bundled one."""
    bundled = {path.stem: path for path in SUITES.glob("*.yaml")}
    if Path(name).is_file():
        return Path(name)
    if name not in bundled:
        raise InputError(
            f"There is no suite file or bundled suite {name}. {suggest(name, bundled)}"
        )
    return bundled[name]


def read_suite(path: Path) -> Suite:
    refuse_openscenario(path)
    return read_yaml(path, Suite)


def json_schema() -> str:
    schema = Suite.model_json_schema()
    schema["properties"][FORMAT_VERSION_KEY] = {"const": 1}
    # Without plugins, an editor can know all the words.
    relations = "at least|at most|(falls|rises) by at most"
    bound = f"^(score at least|({'|'.join(BUNDLED)}) ({relations})) [0-9.]+$"
    words = {"anyOf": [{"enum": list(FORBIDDEN_CAUSES)}, {"type": "string", "pattern": bound}]}
    expect = {"expect": {"anyOf": [words, {"type": "array", "items": words}]}}
    schema["if"] = {"required": ["plugins"]}
    schema["else"] = {"properties": expect | {"scenarios": {"items": {"properties": expect}}}}
    return json.dumps(schema, indent=1)


if __name__ == "__main__":
    print(json_schema())
