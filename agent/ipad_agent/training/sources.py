"""Recognising a data folder, and checking all of it before training starts."""

import multiprocessing
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import track

from ipad_agent.training.recipe import Recipe
from ipad_sim.core.errors import InputError
from ipad_sim.datasets.samples import SampleSource
from ipad_sim.replay.rules import BENCH2DRIVE, EMBEDDED, EPDMS, PDMS, rules_named

_CHUNK = 256
_PROBLEMS_SHOWN = 10

_Chunk = tuple[int, list[int], list[str]]
_worker_sources: list[SampleSource] = []


def open_source(
    root: Path,
    recipe: Recipe,
    *,
    split: str | None = None,
    towns: Path | None = None,
    render_cameras: bool = False,
) -> SampleSource:
    """The NAVSIM logs, Bench2Drive clips or recorded episodes in a folder."""
    from ipad_sim.datasets.bench2drive import Bench2DriveSource, clip_folders
    from ipad_sim.datasets.episode_source import EpisodeSource, is_episode_folder
    from ipad_sim.datasets.navsim.dataset import LOGS_FOLDER
    from ipad_sim.datasets.navsim.samples import NavsimSource

    def require_rules(kind: str, *allowed: str) -> None:
        if recipe.rules not in allowed:
            raise InputError(
                f"{root} holds {kind}, which need a recipe with `rules: {allowed[0]}`, "
                f"not {recipe.rules}."
            )

    if not root.is_dir():
        raise InputError(f"There is no data folder at {root}.")
    if (root / LOGS_FOLDER).is_dir():
        require_rules("NAVSIM logs", PDMS.name, EPDMS.name)
        rules = rules_named(recipe.rules)
        return NavsimSource(root, split or "navtrain", rules, render_cameras=render_cameras)
    if render_cameras:
        raise InputError(f"--render-cameras is for NAVSIM logs, and {root} holds none.")
    if is_episode_folder(root):
        require_rules("recorded episodes", EMBEDDED.name)
        if split:
            raise InputError(f"{root} holds recorded episodes, which take no --split.")
        return EpisodeSource(root)
    if clip_folders(root):
        require_rules("Bench2Drive clips", BENCH2DRIVE.name)
        return Bench2DriveSource(root, towns, Path(split) if split else None)
    raise InputError(
        f"{root} holds no NAVSIM logs ({LOGS_FOLDER}/), Bench2Drive clips (*/anno/; unpack them "
        "first) or episodes from `ipad collect`."
    )


def ensure_validation(sources: Sequence[SampleSource]) -> None:
    """Where nothing is held out yet, hold out one route of episodes, or else the last samples."""
    from ipad_sim.datasets.episode_source import EpisodeSource

    if any(len(source.validation) for source in sources):
        return
    recorded = [source for source in sources if isinstance(source, EpisodeSource)]
    routes = sorted({route for source in recorded for route in source.routes})
    if len(routes) > 1:
        for source in recorded:
            source.hold_out(routes[-1:])
    elif len((last := sources[-1]).training) > 1:
        kept = len(last.training) * 9 // 10
        last.training, last.validation = np.split(last.training, [kept])
        last.weights = None if last.weights is None else last.weights[:kept]
        warnings.warn(
            "The data has only one log, clip or route. Validating on its last tenth, which is "
            "much like the rest, so the figures will flatter the model.",
            stacklevel=1,
        )


def prepare(sources: Sequence[SampleSource], recipe: Recipe, workers: int = 0) -> None:
    """Prepare every sample's scene, on `workers` processes or in this one, and name bad files."""
    if int(os.environ.get("LOCAL_RANK", 0)):  # The first process on this node does it for all.
        return
    for source in sources:
        source.use_history(recipe.model.history_s)
    sources = [s for s in sources if type(s).prepare is not SampleSource.prepare]
    cameras = [view.name for view in recipe.model.views]
    chunks = []
    for number, source in enumerate(sources):
        indices = np.union1d(source.training, source.validation).tolist()
        chunks += [
            (number, indices[i : i + _CHUNK], cameras) for i in range(0, len(indices), _CHUNK)
        ]
    if size := sum(source.cache_bytes for source in sources):
        print(f"Preparing scenes, which will take about {size / 1e6:,.1f} MB.", file=sys.stderr)

    console = Console(stderr=True)
    with ExitStack() as stack:
        results: Iterator[str | None] = (_prepare(sources, chunk) for chunk in chunks)
        if workers and len(chunks) > 1:
            context = multiprocessing.get_context("spawn")
            pool = ProcessPoolExecutor(workers, context, _start_worker, (sources,))
            stack.callback(pool.shutdown, cancel_futures=True)
            results = pool.map(_prepare_in_worker, chunks)
        shown = track(
            results, "Checking data", len(chunks), console=console, disable=not console.is_terminal
        )
        problems = list(dict.fromkeys(problem for problem in shown if problem))
    if problems:
        more = len(problems) - _PROBLEMS_SHOWN
        lines = problems[:_PROBLEMS_SHOWN] + [f"There are at least {more} more."] * (more > 0)
        raise InputError("\n".join(lines))


def _prepare(sources: Sequence[SampleSource], chunk: _Chunk) -> str | None:
    """The first problem among some samples, if they have one."""
    number, indices, cameras = chunk
    try:
        sources[number].prepare(indices, cameras)
    except InputError as error:
        return str(error)
    return None


def _start_worker(sources: Sequence[SampleSource]) -> None:
    _worker_sources.extend(sources)


def _prepare_in_worker(chunk: _Chunk) -> str | None:
    return _prepare(_worker_sources, chunk)
