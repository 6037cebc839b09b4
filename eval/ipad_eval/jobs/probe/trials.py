"""The probe's sets of scenes, and what subjects make of them, as arrays with a row for each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from ipad_eval.jobs.probe import interventions, stops, tunnel
from ipad_eval.jobs.probe.pairs import Move, make_pair, move_of
from ipad_eval.jobs.probe.projection import Case
from ipad_eval.jobs.probe.staging import Stage, Studio
from ipad_eval.jobs.probe.subjects import POOLINGS, Subject
from ipad_sim.core.arrays import Floats
from ipad_sim.core.cameras import Camera
from ipad_sim.core.errors import InputError

Arrays = dict[str, Floats]
"""Of pairs: `move` (N,), deltas (N, D) as `POOLING:LAYER`, and norms (N,) as `length:LAYER`.

Of the tunnel: `case` (N,), `grades` (N, 2), and `preferences` (N, shots, 2) for the scene and its
mirror. Slopes go on with both emptied, then those four again with the true calibration.

Of the stops, with S shots of each scene: `rung` (N,), `distances_m` and `stops_m` (N, S), `amounts`
(N, cues), features (N, S, C) as `features:LAYER`, and from a `rate` method `rated_m` (N, S). Among
the proposals' stops, `shortest_m` (N, S) is the least, and `nearest_m` (N, S) the nearest to the
plan's in the level shot. For those of the nudges, see `interventions`.
"""

_BATCH_PIXELS = 1_000_000


class Part(str, Enum):
    CHOICE = "choice"
    """Pairs that serve only to choose the layer."""
    PAIRS = "pairs"
    SLOPES = "slopes"
    POSITIONS = "positions"
    SIZES = "sizes"
    STOPS = "stops"
    NUDGES = "nudges"
    """Scenes like those of the stops, in which the layers are interfered with."""

    @property
    def of_pairs(self) -> bool:
        return self in (Part.CHOICE, Part.PAIRS)

    @property
    def of_stops(self) -> bool:
        return self in (Part.STOPS, Part.NUDGES)

    @property
    def family(self) -> "Part":
        """Parts whose figures stand or fall together share one."""
        return Part.PAIRS if self.of_pairs else self if self.of_stops else Part.SLOPES

    @property
    def needs_layers(self) -> bool:
        return self.of_pairs or self is Part.NUDGES


_SCENES_PER_REPEAT = {
    Part.CHOICE: 8 * len(Move),
    Part.PAIRS: 16 * len(Move),
    Part.SLOPES: 16 * len(Case),
    Part.POSITIONS: tunnel.ANGLES**2,
    Part.SIZES: 4 * len(tunnel.FAR_SIZES_M),
    Part.STOPS: 8 * stops.RUNGS,
    Part.NUDGES: 2 * stops.RUNGS,
}
_NULL_STRIDES = {Part.PAIRS: 1, Part.SLOPES: 1, Part.POSITIONS: 5, Part.STOPS: 1}
"""The further untrained networks see every so-manieth scene of these parts' first repeat."""


@dataclass(frozen=True)
class Design:
    """Which scenes there are. Each depends only on the seed, its part and number, and the rig."""

    seed: int
    repeats: int

    def numbers(self, part: Part) -> range:
        return range(self.repeats * _SCENES_PER_REPEAT[part])

    def null_numbers(self, part: Part) -> range:
        """Those that the further untrained networks see."""
        if part not in _NULL_STRIDES:
            return range(0)
        return range(0, _SCENES_PER_REPEAT[part], _NULL_STRIDES[part])

    def rng(self, part: Part, number: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, list(Part).index(part), number])

    def approach(self, camera: Camera, part: Part, number: int) -> stops.Approach:
        return stops.make_approach(camera, number % stops.RUNGS, self.rng(part, number))

    def stages(self, camera: Camera, part: Part, number: int) -> list[Stage]:
        """A pair's renders; an approach's; or a scene and its mirror, on slopes also emptied."""
        if part.of_stops:
            return self.approach(camera, part, number).stages
        rng = self.rng(part, number)
        if part.of_pairs:
            return list(make_pair(camera, move_of(number), rng))
        if part is Part.SLOPES:
            stage = tunnel.slope_scene(camera, Case(number % len(Case)), rng)
            return [stage, stage.mirrored(), stage.emptied(), stage.mirrored().emptied()]
        if part is Part.POSITIONS:
            stage = tunnel.position_scene(
                camera, *divmod(number % tunnel.ANGLES**2, tunnel.ANGLES), rng
            )
        else:
            stage = tunnel.size_scene(camera, number % len(tunnel.FAR_SIZES_M), rng)
        return [stage, stage.mirrored()]


def measure(
    studio: Studio, subjects: Mapping[str, Subject], design: Design, part: Part, numbers: range
) -> dict[str, Arrays]:
    """Render some of a part's scenes once, and show them to every subject that can take part."""
    subjects = {
        name: each for name, each in subjects.items() if each.has_layers or not part.needs_layers
    }
    if not subjects:
        return {}
    # A scene's axes come from the other scenes of its batch, so the nudges make a single one.
    size = max(_BATCH_PIXELS // (2 * studio.pixels), 1)
    batches: dict[str, list[Arrays]] = {name: [] for name in subjects}
    for batch in [numbers] if part is Part.NUDGES else chunks(numbers, size):
        (scenes, facts), trial = _scenes(studio.front, design, part, batch), list(subjects.values())
        if part is Part.NUDGES:
            rng = design.rng(part, design.numbers(part).stop + batch.start)
            results = interventions.try_nudges(studio, trial, scenes, rng, 2 * size)
        elif part is Part.STOPS:
            results = _try_stops(studio, trial, scenes)
        else:
            results = (_try_pairs if part.of_pairs else _try_tunnel)(studio, trial, scenes)
        for name, arrays in zip(subjects, results, strict=True):
            if not all(np.isfinite(array).all() for array in arrays.values()):
                raise InputError(f"The {name} gave features or ratings that are not finite.")
            batches[name].append(arrays | facts)
    return {name: joined(parts) for name, parts in batches.items()}


def chunks(numbers: range, size: int) -> list[range]:
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]


def joined(parts: Sequence[Arrays]) -> Arrays:
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def _scenes(
    camera: Camera, design: Design, part: Part, numbers: range
) -> tuple[list[list[Stage]], Arrays]:
    """Each scene's stages, and what is true of them whoever sees them."""
    if part.of_stops:
        approaches = [design.approach(camera, part, number) for number in numbers]
        return [each.stages for each in approaches], {
            "rung": np.array(numbers) % stops.RUNGS,
            "distances_m": np.array([each.distances_m for each in approaches]),
            "amounts": np.array([each.amounts for each in approaches]),
        }
    scenes = [design.stages(camera, part, number) for number in numbers]
    if part.of_pairs:
        return scenes, {"move": np.array([move_of(number) for number in numbers])}
    return scenes, {
        "case": np.array([tunnel.case_of(camera, stages[0]) for stages in scenes]),
        "grades": np.array([stages[0].grades for stages in scenes]),
    }


def _try_stops(
    studio: Studio, subjects: Sequence[Subject], scenes: Sequence[list[Stage]]
) -> Iterator[Arrays]:
    shots, grid = [studio.shoot(stage) for stages in scenes for stage in stages], (len(scenes), -1)
    for subject in subjects:
        response = subject.responder(shots)(None)
        stops_m = response.stops_m.reshape(grid)
        level_m = np.repeat(stops_m[:, stops.LEVEL], stops_m.shape[1])
        nearest_m = [
            offer[np.abs(offer - wanted_m).argmin()]
            for offer, wanted_m in zip(response.proposed_m, level_m, strict=True)
        ]
        arrays: Arrays = {
            "stops_m": stops_m,
            "nearest_m": np.reshape(nearest_m, grid),
            "shortest_m": np.reshape([offer.min() for offer in response.proposed_m], grid),
        }
        if (rated_m := subject.best_rated_m(shots)) is not None:
            arrays["rated_m"] = rated_m.reshape(grid)
        for layer, vectors in response.features.items():
            arrays[f"features:{layer}"] = vectors.reshape(*stops_m.shape, -1)
        yield arrays


def _try_pairs(
    studio: Studio, subjects: Sequence[Subject], scenes: Sequence[list[Stage]]
) -> Iterator[Arrays]:
    firsts, seconds = (
        [studio.shoot(stage) for stage in side] for side in zip(*scenes, strict=True)
    )
    for subject in subjects:
        before, after = subject.features(firsts, seconds)
        arrays: Arrays = {}
        for (layer, pooling), vectors in before.items():
            arrays[f"{pooling}:{layer}"] = after[layer, pooling] - vectors
            if pooling == POOLINGS[0]:
                arrays[f"length:{layer}"] = np.linalg.norm(vectors, axis=1)
        yield arrays


def _try_tunnel(
    studio: Studio, subjects: Sequence[Subject], scenes: Sequence[list[Stage]]
) -> Iterator[Arrays]:
    shots = []
    for stages in scenes:
        taken = [studio.shoot(stage) for stage in stages]
        shots += taken
        if not stages[0].floating:
            shots += [shot.with_true_calibration() for shot in taken]
    for subject in subjects:
        yield {"preferences": subject.preferences(shots).reshape(len(scenes), -1, 2)}
