"""The probe's sets of scenes, and what subjects make of them, as arrays with a row for each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from ipad_eval.jobs.probe import tunnel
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
"""

_BATCH_PIXELS = 1_000_000


class Part(str, Enum):
    CHOICE = "choice"
    """Pairs that serve only to choose the layer."""
    PAIRS = "pairs"
    SLOPES = "slopes"
    POSITIONS = "positions"
    SIZES = "sizes"

    @property
    def of_pairs(self) -> bool:
        return self in (Part.CHOICE, Part.PAIRS)


_SCENES_PER_REPEAT = {
    Part.CHOICE: 8 * len(Move),
    Part.PAIRS: 16 * len(Move),
    Part.SLOPES: 16 * len(Case),
    Part.POSITIONS: tunnel.ANGLES**2,
    Part.SIZES: 4 * len(tunnel.FAR_SIZES_M),
}


@dataclass(frozen=True)
class Design:
    """Which scenes there are. Each depends only on the seed, its part and number, and the rig."""

    seed: int
    repeats: int

    def numbers(self, part: Part) -> range:
        return range(self.repeats * _SCENES_PER_REPEAT[part])

    def stages(self, camera: Camera, part: Part, number: int) -> list[Stage]:
        """A pair's two renders; or a scene and its mirror, and for slopes both of them emptied."""
        rng = np.random.default_rng([self.seed, list(Part).index(part), number])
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
    trial = _try_pairs if part.of_pairs else _try_tunnel
    subjects = {
        name: each for name, each in subjects.items() if each.has_layers or not part.of_pairs
    }
    batches: dict[str, list[Arrays]] = {name: [] for name in subjects}
    for batch in chunks(numbers, max(_BATCH_PIXELS // (2 * studio.pixels), 1)):
        scenes = [design.stages(studio.front, part, number) for number in batch]
        facts: Arrays = (
            {"move": np.array([move_of(number) for number in batch])}
            if part.of_pairs
            else {
                "case": np.array([tunnel.case_of(studio.front, stages[0]) for stages in scenes]),
                "grades": np.array([stages[0].grades for stages in scenes]),
            }
        )
        for name, arrays in zip(
            subjects, trial(studio, list(subjects.values()), scenes), strict=True
        ):
            if not all(np.isfinite(array).all() for array in arrays.values()):
                raise InputError(f"The {name} gave features or ratings that are not finite.")
            batches[name].append(arrays | facts)
    return {name: joined(parts) for name, parts in batches.items()}


def chunks(numbers: range, size: int) -> list[range]:
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]


def joined(parts: Sequence[Arrays]) -> Arrays:
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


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
