"""`Slice`, `morton_order` and `ShardIndex`."""

import itertools
import pickle

import numpy as np
import pytest
from support import numbered

import zshard
from zshard import ShardIndex, Slice

SLICE = Slice(offset=10, sizes=[2, 3], strides=[1, 2])
LOCATIONS = (10, 12, 14, 11, 13, 15)


def test_a_slice_is_a_sequence_of_locations():
    assert (SLICE.offset, SLICE.sizes, SLICE.strides, SLICE.ndim, len(SLICE)) == (10, [2, 3], [1, 2], 2, 6)
    assert tuple(SLICE) == LOCATIONS == tuple(reversed(SLICE))[::-1]
    assert [SLICE[i] for i in range(-6, 6)] == [*LOCATIONS, *LOCATIONS]
    for part in np.s_[:, 1:4, ::-2, 4:1, -2:99]:
        assert SLICE[part] == LOCATIONS[part]
    assert [value in SLICE for value in (13, 16, -1, "13")] == [True, False, False, False]
    assert list(Slice(offset=4, sizes=[], strides=[])) == [4]


def test_a_slice_converts_between_names():
    assert (SLICE.nditem([1, 1]), SLICE.get(4), SLICE.coordinates(13), SLICE.index(13)) == (13, 13, [1, 1], 4)


@pytest.mark.parametrize("value", [16, -1, 2**70])
def test_a_slice_refuses_what_it_lacks(value):
    for method in (SLICE.index, SLICE.coordinates, SLICE.get):
        with pytest.raises(ValueError, match=str(value)):
            method(value)
    for coords in ([value, 0], [0]):
        with pytest.raises(IndexError):
            SLICE.nditem(coords)
    with pytest.raises(IndexError):
        SLICE[abs(value) + 5]


@pytest.mark.parametrize(
    ("offset", "sizes", "strides"), [(0, [2, 2], [1, 1]), (0, [2], []), (-1, [2], [1]), (2**64 - 1, [2], [1])]
)
def test_an_invalid_slice_is_a_value_error(offset, sizes, strides):
    with pytest.raises(ValueError, match=r"stride|axes|negative|overflow"):
        Slice(offset=offset, sizes=sizes, strides=strides)


def test_a_slice_is_a_frozen_value():
    twin = pickle.loads(pickle.dumps(SLICE))
    assert twin == SLICE == eval(repr(SLICE)) != Slice.new_row_major([2, 3])
    assert hash(twin) == hash(SLICE)
    with pytest.raises(AttributeError):
        SLICE.offset = 1
    with pytest.raises(TypeError):
        Slice(0, [1], [1])


def test_slice_constructors():
    assert Slice.new_row_major([2, 3]) == Slice(offset=0, sizes=[2, 3], strides=[3, 1])
    assert [list(run) for run in Slice.from_list([7, 1, 2, 3, 9, 11])] == [[1, 2, 3], [7, 9, 11]]


def test_morton_order():
    order = zshard.morton_order((3, 3))
    assert ["".join(map(str, cell)) for cell in order] == [
        "00",
        "10",
        "01",
        "11",
        "20",
        "21",
        "02",
        "12",
        "22",
    ]
    assert not order.flags.writeable
    assert sorted(map(tuple, zshard.morton_order([3, 1, 7]))) == list(
        itertools.product(*map(range, (3, 1, 7)))
    )
    assert (zshard.morton_order(()).shape, zshard.morton_order((0, 2)).shape) == ((1, 0), (0, 2))
    for shape in [(-1,), (2**40, 2**40)]:
        with pytest.raises(ValueError, match="too large"):
            zshard.morton_order(shape)


@pytest.fixture
def shard(path):
    values = numbered((3, 4), "uint8")
    values[1, 2] = 0
    zshard.create(path, data=values, chunks=(1, 1), shards=(3, 4), compressor=None)
    return (path / "c/0/0").read_bytes()


@pytest.mark.parametrize("dtype", ["int8", "uint16", ">i4", "int64", "uint64"])
def test_lookup_takes_any_integers(shard, dtype):
    coords = np.array([[0, 1], [1, 2], [5, 7]], dtype, order="F")
    for data in (shard, memoryview(shard)[-(12 * 16 + 4) :]):
        starts, ends, valid = ShardIndex.from_bytes(data, (3, 4)).lookup(coords)
        assert valid.tolist() == [True, False, True]
        assert [shard[start:end] for start, end in zip(starts, ends, strict=True)] == [b"\2", b"", b"\14"]


def test_lookup_keeps_leading_axes_and_wraps(shard):
    index = ShardIndex.from_bytes(shard, (3, 4))
    assert (len(index), index.chunks_per_shard) == (12, (3, 4))
    assert index.lookup(np.zeros((5, 0, 2), int))[0].shape == (5, 0)
    assert index.lookup([-1, -1]) == index.lookup([2, 3])
    with pytest.raises(ValueError, match=r"shape \(\.\.\., 2\)"):
        index.lookup([[0, 0, 0]])
    with pytest.raises(TypeError, match="integers"):
        index.lookup([[0.0, 0.0]])


def test_a_damaged_index_is_refused(shard):
    for data in (shard[:10], shard[:-1] + bytes([shard[-1] ^ 1])):
        with pytest.raises(zshard.CorruptError):
            ShardIndex.from_bytes(data, (3, 4))


def test_other_index_formats():
    data = np.array([32, 3, 35, 1], ">u8").tobytes() + b"abcd"
    index = ShardIndex.from_bytes(data, [2], index_location="start", endian="big", checksum=False)
    assert [part.tolist() for part in index.lookup([[1], [0]])] == [[35, 32], [36, 35], [True, True]]


def test_the_morton_order_of_a_slice():
    whole = zshard.Slice.new_row_major((3, 5))
    assert whole.morton_order().tolist() == [5 * y + x for y, x in zshard.morton_order((3, 5))]
    view = zshard.Slice(offset=2**40, sizes=(2, 3), strides=(6, 2)).morton_order()
    assert (view - 2**40).tolist() == [0, 6, 2, 8, 4, 10]
    assert not view.flags.writeable
    assert zshard.Slice.new_row_major((0, 2)).morton_order().shape == (0,)
    with pytest.raises(ValueError, match="too large"):
        zshard.Slice(offset=2**63, sizes=(1,), strides=(1,)).morton_order()
