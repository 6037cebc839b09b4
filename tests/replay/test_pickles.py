"""Other people's pickles: data is read, and code and bombs are refused."""

import codecs
import lzma
import os
import pickle
import struct
import sys
import zlib
from collections import OrderedDict
from fractions import Fraction
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from ipad_sim import InputError
from ipad_sim.io.pickles import read_pickle

DATA = st.recursive(
    st.none()
    | st.booleans()
    | st.floats(allow_nan=False)
    | st.integers()
    | st.text()
    | st.binary(),
    lambda parts: (
        st.lists(parts)
        | st.lists(parts).map(lambda items: (items, *items))
        | st.dictionaries(st.text(), parts)
    ),
    max_leaves=8,
)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_plain_data_arrays_and_listed_classes_are_read(tmp_path, protocol):
    arrays = [
        np.arange(6.0).reshape(2, 3).T,
        np.arange(4, dtype=">i4")[::2],
        np.array(["car", "vélo"]),
        np.array([None, "a"], dtype=object),
        np.empty((0, 7), np.float32),
    ]
    plain = {"token": np.str_("007"), "none": np.str_(""), "t": np.int64(5), "red": (np.True_,)}
    (tmp_path / "a").write_bytes(pickle.dumps([arrays, plain, Fraction(1, 3)], protocol))
    read, same, record = read_pickle(tmp_path / "a", "data", records={"fractions.Fraction"})
    assert same == plain
    assert record.args in ((1, 3), ("1/3",))
    for array, expected in zip(pickle.loads(pickle.dumps(read)), arrays):
        assert_array_equal(array, expected)
        assert array.dtype.kind == expected.dtype.kind
    assert type(read[0] + 1) is np.ndarray


class Call:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def test_a_pickle_calls_nothing(tmp_path):
    (tmp_path / "a").write_bytes(pickle.dumps(Call(os.mkdir, (str(tmp_path / "made"),))))
    with pytest.raises(InputError, match="mkdir, which is not allowed"):
        read_pickle(tmp_path / "a", "data")
    assert not (tmp_path / "made").exists()


def test_bytes_never_become_object_pointers(tmp_path):
    rebuild, empty, _ = np.empty(0).__reduce__()
    for content in (
        Call(np.ndarray, ((1,), np.dtype(object), b"12345678")),
        Call(rebuild, empty, (1, (9,), np.dtype(object), False, [None])),
        np.zeros(1, [("field", object)]),
    ):
        (tmp_path / "a").write_bytes(pickle.dumps(content))
        with pytest.raises(InputError):
            read_pickle(tmp_path / "a", "data")


@pytest.mark.parametrize("xz", [False, True])
def test_a_pickle_over_the_limit_is_refused(tmp_path, xz):
    content = pickle.dumps(bytes(2 << 20))
    (tmp_path / "a").write_bytes(lzma.compress(content, preset=0) if xz else content)
    with pytest.raises(InputError, match="over the limit of 1 MiB"):
        read_pickle(tmp_path / "a", "data", xz=xz, max_bytes=1 << 20)


@given(DATA, st.integers(2, 5))
def test_any_plain_data_is_read_as_python_reads_it(tmp_path_factory, data, protocol):
    path = tmp_path_factory.getbasetemp() / "plain.pkl"
    path.write_bytes(pickle.dumps(OrderedDict(data=data), protocol))
    assert read_pickle(path, "data", audit=True) == {"data": data}


def test_keys_as_data_sets_have_them_are_within_the_limit(tmp_path):
    tokens = np.array([f"{number:016x}" for number in range(12_146)])
    by_text = {str(number): number for number in range(100_000)}
    data = [dict.fromkeys(tokens), by_text, [{0: (1, 2), 1: 2.0} for _ in range(2000)]]
    (tmp_path / "a").write_bytes(pickle.dumps(data))
    assert read_pickle(tmp_path / "a", "data", audit=True) == data


def test_a_damaged_pickle_is_refused_or_read_as_python_reads_it(tmp_path):
    random, shared = np.random.default_rng(0), ["red", 7]
    sound = pickle.dumps([{"token": "a", "lights": (shared, 1.5, b"xy")}, shared, 1 << 40])
    refused = 0
    for _ in range(400):
        content = bytearray(sound)
        content[random.integers(len(sound))] = random.integers(256)
        (tmp_path / "a").write_bytes(content)
        try:
            read = read_pickle(tmp_path / "a", "data", audit=True)
        except InputError:
            refused += 1
        else:
            assert repr(read) == repr(pickle.loads(content))
    assert 100 < refused < 400


def doubled(kind):
    return pickle.dumps(reduce(lambda part, _: kind([part, part]), range(60), 0), 2)


def hollow(shape, dtype):
    rebuild, empty, _ = np.empty(0).__reduce__()
    return pickle.dumps(Call(rebuild, empty, (1, shape, np.dtype(dtype), False, b"")))


def copies():
    text = "a" * 1_000_000
    return pickle.dumps([Call(codecs.encode, (text, "latin1")) for _ in range(5000)])


def colliding(start, end, wrap=b""):
    """Numbers that all hash to 0, written out because Python would take minutes to collect them."""
    numbers = (pickle.dumps(n * sys.hash_info.modulus, 2)[2:-1] for n in range(100_000))
    return b"\x80\x04" + start + b"".join(number + wrap for number in numbers) + end + b"."


BOMBS = {
    "colliding keys": (colliding(b"}(", b"u", b"N"), "too large"),
    "colliding tuples in a set": (colliding(b"\x8f(", b"\x90", b"\x85"), "too large"),
    "memo index": (b"\x80\x02Nr\xff\xff\xff\x7f.", "out of order"),
    "memo index as text": (b"Np2147483647\n.", "out of order"),
    "declared length": (b"\x80\x05\x96" + struct.pack("<Q", 1 << 40) + b".", "only 1 remain"),
    "doubled lists": (doubled(list), "too large"),
    "doubled tuples as a key": (b"\x80\x02}" + doubled(tuple)[2:-1] + b"Ns.", "too large"),
    "copies of one text": (copies(), "too large"),
    "deep tuples as a key": (b"\x80\x02})" + b"\x85" * 500_000 + b"Ns.", "too deep"),
    "rows of nothing": (hollow((1 << 40, 0), float), "does not fill its shape"),
    "cells of no size": (hollow((1 << 40,), "U0"), "does not fill its shape"),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_small_audited_pickle_cannot_take_much(tmp_path, name):
    content, cause = BOMBS[name]
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_pickle(tmp_path / "a", "data", audit=True)


def test_an_xz_file_cannot_ask_for_a_huge_window(tmp_path):
    content = bytearray(lzma.compress(pickle.dumps(1), preset=0))
    content[16] = 40  # 4 GiB. The block header's checksum follows it.
    struct.pack_into("<I", content, 20, zlib.crc32(content[12:20]))
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(InputError, match=r"(?i)memory usage"):
        read_pickle(tmp_path / "a", "data", xz=True)
