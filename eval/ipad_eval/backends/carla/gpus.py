"""The `--gpus` and `--adapters` options."""

import re
from collections.abc import Iterable

from ipad_sim.core.errors import InputError

_NUMBER = re.compile(r"[0-9]{1,3}")


def parse_gpus(text: str) -> tuple[int, ...]:
    """From `0,1`."""
    words = text.replace(" ", "").split(",")
    if not all(map(_NUMBER.fullmatch, words)) or len(set(map(int, words))) < len(words):
        raise InputError(f"--gpus {text}: give different numbers with commas between, like 0,1.")
    return tuple(map(int, words))


def parse_adapters(text: str, gpus: Iterable[int]) -> dict[int, int]:
    """CARLA's graphics adapter for each GPU, from `0=1,1=2`. None of `gpus` may be left out."""
    pairs = [re.split("[=:]", word) for word in text.replace(" ", "").split(",")]
    if not all(len(pair) == 2 and all(map(_NUMBER.fullmatch, pair)) for pair in pairs):
        raise InputError(f"--adapters {text}: give GPU=ADAPTER pairs, like 0=1,1=2.")
    adapters = {int(gpu): int(adapter) for gpu, adapter in pairs}
    if len(set(adapters.values())) < len(pairs):
        raise InputError(f"--adapters {text}: each GPU and each adapter may appear once.")
    if absent := [gpu for gpu in gpus if gpu not in adapters]:
        raise InputError(f"--adapters {text}: GPU {absent[0]} has no adapter.")
    return adapters
