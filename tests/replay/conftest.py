"""The official metric caches, loaded once."""

import pytest

from ipad_sim import find_metric_caches, load_metric_cache


def _load_all(folder, maps=None):
    caches = find_metric_caches(folder)
    return {token: load_metric_cache(path, maps=maps) for token, path in caches.items()}


@pytest.fixture(scope="session")
def pdms_scenes(reference):
    return _load_all(reference / "navsim" / "metric_cache")


@pytest.fixture(scope="session")
def epdms_scenes(reference):
    return _load_all(reference / "navsim" / "metric_cache_v2", reference / "navsim" / "maps")
