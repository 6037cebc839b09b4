"""The official metric caches, loaded once."""

import pytest

from ipad_sim import find_metric_caches, load_metric_cache


def _load_all(folder):
    return {token: load_metric_cache(path) for token, path in find_metric_caches(folder).items()}


@pytest.fixture(scope="session")
def pdms_scenes(reference):
    return _load_all(reference / "navsim" / "metric_cache")


@pytest.fixture(scope="session")
def epdms_scenes(reference):
    return _load_all(reference / "navsim" / "metric_cache_v2")
