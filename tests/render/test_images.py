"""Cameras that cannot be, and JPEG files that lie."""

import math
import struct
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ipad_sim import Camera, InputError
from ipad_sim.io.jpeg import decode_jpeg, encode_jpeg
from tests.render.scenes import camera

JPEG = encode_jpeg(np.random.default_rng(0).integers(256, size=(8, 24, 3), dtype=np.uint8), 90)
SIZE_AT = JPEG.index(b"\xff\xc0") + 5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"width": 0}, "0 by 128 pixels"),
        ({"height": 127.5}, "whole numbers"),
        ({"intrinsic": np.zeros((3, 3))}, "invertible 3 by 3 intrinsic"),
        ({"ego_from_camera": np.eye(3)}, "4 by 4 ego_from_camera"),
        ({"ego_from_camera": np.diag([1, 1, 1, math.nan])}, "finite"),
    ],
)
def test_an_impossible_camera_is_refused(change, message):
    with pytest.raises(InputError, match=f"Camera front .*{message}"):
        replace(camera(), **change)


def test_a_field_of_view_in_degrees_is_refused():
    with pytest.raises(InputError, match="between 0 and pi, not 70"):
        Camera.mounted("front", width=64, height=32, fov_rad=70, position_m=(0, 0, 1))


def test_a_small_file_that_claims_a_huge_image_is_refused():
    bomb = JPEG[:SIZE_AT] + struct.pack(">HH", 30_000, 32_000) + JPEG[SIZE_AT + 4 :]
    with pytest.raises(InputError, match=r"big\.jpg is 32000 by 30000 pixels"):
        decode_jpeg(bomb, "big.jpg")


def test_an_exif_rotation_and_padding_leave_the_pixels_where_they_are():
    exif = b"Exif\0\0MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x112, 3, 1, 6, 0, 0)
    tagged = JPEG[:2] + b"\xff\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + JPEG[2:]
    assert np.array_equal(decode_jpeg(tagged, "tagged"), decode_jpeg(JPEG, "plain"))


@given(st.integers(0, SIZE_AT + 20), st.integers(0, 4), st.binary(max_size=4))
def test_any_edit_of_the_header_gives_an_image_or_a_message(start, length, inserted):
    try:
        image = decode_jpeg(JPEG[:start] + inserted + JPEG[start + length :], "edited.jpg")
    except InputError as error:
        assert "edited.jpg" in str(error)
    else:
        assert (image.dtype, image.shape[2:]) == (np.uint8, (3,))
