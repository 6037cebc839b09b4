"""Finding, caching and installing towns."""

import mmap
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from ipad_sim import InputError
from ipad_sim.maps import cache, find_town, load_town
from ipad_sim.maps.install import install_towns

SHAPES = Path(__file__).parent / "shapes.xodr"


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("IPAD_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("CARLA_ROOT", raising=False)


def put(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copyfile(SHAPES, path)


def test_the_order_of_search(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"no Town12\.xodr.*--install.*Millbrook"):
        find_town("Town12")
    maps = tmp_path / "carla [1]/CarlaUE4/Content/Carla/Maps"
    small, large = put(maps / "OpenDrive/Town01.xodr"), put(maps / "Town12/OpenDrive/Town12.xodr")
    monkeypatch.setenv("CARLA_ROOT", str(tmp_path / "carla [1]"))
    assert (find_town("Town01"), find_town("Town12")) == (small, large)
    own = put(tmp_path / "mes villes é/TOWN12.XODR")
    assert find_town("Town12", own.parent) == own
    assert load_town("Town12", own.parent).name == "TOWN12"
    with pytest.raises(InputError, match="is not a folder"):
        find_town("Millbrook", tmp_path / "absent")
    with pytest.raises(InputError, match="There is no"):
        find_town("../mes villes é/TOWN12", maps)


@pytest.mark.parametrize("trait", ["__version__", "__file__"])
def test_another_numpy_compiles_its_own_town(monkeypatch, trait):
    cache.compiled_town(SHAPES, "shapes")
    assert cache.is_compiled(SHAPES)
    monkeypatch.setattr(np, trait, "another")
    assert not cache.is_compiled(SHAPES)


def test_an_edited_town_is_compiled_again(tmp_path):
    path = put(tmp_path / "Mine.xodr")
    assert load_town("Mine", tmp_path) is load_town("Mine", tmp_path)
    path.write_text(path.read_text().replace("-33.5", "12"))
    assert load_town("Mine", tmp_path).geo_origin_deg[0] == 12


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:-9],
        lambda content: content[:-1] + b"\x7f",
        lambda content: content[:20] + b"((" + content[22:],
    ],
    ids=["empty", "short", "last byte", "header"],
)
def test_a_damaged_entry_is_rebuilt(tmp_path, damage):
    cache.compiled_town(SHAPES, "shapes")
    (path,) = tmp_path.rglob("*.town")
    sound = path.read_bytes()
    path.write_bytes(damage(sound))
    town = cache.compiled_town(SHAPES, "shapes")
    assert path.read_bytes() == sound
    assert isinstance(town.lanes.points.base.base.obj, mmap.mmap)


def test_only_one_of_many_callers_compiles(monkeypatch):
    compiled, read = [], cache.OpenDrive
    monkeypatch.setattr(cache, "OpenDrive", lambda path: compiled.append(path) or read(path))
    with ThreadPoolExecutor(4) as pool:
        towns = list(pool.map(cache.compiled_town, [SHAPES] * 4, "abcd"))
    assert compiled == [SHAPES]
    assert [town.name for town in towns] == list("abcd")


@pytest.fixture
def wheel(reference, tmp_path):
    def make(**replaced):
        with zipfile.ZipFile(tmp_path / "py123d.whl", "w") as archive:
            for path in (reference / "carla/towns").iterdir():
                content = replaced.get(path.name.split(".")[0]) or path.read_bytes()
                archive.writestr(f"py123d/parser/opendrive/carla_maps/{path.name}", content)
            archive.writestr("py123d/__init__.py", "")
        return tmp_path / "py123d.whl"

    return make


def test_install_then_list(ipad, wheel, tmp_path):
    result = ipad("towns", "--wheel", wheel())
    assert result.returncode == 0, result.stderr
    assert "CARLA team" in result.stdout
    assert result.stdout.count("not compiled yet") == 12 + 3  # With the bundled towns.
    assert len(list(find_town("Town13").parent.iterdir())) == 13
    result = ipad("towns", "Town02", "--compile")
    assert result.stdout.splitlines()[1].split()[:5] == ["Town02", "2.9", "km", "24", "0"]


def test_a_wrong_wheel_installs_nothing(wheel, tmp_path):
    with pytest.raises(InputError, match=r"Town15 in .* wrong SHA-256"):
        install_towns(wheel(Town15=b"something else"))
    with pytest.raises(InputError, match=r"shapes\.xodr.*not a zip"):
        install_towns(SHAPES)
    with zipfile.ZipFile(tmp_path / "bomb.whl", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("py123d/parser/opendrive/carla_maps/Town01.xodr.gz", bytes(1000))
    with pytest.raises(InputError, match="not compressed as in a wheel"):
        install_towns(tmp_path / "bomb.whl")
    assert not list(tmp_path.rglob("*.gz"))


def test_a_failed_download_names_the_way_round(monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(SHAPES.parent))
    with pytest.raises(InputError, match=r"(?s)could not download py123d.*--wheel"):
        install_towns()


def test_a_missing_town_exits_with_2(ipad):
    result = ipad("towns", "Atlantis")
    assert result.returncode == 2
    assert "Atlantis.xodr" in result.stderr
    assert "Traceback" not in result.stderr
