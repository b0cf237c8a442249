"""Other libraries read every kind of chunk that "auto" writes. `zarrita/run` asks the same of zarrita.js."""

import shutil

import chunk_kinds
import numcodecs
import numpy as np
import pytest
import zarr
from support import files, open_tensorstore

import zshard


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    return chunk_kinds.write(tmp_path_factory.mktemp("kinds"))


def stored_chunks(path):
    """Each chunk's bytes, with any checksum."""
    is_sharded = zshard.open(path).shards is not None
    for key, content in files(path).items():
        if key[0] in "z.":
            continue
        index = np.frombuffer(content[-68:-4], "<u8").reshape(4, 2) if is_sharded else [(0, len(content))]
        yield from (content[start : start + length] for start, length in index)


def test_the_arrays_hold_every_kind(written):
    frames = [chunk for path in written if path.stem != "default" for chunk in stored_chunks(path)]
    assert {kind for frame in frames for kind in chunk_kinds.kinds_in(frame)} == chunk_kinds.KINDS


def read_with_zarrs(path):
    pytest.importorskip("zarrs")
    with zarr.config.set({"codec_pipeline": {"path": "zarrs.ZarrsCodecPipeline", "strict": True}}):
        return zarr.open_array(path, mode="r")[...]


READERS = {
    "zshard": lambda path: zshard.open(path)[...],
    "zarr-python": lambda path: zarr.open_array(path, mode="r")[...],
    "tensorstore": lambda path: open_tensorstore(path).read().result(),
    "zarrs": read_with_zarrs,
}


@pytest.mark.parametrize("reader", READERS)
def test_every_bit_is_read(written, reader):
    for path, values in written.items():
        assert READERS[reader](path).tobytes() == values.tobytes(), path.name


def test_any_stretch_of_a_chunk_is_read(written):
    rng = np.random.default_rng(1)
    for path, values in written.items():
        array = zshard.open(path)
        for start, stop in np.sort(rng.integers(0, values.shape[1], (6, 2))).tolist():
            for part in (np.s_[:, start:stop], np.s_[:, stop]):
                assert array[part].tobytes() == values[part].tobytes(), (path.name, part)


def test_peers_write_to_such_an_array(written, tmp_path):
    for path, values in written.items():
        copy, expected = shutil.copytree(path, tmp_path / path.name), values.copy()
        zarr.open_array(copy, mode="r+")[1, :50] = expected[1, :50] = values[0, :50]
        open_tensorstore(copy)[5, :50] = expected[5, :50] = values[0, :50]
        assert zshard.open(copy)[...].tobytes() == expected.tobytes(), path.name


@pytest.mark.parametrize("shuffle", [0, 1, 2])
@pytest.mark.parametrize("name", ["zstd", "zlib", "lz4", "blosclz"])
def test_frames_are_exchanged_with_c_blosc(tmp_path, name, shuffle):
    values = chunk_kinds.elements("uint32", 9_000, np.random.default_rng(2))
    codec = numcodecs.Blosc(name, 1, shuffle)
    array = zshard.create(tmp_path / "a", data=values, chunks=(4, 9_000), zarr_format=2, compressor=codec)
    assert codec.decode((tmp_path / "a/0.0").read_bytes()) == values[:4].tobytes()
    (tmp_path / "a/0.0").write_bytes(codec.encode(values[4:]))
    assert array[:4].tobytes() == values[4:].tobytes()
    assert array[3, 70:90].tobytes() == values[7, 70:90].tobytes()
