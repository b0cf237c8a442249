"""Reads and writes give what NumPy gives."""

import tracemalloc

import numpy as np
import pytest
import strategies
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from support import assert_same, numbered

import zshard


@st.composite
def pairs(draw, shapes=None):
    """An array in memory and its NumPy twin."""
    shape = draw(strategies.shapes(draw(st.sampled_from([1, 1, 1, 0]))) if shapes is None else shapes)
    model = numbered(shape, draw(st.sampled_from(["uint8", "int16", "float32", "int64", "complex128", "S3"])))
    return zshard.create(data=model, **draw(strategies.layouts(shape))), model


@st.composite
def values_for(draw, shape, dtype):
    """Values that broadcast to `shape`, with any strides, and perhaps of another type."""
    shape = tuple(draw(st.sampled_from([n, n, 1])) for n in shape[draw(st.sampled_from([0, 0, 1])) :])
    values = (numbered(shape) % 50 + 200).astype(draw(st.sampled_from([dtype, dtype, "uint16"])))
    form = draw(st.sampled_from([np.asarray, np.flip, lambda v: np.array(v, order="F"), np.copy]))
    return form(np.asarray(values))


@pytest.fixture
def pair():
    model = numbered((6, 7, 8))
    return zshard.create(data=model, chunks=(2, 3, 4), shards=(4, 6, 4)), model


@settings(max_examples=600)
@given(pairs(), st.data())
def test_reads_and_writes_equal_numpy(pair, data):
    array, model = pair
    for _ in range(3):
        key = data.draw(strategies.keys(model.shape))
        try:
            expected = model[key]
        except IndexError:
            with pytest.raises(IndexError):
                array[key]
            continue
        assert_same(array[key], expected)
        values = data.draw(values_for(np.shape(expected), model.dtype))
        # A copy, since NumPy leaves open which repeated index wins unless the values are in C order.
        array[key], model[key] = values, np.broadcast_to(values, np.shape(expected)).copy()
        assert_same(array[...], model)


@settings(max_examples=200)
@given(pairs(strategies.shapes(1, 1)), st.data())
def test_oindex_selects_along_each_axis(pair, data):
    array, model = pair
    key = data.draw(strategies.outer_keys(model.shape))
    grid = np.ix_(*(np.atleast_1d(np.arange(n)[part]) for n, part in zip(model.shape, key, strict=True)))
    dropped = tuple(axis for axis, part in enumerate(key) if isinstance(part, int))
    expected = model[grid].squeeze(dropped)[()]
    assert_same(array.oindex[key], expected)
    values = np.asarray(numbered(np.shape(expected), model.dtype))
    array.oindex[key], model[grid] = values, np.expand_dims(values, dropped)
    assert_same(array[...], model)


@given(pairs(strategies.shapes(1, 1)), st.data())
def test_vindex_selects_points(pair, data):
    array, model = pair
    key = data.draw(npst.integer_array_indices(model.shape) | npst.arrays(bool, model.shape))
    assert_same(array.vindex[key], model[key])
    array.vindex[key] = model[key] = numbered(model[key].shape, model.dtype)
    assert_same(array[...], model)


def test_oindex_and_vindex_equal_zarr_pythons(pair):
    array, model = pair
    peer, mask = zarr.array(model), model % 3 == 0
    for key in [([4, 0], slice(None), [7, 7, 1]), (1, mask[0, :, 0], slice(1, 6, 2)), ([-1],), (..., [2])]:
        assert_same(array.oindex[key], peer.oindex[key])
    for key in [([0, 5], [1, 6], [2, 7]), ([[0], [5]], 3, [2, 7]), mask]:
        assert_same(array.vindex[key], peer.vindex[key])


def test_vindex_puts_the_points_first(pair):
    array, model = pair
    assert_same(array.vindex[:, [1, 2], [3, 4]], model[:, [1, 2], [3, 4]].T)


@given(pairs(), st.data())
def test_read_many_equals_single_reads(pair, data):
    array, model = pair
    keys = data.draw(st.lists(npst.basic_indices(model.shape, allow_newaxis=True), max_size=5))
    for found, key in zip(array.read_many(iter(keys)), keys, strict=True):
        assert_same(found, model[key])


@pytest.mark.parametrize(
    "key",
    [
        np.s_[np.int8(2), np.uint64(3), np.array(4)],
        np.s_[np.int64(1) : np.uint8(5) : np.int8(2)],
        np.s_[-(10**30) : 10**30 : 10**30, :: -(10**30)],
        np.s_[range(3), (1, 2, 3)],
        np.s_[[]],
        np.s_[[], 1, []],
        np.s_[:, [1], ..., [2]],
        np.s_[1, :, [3, 5]],
        np.s_[:, [[1], [2]], None, [3, 4]],
        np.s_[[[0], [1]], [2, 3, 4], [[1, 2, 3], [4, 5, 6]]],
        np.s_[[True, False] * 3],
        np.ix_([5, 0], [1, 1, 6], [7]),
        np.ix_([5, 0], [1, 1, 6], [3, 2])[::-1],
        True,
        False,
        None,
        (),
    ],
    ids=str,
)
def test_unusual_keys(pair, key):
    array, model = pair
    assert_same(array[key], model[key])


@pytest.mark.parametrize(
    "key",
    [
        *np.s_[6, -7, 2**63, -(2**70), 1.0, "x", object, [0.5], [6], [-7], [[0, 6]], [None]],
        np.s_[0, 0, 0, 0],
        np.s_[..., 0, ...],
        np.s_[0:0, [7]],
        np.s_[[0, 1], [0, 1, 2]],
        np.array([], float),
        np.ones(5, bool),
        np.ones((6, 8), bool),
        np.array([0, 2**64 - 1], "uint64"),
    ],
    ids=str,
)
def test_a_bad_key_is_an_index_error_and_writes_nothing(pair, key):
    array, model = pair
    with pytest.raises(IndexError):
        array[key]
    with pytest.raises(IndexError):
        array[key] = 0
    assert_same(array[...], model)


def test_other_bad_keys(pair):
    array, _ = pair
    with pytest.raises(ValueError, match="step cannot be zero"):
        array[::0]
    with pytest.raises(TypeError, match="slice indices"):
        array[1.5:]
    with pytest.raises(IndexError, match="1-dimensional"):
        array.oindex[[[0]]]
    with pytest.raises(IndexError, match="1-dimensional"):
        array.oindex[np.ones((6, 7), bool)]


@pytest.mark.parametrize(
    ("key", "value", "error"),
    [
        (0, np.ones((7, 7)), ValueError),
        (0, np.ones((2, 7, 8)), ValueError),
        (np.s_[0:0], np.ones((2, 7, 8)), ValueError),
        (0, "text", ValueError),
        (0, 2**40, OverflowError),
        (0, None, TypeError),
    ],
)
def test_a_bad_value_writes_nothing(pair, key, value, error):
    array, model = pair
    with pytest.raises(error):
        model[key] = value
    with pytest.raises(error):
        array[key] = value
    assert_same(array[...], model)


def test_values_are_cast_as_numpy_casts_them(pair):
    array, model = pair
    unaligned = np.frombuffer(b"\0" + numbered((8,)).tobytes(), "int32", offset=1)
    for row, value in enumerate(
        [2.9, [True] * 8, numbered((1, 1, 7, 8), ">i4"), unaligned, range(8), array[5]]
    ):
        array[row] = model[row] = value
    assert_same(array[...], model)


def test_the_last_of_repeated_indices_wins():
    array = zshard.create(shape=10, dtype="int8", chunks=2, shards=4)
    array[[7, 1, 7, 1, 7]] = [1, 2, 3, 4, 5]
    assert array[[1, 7]].tolist() == [4, 5]


def peak_in_numpy(call):
    """The most memory that NumPy and Python hold during `call`."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_product_of_lists_is_not_expanded_into_points():
    array = zshard.create(shape=(8, 8, 8), dtype="uint8")
    key = np.ix_(*[np.arange(50) % 8] * 3)
    assert 50**3 <= peak_in_numpy(lambda: array[key]) < 2 * 50**3


def test_values_and_out_are_used_in_place():
    array, values = zshard.create(shape=(512, 512), dtype="int32"), numbered((1024, 512))
    for view in (values[:512], values[::-2].T, values[0], np.broadcast_to(values[0, 0], (512, 512)), 7):
        assert peak_in_numpy(lambda view=view: array.__setitem__(..., view)) < 20_000
        assert peak_in_numpy(lambda: array.read(out=values[1::2].T)) < 20_000


@pytest.mark.parametrize(
    "make",
    [
        lambda shape: np.zeros(shape, "int32"),
        lambda shape: np.zeros(shape, "int32", order="F"),
        lambda shape: np.zeros((*shape, 2), "int32")[::-1, ..., 1],
        lambda shape: np.zeros(shape, ">i4"),
        lambda shape: np.zeros(shape, "float64"),
    ],
)
@pytest.mark.parametrize(
    "key", [np.s_[1:5, ::-2], np.s_[[[0, 1], [2, 3]], 2], np.s_[0:0], np.s_[1, 2, 3, None]]
)
def test_read_into_out(pair, make, key):
    array, model = pair
    out = make(model[key].shape)
    assert array.read(key, out=out) is out
    np.testing.assert_array_equal(out, model[key])


def test_read_refuses_an_unfit_out(pair):
    array, model = pair
    assert_same(array.read(), model)
    assert_same(array.read(None), model[None])
    with pytest.raises(ValueError, match=r"out has shape \(7, 7\)"):
        array.read(0, out=np.zeros((7, 7), "int32"))
    with pytest.raises(ValueError, match="read-only"):
        array.read(0, out=np.frombuffer(bytes(224), "int32").reshape(7, 8))
    with pytest.raises(TypeError, match="NumPy array"):
        array.read(0, out=[])
