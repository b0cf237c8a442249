"""Arrays go to and from zarr-python and tensorstore unchanged."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
import strategies
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same, files, noise, numbered, open_tensorstore

import zshard

BLOSC = {"cname": "lz4", "clevel": 5, "blocksize": 0}
COMPRESSORS = {
    2: [
        None,
        {"id": "zstd", "level": 1},
        {"id": "zlib", "level": 2},
        {"id": "blosc", "shuffle": -1, **BLOSC},
    ],
    3: [
        None,
        {"name": "zstd", "configuration": {"level": 1, "checksum": True}},
        {"name": "gzip", "configuration": {"level": 2}},
        {"name": "blosc", "configuration": {"shuffle": "bitshuffle", "typesize": 4, **BLOSC}},
        {"name": "crc32c"},
    ],
}


@st.composite
def cases(draw):
    """Values, with a run of the fill value among them, and keywords of `zshard.create`."""
    shape, zarr_format = draw(strategies.shapes(1)), draw(st.sampled_from([3, 2, 3]))
    values = np.array(numbered(shape, draw(st.sampled_from(strategies.NUMBERS))))
    values.flat[: draw(st.integers(0, values.size))] = fill_value = draw(st.sampled_from([0, 1]))
    layout = draw(strategies.layouts(shape)) | {"zarr_format": zarr_format, "fill_value": fill_value}
    if zarr_format == 2 or not shape:
        layout["shards"] = None
    if zarr_format == 2 or "compressor" in layout:
        layout.pop("codecs", None)
        layout["compressor"] = draw(st.sampled_from(COMPRESSORS[zarr_format]))
    return values, layout


def zarr_arguments(layout, data):
    """The same layout as zarr-python takes it, with the choices that only it offers."""
    arguments = {name: layout[name] for name in ("chunks", "shards", "zarr_format", "fill_value")}
    arguments["compressors"] = layout.get("compressor")
    if "codecs" in layout:
        *arguments["filters"], arguments["serializer"] = layout["codecs"]
    if layout["shards"]:
        location = data.draw(st.sampled_from(["start", "end"]))
        arguments["shards"] = {"shape": layout["shards"], "index_location": location}
    if layout["zarr_format"] == 2:
        arguments["order"] = data.draw(st.sampled_from("CF"))
        arguments["chunk_key_encoding"] = {"name": "v2", "separator": data.draw(st.sampled_from("./"))}
    return arguments


def assert_all_read(path, values):
    for found in (zshard.open(path)[...], zarr.open_array(path)[...], open_tensorstore(path).read().result()):
        assert_same(np.asarray(found), values)


@settings(max_examples=60)
@given(cases())
def test_peers_read_what_zshard_writes(case):
    values, layout = case
    with tempfile.TemporaryDirectory() as folder:
        zshard.create(folder, data=values, sync=False, **layout)
        assert_all_read(Path(folder), values)


@settings(max_examples=60)
@given(cases(), st.sampled_from([zarr.open_array, open_tensorstore]), st.data())
def test_zshard_reads_and_patches_what_peers_write(case, open_peer, data):
    values, layout = case
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder)
        zarr.create_array(path, shape=values.shape, dtype=values.dtype, **zarr_arguments(layout, data))
        open_peer(path)[...] = values
        array = zshard.open(
            path, "r+", sync=False, write_mode=data.draw(st.sampled_from(["replace", "append"]))
        )
        assert_same(array[...], values)
        key = tuple(data.draw(strategies.slices(length)) for length in values.shape)
        array[key] = values[key] = 3
        assert_all_read(path, values)


@pytest.mark.parametrize("grid", [(8,), (3, 3), (5, 2), (4, 4, 4), (3, 1, 7), (2, 3, 4, 5)], ids=str)
def test_shards_are_byte_for_byte_zarr_pythons(tmp_path, grid):
    shape, chunks = tuple(2 * n for n in grid), (2,) * len(grid)
    values = noise(shape, "uint32")
    zshard.create(tmp_path / "ours", data=values, chunks=chunks, shards=shape, compressor=None)
    zarr.create_array(tmp_path / "theirs", data=values, chunks=chunks, shards=shape, compressors=None)
    assert files(tmp_path / "ours/c") == files(tmp_path / "theirs/c") != {}
