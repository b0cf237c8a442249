"""`Array.stats`, NumPy's reductions, and naming the axes of an array that exists."""

import tracemalloc

import numpy as np
import pytest
import zarr

import zshard

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "float32", "float64"]


def sample(dtype, shape=(19, 37, 45)):
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return rng.random(shape) > 0.3 if dtype.kind == "b" else rng.normal(1, 3, shape).astype(dtype)


def stored(values, **options):
    return zshard.create(data=values, **{"chunks": (8, 32, 32), "shards": (16, 32, 64), **options})


def check(found, values):
    values = np.ravel(values)
    nans = np.isnan(values)
    values = values[~nans]
    assert (found.count, found.nan_count) == (values.size, nans.sum())
    assert (found.min, found.max) == (values.min(), values.max())
    assert found.min.dtype == values.dtype
    wide = values.astype(float)
    if values.dtype.kind != "f":
        assert found.sum == sum(values.tolist())
    np.testing.assert_allclose([found.mean, found.std], [wide.mean(), wide.std()], rtol=1e-11)


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, *FLOATS])
def test_every_type_agrees_with_numpy(dtype):
    values = sample(dtype)
    array = stored(values)
    check(array.stats(), values)
    for reduce in np.min, np.max, np.sum, np.mean:
        found, right = reduce(array), reduce(values)
        assert type(found) is type(right)
        if right.dtype.kind == "f":
            np.testing.assert_allclose(found, right, rtol=max(1e-11, 8 * np.finfo(right.dtype).eps))
        else:
            assert found == right


KEYS = [
    np.s_[3],
    np.s_[::-3, 5:30, 1::7],
    np.s_[[3, 3, 18], :, 2],
    np.s_[[0, 18, 0], 4:, [44, 2, 44]],
    np.s_[1, 2, 3],
    sample("bool"),
]


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
@pytest.mark.parametrize("layout", [{}, {"chunks": (2, 3, 4), "shards": None}], ids=["asked", "listed"])
def test_selections_count_repeats_and_missing_chunks(key, layout):
    values = sample("int16")
    values[:8] = 5
    check(stored(values, fill_value=5, **layout).stats(key), values[key])


def test_transposed_and_big_endian_chunks():
    values = sample("uint16")
    codecs = [
        {"name": "transpose", "configuration": {"order": [2, 0, 1]}},
        {"name": "bytes", "configuration": {"endian": "big"}},
    ]
    check(stored(values, codecs=codecs).stats(np.s_[2:, :33]), values[2:, :33])


def test_nans_are_counted_and_numpy_spreads_them():
    values = sample("float32")
    values[:8], values[9, 1, 2] = np.nan, np.nan
    array = stored(values, fill_value=np.nan)
    check(array.stats(), values)
    assert all(np.isnan(reduce(array)) for reduce in (np.min, np.max, np.sum, np.mean))
    nothing = array.stats(np.s_[:8])
    assert (nothing.count, nothing.nan_count, nothing.sum) == (0, 8 * 37 * 45, 0)
    assert np.isnan([nothing.min, nothing.max, nothing.mean, nothing.std]).all()


def test_infinities_and_empty_selections():
    array = zshard.create(data=[1.0, np.inf, 2.0], chunks=1)
    found = array.stats()
    assert (found.max, found.mean, np.isnan(found.std)) == (np.inf, np.inf, True)
    with pytest.raises(ValueError, match="give their edges"):
        array.stats(bins=4)
    nothing = zshard.create(data=[1, 2]).stats(np.s_[:0])
    assert (nothing.count, nothing.min, nothing.sum) == (0, None, 0)
    with pytest.raises(ValueError, match="zero-size"):
        np.min(zshard.create(shape=0, dtype="int8"))
    assert zshard.create(data=7).stats().max == 7
    assert zshard.create(data=7).stats(False).count == 0


@pytest.mark.parametrize(("dtype", "offset"), [("float64", 1e12), ("int64", 2**62), ("uint32", 2**32 - 9)])
def test_a_large_common_part_cancels_nothing(dtype, offset):
    small = np.random.default_rng(0).integers(0, 8, (19, 37, 45))
    found = stored((small + offset).astype(dtype)).stats()
    assert found.std == pytest.approx(small.std(), rel=1e-6)


def test_the_result_does_not_depend_on_the_threads():
    array = stored(sample("float64", (40, 100, 100)))
    found = [array.with_options(threads=threads).stats() for threads in (1, 2, 7)]
    assert len({(one.sum, one.std) for one in found}) == 1


@pytest.mark.parametrize("dtype", ["uint8", "int32", "float32", "float64"])
@pytest.mark.parametrize("bins", [1, 7, 255, [-5, 0, 0.5, 3, 100], [-np.inf, 0, np.inf]], ids=str)
def test_histograms_are_numpys(dtype, bins):
    values = sample(dtype)
    values[:8] = 0
    counts, edges = stored(values).stats(bins=bins).histogram
    right_counts, right_edges = np.histogram(values, bins)
    np.testing.assert_array_equal(edges, right_edges)
    np.testing.assert_array_equal(counts, right_counts)


@pytest.mark.parametrize("bins", [0, -1, 2**40, [1], [2, 1], [0, np.nan], "auto", 2.5])
def test_wrong_bins_are_refused(bins):
    with pytest.raises((ValueError, TypeError)):
        zshard.create(data=[1, 2]).stats(bins=bins)


@pytest.mark.parametrize("shape", [(10**12,), (10**6, 10**6)])
def test_missing_chunks_cost_nothing(path, shape):
    array = zshard.create(path, shape, "uint8", chunks=(1,) * len(shape), shards=None, fill_value=2)
    array[(12345,) * len(shape)] = 9
    found = array.stats(bins=[0, 5, 10])
    assert (found.count, found.min, found.max, found.sum) == (10**12, 2, 9, 2 * 10**12 + 7)
    assert found.histogram[0].tolist() == [10**12 - 1, 1]
    assert array.stats(np.s_[::2]).max == 2
    assert np.sum(array) == 2 * 10**12 + 7


def test_numpy_makes_no_array_for_a_whole_reduction_but_can_do_the_rest():
    values = sample("uint16", (64, 128, 128))
    array = stored(values)
    tracemalloc.start()
    assert np.max(array) == values.max()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 10
    np.testing.assert_array_equal(np.sum(array, axis=1), values.sum(axis=1))
    assert np.sum(array, dtype="uint8") == values.sum(dtype="uint8")
    assert np.min(array, keepdims=True).shape == (1, 1, 1)
    assert np.sum(zshard.create(data=[1j, 2])) == 2 + 1j
    with pytest.raises(ValueError, match="real numbers"):
        zshard.create(data=["a"]).stats()


def test_a_batch_is_seen_and_not_stored(path):
    array = zshard.create(path, data=np.ones(100, "int8"), chunks=10, shards=50)
    array.resize(200)
    with array.batch():
        array[[5, 150]] = 7
        assert array.stats().sum == 113
        assert zshard.open(path).stats().sum == 100


def test_damage_and_missing_chunks_are_errors(path):
    zshard.create(path, data=np.arange(100), chunks=10, shards=None)
    (path / "c/3").unlink()
    with pytest.raises(zshard.MissingChunkError):
        zshard.open(path, read_missing_chunks=False).stats()
    (path / "c/3").write_bytes(b"wrong")
    with pytest.raises(zshard.CorruptError, match="c/3"):
        zshard.open(path).stats()


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_dimension_names_can_be_set(path, zarr_format):
    group = zshard.create_group(path, zarr_format=zarr_format)
    array = group.create_array("a", data=np.ones((2, 3)), attributes={"kept": 1})
    group.consolidate()
    array.dimension_names = ["y", "x"]
    assert array.dimension_names == zshard.open(path)["a"].dimension_names == ("y", "x")
    other = zarr.open_consolidated(path)["a"]
    names = other.metadata.dimension_names if zarr_format == 3 else other.attrs["_ARRAY_DIMENSIONS"]
    assert (list(names), other.attrs["kept"]) == (["y", "x"], 1)
    with pytest.raises(ValueError, match="1 names for 2 axes"):
        array.dimension_names = ["x"]
    with pytest.raises(TypeError):
        array.dimension_names = "yx"
    with pytest.raises(PermissionError):
        zshard.open(path / "a").dimension_names = None
    array.dimension_names = None
    assert zshard.open(path / "a").dimension_names is None
