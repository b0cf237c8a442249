"""zarr-python on zshard's codec pipeline gives what it gives on its own."""

import asyncio
import copy
import dataclasses
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr
from support import assert_same, files, numbered, race, run_python
from zarr.codecs import BytesCodec, ShardingCodec
from zarr.core.buffer import cpu
from zarr.storage import LocalStore, MemoryStore, WrapperStore

import zshard
from zshard.pipeline import Pipeline, call_counts

OURS = {"codec_pipeline.path": "zshard.pipeline.Pipeline"}
THEIRS = {"codec_pipeline.path": "zarr.core.codec_pipeline.BatchedCodecPipeline"}
VALUES = numbered((5, 11, 9))
LAYOUTS = {
    "sharded": {"chunks": (1, 2, 2), "shards": (2, 4, 4)},
    "plain": {"chunks": (2, 3, 4), "chunk_key_encoding": {"name": "default", "separator": "."}},
    "v2": {"chunks": (2, 3, 4), "zarr_format": 2, "order": "F"},
}
SELECTIONS = [
    ("basic", np.s_[0, 3:6, 2:4]),
    ("basic", np.s_[...]),
    ("basic", np.s_[4, 10, 8]),
    ("basic", np.s_[1::2, ::10, 1:8:3]),
    ("oindex", np.s_[[True, False, False, True, True], 2:9, 5]),
    ("oindex", np.s_[:, np.arange(11) % 3 == 0, 1:]),
    ("oindex", np.s_[[4, 0, 3], [9, 7, 1, 0], ::4]),
    ("oindex", np.s_[2, 7, [8, 1, 2]]),
    ("vindex", np.s_[[4, 0, 2, 0], [10, 0, 5, 1], [0, 8, 3, 8]]),
    ("vindex", VALUES % 7 == 0),
]


@pytest.fixture(autouse=True)
def fallbacks():
    """Chooses the pipeline. A test fails if zarr did the work itself for a reason not added to this list."""
    before, expected = call_counts(), []
    with zarr.config.set(OURS):
        yield expected
    reasons = (call_counts() - before).keys() - {"zshard"}
    assert len(reasons) == len(expected)
    assert all(any(part in reason for reason in reasons) for part in expected)


@pytest.fixture(params=["local", "memory", "wrapped"])
def store(request, path):
    if request.param == "memory":
        return MemoryStore()
    return LocalStore(path) if request.param == "local" else WrapperStore(LocalStore(path))


def filled(store, layout="sharded", **more):
    array = zarr.create_array(store, shape=VALUES.shape, dtype=VALUES.dtype, **LAYOUTS[layout], **more)
    array[...] = VALUES
    return array


def read_by_zarr(store):
    with zarr.config.set(THEIRS):
        return zarr.open_array(store)[...]


def indexer(array, kind):
    return array if kind == "basic" else getattr(array, kind)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_selections_match_zarrs_own(store, layout):
    array = filled(store, layout, name="a.b/1")
    with zarr.config.set(THEIRS):
        reference = filled(MemoryStore(), "plain")
    for kind, key in SELECTIONS:
        expected = indexer(reference, kind)[key]
        assert_same(indexer(array, kind)[key], expected)
        for value in (-expected, 7):
            indexer(array, kind)[key] = indexer(reference, kind)[key] = value
            assert_same(array[...], reference[...])
    assert_same(read_by_zarr(array.store_path), reference[...])


def test_one_call_of_the_engine_serves_a_selection(path):
    array, before = filled(path), call_counts()
    array[...]
    assert call_counts() - before == {"zshard": 1}


def test_the_last_of_repeated_indices_wins():
    array = zarr.create_array({}, shape=(40,), chunks=(4,), dtype="int32")
    indices, expected = np.random.default_rng(0).integers(40, size=500), np.zeros(40, "int32")
    for target in (array.oindex, array.vindex):
        target[indices] = expected[indices] = np.arange(500)
        assert_same(array[:], expected)


@pytest.mark.parametrize("dtype", ["<i4", ">i4", "<f8"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_buffers_of_any_order_and_type(path, order, dtype):
    array = filled(path)
    array[...] = np.array(-VALUES, dtype, order=order)
    for get, key in [(array.get_basic_selection, ...), (array.get_orthogonal_selection, [4, 1, 2])]:
        out = np.zeros_like(VALUES[key], dtype, order=order)
        get(key, out=cpu.NDBuffer.from_numpy_array(out))
        assert_same(out, (-VALUES[key]).astype(dtype))


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_big_endian_array(path, zarr_format):
    more = {"serializer": BytesCodec(endian="big")} if zarr_format == 3 else {}
    array = zarr.create_array(
        path, shape=(2,), dtype=">u2", compressors=None, zarr_format=zarr_format, **more
    )
    array[:] = [1, 2]
    assert list(files(path).values()).count(b"\0\1\0\2") == 1
    assert array[:].tolist() == [1, 2]


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_values_and_arrays_with_no_axes(store, zarr_format):
    array = zarr.create_array(store, shape=(3,), chunks=(2,), dtype="int8", name="a", zarr_format=zarr_format)
    array[:] = np.array(5, "int8")
    assert array[:].tolist() == [5, 5, 5]
    scalar = zarr.create_array(store, shape=(), dtype="int8", name="b", zarr_format=zarr_format)
    scalar[()] = 6
    assert scalar[()] == read_by_zarr(scalar.store_path) == 6


def test_strings(store):
    array = zarr.create_array(store, shape=(5,), chunks=(2,), dtype=str, fill_value="-")
    array[1:4] = ["a", "", "é"]
    assert array[:].tolist() == read_by_zarr(store).tolist() == ["-", "a", "", "é", "-"]


@pytest.mark.parametrize("shape", [(4, 11, 9), (6, 11, 9), (5, 11), (2, 5, 11, 9)])
def test_a_value_that_does_not_fit_writes_nothing(path, shape):
    array = filled(path)
    before = files(path)
    with pytest.raises(ValueError, match="could not broadcast"):
        array[...] = np.ones(shape, "int32")
    assert files(path) == before


@pytest.mark.parametrize("write_empty", [False, True])
def test_write_empty_chunks(path, write_empty):
    array = filled(path, config={"write_empty_chunks": write_empty})
    array[...] = 0
    assert len(files(path)) == (28 if write_empty else 1)


@pytest.mark.skipif(
    "read_missing_chunks" not in zarr.config.get("array"), reason="this zarr has no such option"
)
def test_read_missing_chunks(store):
    config = {"read_missing_chunks": False}
    array = zarr.create_array(store, shape=(12,), chunks=(2,), shards=(4,), dtype="int8", config=config)
    array[4] = 1
    assert array[4:8].tolist() == [1, 0, 0, 0]
    with pytest.raises(zarr.errors.ChunkNotFoundError, match=r"(?s)2 chunk.*'c/0'.*'c/2'"):
        array[:]


@pytest.mark.parametrize("layout", [{"chunks": (4,)}, {"chunks": (2,), "shards": (4,)}])
def test_a_resize_or_a_delete_is_seen(store, layout):
    array = zarr.create_array(store, shape=(5,), dtype="int8", **layout)
    array[:] = 1
    assert array[4] == 1
    array.resize((11,))
    array[5:] = 2
    # This ends where the array once did, and must keep what lies beyond.
    array[:5] = 3
    assert array[:].tolist() == [3] * 5 + [2] * 6
    array.resize((4,))
    array.resize((8,))
    assert array[:].tolist() == [3] * 4 + [0] * 4
    asyncio.run(store.delete("c/0"))
    assert not array[:].any()


@pytest.mark.skipif(
    "rectilinear_chunks" not in zarr.config.get("array"), reason="this zarr has no such grids"
)
def test_a_rectilinear_grid_that_grows(store):
    with zarr.config.set({"array.rectilinear_chunks": True}):
        array = zarr.create_array(store, shape=(6, 4), chunks=[[1, 3, 2], [3, 1]], dtype="int32")
        array[:] = numbered((6, 4))
        array.append(numbered((11, 4))[6:])
        assert_same(read_by_zarr(store), numbered((11, 4)))
        assert_same(array[1::3, 2:], numbered((11, 4))[1::3, 2:])
        assert array.vindex[[10, 0], [3, 1]].tolist() == [44, 2]


def test_a_whole_chunk_at_the_edge_is_not_read(path):
    array = filled(path, "plain")
    (path / "c.2.3.2").write_bytes(b"damaged")
    with pytest.raises(zshard.CorruptError, match=r"c\.2\.3\.2"):
        array[...]
    array[...] = VALUES
    assert_same(array[...], VALUES)


@pytest.mark.parametrize("cut", [1, 100])
@pytest.mark.parametrize("index_location", ["start", "end"])
def test_a_short_shard_is_an_error_through_the_adapter(path, index_location, cut):
    shards = {"shape": (8,), "index_location": index_location}
    array = zarr.create_array(WrapperStore(LocalStore(path)), data=numbered((8,)), chunks=(2,), shards=shards)
    (path / "c/0").write_bytes((path / "c/0").read_bytes()[:-cut])
    with pytest.raises(zshard.CorruptError, match="c/0"):
        array[7]


def test_a_read_only_store_stays_so(store):
    filled(store)
    array = zarr.open_array(store, mode="r")
    with pytest.raises(ValueError, match="read-only"):
        array[0] = 0
    assert_same(array[...], VALUES)


class Inverting(LocalStore):
    """Stores the chunks' bits flipped, and fails on demand."""

    failure = None

    async def get(self, key, prototype=None, byte_range=None):
        if self.failure:
            raise self.failure
        return self.flip(key, await super().get(key, prototype, byte_range))

    async def set(self, key, value):
        await super().set(key, self.flip(key, value))

    def flip(self, key, value):
        is_chunk = value is not None and key.startswith("c/")
        return cpu.Buffer.from_bytes((~value.as_numpy_array()).tobytes()) if is_chunk else value


def test_a_subclass_of_a_store_is_called(path):
    array = zarr.create_array(Inverting(path), data=np.array([1, 2], "uint8"), compressors=None)
    assert (path / "c/0").read_bytes() == b"\xfe\xfd"
    assert array[:].tolist() == [1, 2]


def test_a_stores_exception_comes_out_as_itself(path):
    array = filled(Inverting(path))
    array.store.failure = LookupError("the token expired")
    with pytest.raises(LookupError, match="the token expired"):
        array[...]


def test_many_calls_at_once_on_a_loop_with_one_thread(path):
    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        store = WrapperStore(LocalStore(path))
        array = await zarr.api.asynchronous.create_array(
            store, shape=40, chunks=(1,), shards=(8,), dtype="i1"
        )
        await asyncio.gather(*(array.setitem(i, i + 1) for i in range(40)))
        return array

    array = asyncio.run(main())
    # The same pipeline, now on zarr's own loop.
    assert zarr.Array(array)[:].tolist() == list(range(1, 41))


def test_threads_share_a_shard(store):
    zarr.create_array(store, shape=(8, 16), chunks=(1, 4), shards=(8, 16), dtype="int32")
    expected = numbered((8, 16))

    def work(row):
        array = zarr.open_array(store)
        for column in range(16):
            array[row, column] = expected[row, column]
            assert array[row, column] == expected[row, column]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert_same(read_by_zarr(store), expected)


def write_row(start, path, row):
    zarr.config.set(OURS)
    array = zarr.open_array(path)
    start.wait()
    for column in range(50):
        array[row, column] = 50 * row + column + 1


def test_processes_share_a_shard(path):
    array = zarr.create_array(path, shape=(3, 50), chunks=(1, 5), shards=(3, 50), dtype="int32")
    race(*[(write_row, path, row) for row in range(3)])
    assert_same(array[...], numbered((3, 50)))


def test_use_after_a_fork(path):
    source = """
        import os, zarr
        zarr.config.set({"codec_pipeline.path": "zshard.pipeline.Pipeline"})
        array = zarr.create_array(sys.argv[1], data=np.ones(4, "i1"))
        if not os.fork():
            array[0] = 2
            os._exit(0)
        os.wait()
        print(array[:])
    """
    assert run_python(source, path) == "[2 1 1 1]"


def test_an_array_in_use_can_be_copied(path):
    array = filled(path)
    for other in (pickle.loads(pickle.dumps(array)), copy.deepcopy(array)):
        assert other == array
        assert isinstance(other.async_array.codec_pipeline, Pipeline)
        assert_same(other[...], VALUES)


def test_options_come_from_zarrs_configuration(path):
    with zarr.config.set({"codec_pipeline.zshard": {"sync": True, "threads": 1}}):
        assert_same(filled(path)[...], VALUES)
    with (
        zarr.config.set({"codec_pipeline.zshard": {"threads": 0}}),
        pytest.raises(ValueError, match="threads"),
    ):
        zarr.open_array(path)[...]


@dataclasses.dataclass(frozen=True, init=False)
class OwnBytes(BytesCodec):
    pass


def test_another_packages_codec_falls_back_inside_a_shard_too(path, fallbacks):
    fallbacks.append("OwnBytes is not part of zarr")
    serializer = ShardingCodec(chunk_shape=(1, 2, 2), codecs=[OwnBytes()])
    array = zarr.create_array(path, data=VALUES, chunks=(2, 4, 4), serializer=serializer, compressors=None)
    assert_same(array[...], VALUES)


def test_a_codec_that_the_engine_lacks_falls_back(path, fallbacks):
    fallbacks.append("json2")
    array = zarr.create_array(path, data=VALUES, zarr_format=2, compressors={"id": "json2"})
    assert_same(array[...], VALUES)
