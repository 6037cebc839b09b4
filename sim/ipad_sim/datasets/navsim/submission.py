"""NAVSIM's `submission.pkl`: one plan for each token, as pickled objects of NAVSIM's classes."""

from __future__ import annotations

import math
import pickle
import pickletools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ipad_sim.core.cameras import ImageSource
from ipad_sim.core.errors import InputError
from ipad_sim.core.planning import Plan
from ipad_sim.io.files import write_bytes
from ipad_sim.io.pickles import read_pickle

_TRAJECTORY = "navsim.common.dataclasses.Trajectory"
_SAMPLING = "nuplan.planning.simulation.trajectory.trajectory_sampling.TrajectorySampling"
_STAGE_KEYS = ("first_stage_predictions", "second_stage_predictions")
_MAX_BYTES = 512 << 20
_PROTOCOL = 3
"""The last that has no frames and names classes in plain text, so that pickles can be spliced."""
_OUR_KEY = "ipad_drive"
"""Says how the plans were made, where that is not as the benchmark has it. NAVSIM ignores it."""


@dataclass(frozen=True)
class Submission:
    """A submission's plans.

    Attributes:
        plans: By token, the plan, or a sentence that says what is wrong with it.
        images: What made the planner's images, if the file says.
        warning: What else a reader of its scores should know.
    """

    plans: Mapping[str, Plan | str]
    images: ImageSource | None = None
    warning: str = ""


def read_submission(path: Path) -> Submission:
    content = read_pickle(
        path,
        "a NAVSIM submission",
        records={_TRAJECTORY, _SAMPLING},
        max_bytes=_MAX_BYTES,
        audit=True,
    )
    if not isinstance(content, dict):
        content = {}
    plans = {}
    for key in _STAGE_KEYS if _STAGE_KEYS[0] in content else ("predictions",):
        seeds = content.get(key, [{}] if key == _STAGE_KEYS[1] else None)
        if not (isinstance(seeds, list) and len(seeds) == 1 and isinstance(seeds[0], dict)):
            raise InputError(
                f"{path} is not a NAVSIM submission, whose {key!r} are a list of one dictionary "
                "from token to Trajectory."
            )
        plans.update({str(token): _plan(each, path) for token, each in seeds[0].items()})
    try:
        images, warning = content.get(_OUR_KEY, (None, ""))
        return Submission(plans, images and ImageSource(images), str(warning))
    except (TypeError, ValueError):
        raise InputError(f"{path}: its entry {_OUR_KEY!r} is damaged.") from None


def _plan(trajectory: Any, path: Path) -> Plan | str:
    try:
        sampling = trajectory.trajectory_sampling
        plan = Plan(np.array(trajectory.poses, dtype=float), float(sampling.interval_length))
        horizon_s = len(plan.poses) * plan.dt_s
        if sampling.num_poses != len(plan.poses) or not math.isclose(
            sampling.time_horizon, horizon_s, rel_tol=1e-6
        ):
            raise ValueError(
                f"it has {len(plan.poses)} poses {plan.dt_s:g} s apart, but its sampling says "
                f"{sampling.num_poses} over {sampling.time_horizon:g} s"
            )
    except (AttributeError, TypeError, ValueError, OverflowError) as error:
        return f"Its trajectory in {path} is not valid: {str(error).rstrip('.')}."
    return plan


def write_submission(
    path: Path,
    about: Mapping[str, str],
    plans: Iterable[tuple[str, Plan]],
    *,
    second_stage: Iterable[tuple[str, Plan]] | None = None,
    images: ImageSource | None = None,
    warning: str = "",
) -> None:
    """Write a submission that loads under NumPy 1 and 2, without importing NAVSIM.

    Args:
        about: `team_name`, `authors`, `email`, `institution` and `country / region`.
        plans: Each token with its plan, whose timing is kept.
        second_stage: The same for synthetic scenes. With it the form is v2.2's, and else v1.1's.
        images: With `warning`, as in `Submission`.
    """
    fields = {name: _value(text) for name, text in about.items()}
    if second_stage is None:
        fields["predictions"] = _predictions(plans)
    else:
        fields.update(zip(_STAGE_KEYS, map(_predictions, (plans, second_stage))))
    if warning or images is ImageSource.RENDERED:
        fields[_OUR_KEY] = _value((images and images.value, warning))
    header = pickle.PROTO + bytes([_PROTOCOL])
    write_bytes(path, header + _dict(fields.items()) + pickle.STOP)


def _predictions(plans: Iterable[tuple[str, Plan]]) -> bytes:
    by_token = _dict((token, _trajectory(plan)) for token, plan in plans)
    return pickle.EMPTY_LIST + by_token + pickle.APPEND


def _trajectory(plan: Plan) -> bytes:
    count = len(plan.poses)
    timing = {"num_poses": count, "time_horizon": count * plan.dt_s, "interval_length": plan.dt_s}
    # NumPy 2 still answers to the module's old name, but NumPy 1.23 does not know the new one.
    poses = _value(np.array(plan.poses)).replace(b"numpy._core.", b"numpy.core.", 1)
    sampling = _object(_SAMPLING, _value(timing))
    return _object(_TRAJECTORY, _dict([("poses", poses), ("trajectory_sampling", sampling)]))


def _value(value: object) -> bytes:
    """The opcodes that build a value, without a pickle's first and last."""
    return pickletools.optimize(pickle.dumps(value, _PROTOCOL))[2:-1]


def _dict(items: Iterable[tuple[str, bytes]]) -> bytes:
    return pickle.EMPTY_DICT + b"".join(_value(key) + code + pickle.SETITEM for key, code in items)


def _object(dotted_class: str, attributes: bytes) -> bytes:
    module, _, name = dotted_class.rpartition(".")
    blank = pickle.GLOBAL + f"{module}\n{name}\n".encode() + pickle.EMPTY_TUPLE + pickle.NEWOBJ
    return blank + attributes + pickle.BUILD
