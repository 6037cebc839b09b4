"""The checks behind `ipad doctor`. They change nothing but caches, and start no CARLA."""

import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from ipad_agent.bridge import ipad_client
from ipad_eval.backends.carla import installation
from ipad_eval.backends.carla.gpus import parse_gpus
from ipad_sim.core.errors import InputError
from ipad_sim.datasets.navsim.dataset import LOGS_FOLDER, Dataset
from ipad_sim.datasets.navsim.logs import CAMERA_KEYS
from ipad_sim.datasets.navsim.observations import image_path
from ipad_sim.datasets.navsim.splits import read_split
from ipad_sim.emulator.server import Emulator
from ipad_sim.episode.records import CARLA, EMULATED
from ipad_sim.io.files import cache_folder
from ipad_sim.maps.library import available_towns
from ipad_sim.replay.rules import PDMS
from ipad_sim.replay.self_check import check_numerics

_PROGRAM_TIMEOUT_S = 60.0
_BENCH2DRIVE_TOWNS = [
    f"Town{number}"
    for number in ("01", "02", "03", "04", "05", "06", "07", "10HD", "11", "12", "13", "15")
]
_VULKAN_DEVICE = re.compile(r"^GPU(\d+):$(?:\n\t.*)*?\n\tdeviceUUID *= (\S+)", re.MULTILINE)


class Verdict(str, Enum):
    OK = "ok"
    NOTE = "note"
    PROBLEM = "FIX"


class Finding(NamedTuple):
    verdict: Verdict
    topic: str
    text: str


@dataclass(frozen=True)
class SetUp:
    """What the user named. CARLA and NAVSIM are checked only if something points to them."""

    bench2drive: Path | None
    carla_root: Path | None
    evaluator_python: Path | None
    gpus: str | None
    towns: Path | None
    data: Path | None
    split: str | None
    backend: str | None = None


def examine(set_up: SetUp) -> Iterator[Finding]:
    yield _check("ipad-drive", _own_install)
    yield _check("Towns", lambda: _towns(set_up.towns))
    cards = _nvidia_cards()
    yield _check("GPUs", lambda: _gpus(cards, set_up.gpus))
    named = set_up.bench2drive or set_up.carla_root or set_up.evaluator_python
    if named or set_up.backend in (CARLA, EMULATED) or os.environ.get("CARLA_ROOT"):
        yield from _carla(set_up, cards)
    else:
        flags = "--bench2drive and --evaluator-python, and for a real server --carla-root"
        yield Finding(Verdict.NOTE, "CARLA", f"Not checked: give {flags}.")
    if set_up.data or set_up.split or os.environ.get("OPENSCENE_DATA_ROOT"):
        yield _check("NAVSIM", lambda: _navsim(set_up.data, set_up.split))
    else:
        yield Finding(Verdict.NOTE, "NAVSIM", "Not checked: give --data, and --split.")


def _check(topic: str, look: Callable[[], object]) -> Finding:
    """`look` returns what it found, or raises what a real run would."""
    try:
        return Finding(Verdict.OK, topic, str(look()))
    except (InputError, OSError) as error:
        return Finding(Verdict.PROBLEM, topic, str(error))


def _own_install() -> str:
    libraries = ", ".join(f"{name} {number}" for name, number in check_numerics().items())
    try:
        cache = cache_folder("")
        tempfile.TemporaryFile(dir=cache).close()
    except OSError as error:
        raise InputError(f"The cache cannot be written: {error}. Set IPAD_CACHE.") from None
    free_gb = shutil.disk_usage(cache).free / 1e9
    return (
        f"{version('ipad-drive')} on Python {platform.python_version()}. The scorer passes its "
        f"self-test with {libraries}. {cache} has {free_gb:.0f} GB free."
    )


def _towns(folder: Path | None) -> str:
    towns = available_towns(folder)
    cure = " `ipad towns --install` adds CARLA's." * any(t not in towns for t in _BENCH2DRIVE_TOWNS)
    return f"{', '.join(towns)}.{cure}"


def _output_of(*command: str) -> str:
    """Empty if the program is absent or fails."""
    try:
        return subprocess.check_output(
            command, stderr=subprocess.DEVNULL, text=True, timeout=_PROGRAM_TIMEOUT_S
        )
    except (OSError, subprocess.SubprocessError):
        return ""


def _nvidia_cards() -> dict[int, tuple[str, str]]:
    """UUID and name, by nvidia-smi's number."""
    listing = _output_of("nvidia-smi", "--query-gpu=index,uuid,name", "--format=csv,noheader")
    rows = re.findall(r"^(\d+), GPU-(\S+), (.*)$", listing, re.MULTILINE)
    return {int(index): (uuid, name) for index, uuid, name in rows}


def _gpus(cards: dict[int, tuple[str, str]], wanted: str | None) -> str:
    for gpu in parse_gpus(wanted) if wanted else ():
        if gpu not in cards:
            raise InputError(f"nvidia-smi lists no GPU {gpu}. Check --gpus, and NVIDIA's driver.")
    if not cards:
        return "nvidia-smi lists none. Everything but CARLA runs on the CPU."
    import torch

    names = ", ".join(f"{index} ({name})" for index, (_, name) in cards.items())
    if not torch.cuda.is_available():
        raise InputError(
            f"nvidia-smi lists {names}, but torch {torch.__version__} can use none. Check "
            "CUDA_VISIBLE_DEVICES, or install a build of torch for this driver's CUDA."
        )
    return f"{names}; torch {torch.__version__} can use {torch.cuda.device_count()}."


def _carla(set_up: SetUp, cards: dict[int, tuple[str, str]]) -> Iterator[Finding]:
    has_carla = set_up.carla_root or os.environ.get("CARLA_ROOT")
    emulated = set_up.backend == EMULATED or (set_up.backend is None and not has_carla)

    def evaluator() -> str:
        found = installation.Installation.find(
            set_up.bench2drive, set_up.carla_root, set_up.evaluator_python, emulated=emulated
        )
        python, client = found.check_python(Path(ipad_client.__file__), {})
        return f"{python} with carla {client} imports {found.checkout}'s evaluator and our agent."

    if emulated:
        yield _check("Bench2Drive", evaluator)
        yield _check("Emulator", lambda: _emulator(set_up.towns))
        return
    yield (install := _check("CARLA", lambda: installation.find_carla(set_up.carla_root)))
    if install.verdict is Verdict.OK:
        yield _carla_towns(installation.find_carla(set_up.carla_root))
        yield _check("Bench2Drive", evaluator)
    yield _check("Graphics adapters", lambda: _adapters(cards))


def _emulator(towns: Path | None) -> str:
    with Emulator(0, towns=towns).in_background():
        found = "It starts, so --backend emulated needs no GPU. --carla-root checks CARLA instead."
    if absent := [town for town in _BENCH2DRIVE_TOWNS if town not in available_towns(towns)]:
        raise InputError(
            f"It starts, but lacks Bench2Drive's {', '.join(absent)}. Give their folder with "
            "--towns, or run `ipad towns --install`."
        )
    return found


def _carla_towns(root: Path) -> Finding:
    topic = "CARLA's towns"
    try:
        if installation.check_towns(root, _BENCH2DRIVE_TOWNS):
            return Finding(Verdict.OK, topic, "All twelve of Bench2Drive's are there.")
    except InputError as error:
        return Finding(Verdict.PROBLEM, topic, str(error))
    return Finding(Verdict.NOTE, topic, "Not checked: CarlaUE4/Content shows no maps.")


def _adapters(cards: dict[int, tuple[str, str]]) -> str:
    """CARLA draws with Vulkan, whose order of devices need not be CUDA's."""
    if not cards:
        raise InputError("CARLA needs a GPU, and nvidia-smi lists none.")
    devices = _VULKAN_DEVICE.findall(_output_of("vulkaninfo", "--summary"))
    by_uuid = {uuid: adapter for adapter, uuid in reversed(devices)}
    if unseen := [str(gpu) for gpu, (uuid, _) in cards.items() if uuid not in by_uuid]:
        raise InputError(
            f"`vulkaninfo --summary` does not list GPU {', '.join(unseen)}. Install vulkan-tools "
            "and NVIDIA's Vulkan driver; a container needs NVIDIA_DRIVER_CAPABILITIES=all."
        )
    pairs = ",".join(f"{gpu}={by_uuid[uuid]}" for gpu, (uuid, _) in cards.items())
    return f"Vulkan's order suggests --adapters {pairs}"


def _navsim(root: Path | None, split_name: str | None) -> str:
    dataset = Dataset.at(root)
    if split_name is None:
        if not (logs := len(list(dataset.root.glob(f"{LOGS_FOLDER}/*/*.pkl")))):
            raise InputError(f"{dataset.root / LOGS_FOLDER} holds no SPLIT/LOG.pkl. Download some.")
        if not dataset.maps_root.is_dir():
            raise InputError(f"There are no maps at {dataset.maps_root}. Set NUPLAN_MAPS_ROOT.")
        return f"{logs:,} logs in {dataset.root}. --split checks a split's scenes, maps and images."
    split = read_split(split_name, dataset.root)
    selection = dataset.select(split)
    if selection.missing:
        raise InputError(selection.shortfall)
    dataset.check(split, selection, PDMS)
    found = f"{split_name} has all its {len(selection.moments):,} scenes, and their maps."
    try:
        selection.moments[0].log.check_images_folder()
        images = (image_path(moment, name) for moment in selection.moments for name in CAMERA_KEYS)
        if absent := [path for path in images if not path.is_file()]:
            raise InputError(f"{len(absent):,} images are missing, such as {absent[0]}.")
    except InputError as error:
        raise InputError(f"{found} {error}") from None
    return f"{found} Every scene's present images are there."
