"""What users of NumPy, h5py and zarr-python type by habit gives their result, or a clear error."""

import datetime
import operator
import weakref
from pathlib import Path

import dask.array as da
import numcodecs
import numpy as np
import pytest
import zarr
from command import run
from support import assert_same, files, open_tensorstore

import zshard


@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_a_comparison_is_a_mask(name):
    compare, values, others = getattr(operator, name), np.arange(4), np.array([3, 1, 1, 0])
    for other in (2, np.float32(1), others.tolist(), others, zshard.create(data=others)):
        array, mask = zshard.create(data=values), compare(values, np.asarray(other))
        array[compare(array, other)] = 9
        assert_same(array[...], np.where(mask, 9, values))


def test_dates_sequences_and_other_libraries_arrays_are_compared_by_element():
    dates = zshard.create(data=np.array(["2020", "2021"], "M8[s]"))
    assert (dates != datetime.datetime(2020, 1, 1)).tolist() == [False, True]
    numbers = zshard.create(data=[1, np.nan])
    for other in (numbers, (1, 2), range(1, 3), zarr.create_array({}, data=np.ones(2))):
        assert (numbers != other).tolist() == [False, True]
    assert isinstance(numbers != da.ones(2), da.Array)


def test_a_handle_is_a_key_and_is_not_read_to_compare_it_with_a_marker():
    array = zshard.create(shape=4, read_missing_chunks=False)
    assert weakref.WeakKeyDictionary({array: 1})[array] == 1
    assert array not in (None, object(), ...)


@pytest.mark.parametrize("number", [np.float64("nan"), np.int64(70_000), np.float32("inf")])
def test_a_numpy_number_that_does_not_fit_is_refused(number):
    with pytest.raises((ValueError, OverflowError)) as numpys:
        np.zeros(2, "int16")[0] = number
    array = zshard.create(data=np.int16([1, 2]))
    with pytest.raises(numpys.type):
        array[0] = number
    with pytest.raises(numpys.type):
        zshard.create(shape=2, dtype="int16", fill_value=number)
    array[1] = np.float64(5.5)
    assert array[...].tolist() == [1, 5]


def test_running_a_cell_again_does_not_let_the_old_handle_damage_the_new_array(path):
    old = zshard.create(path, data=np.arange(4, dtype="int32"))
    new = zshard.create(path, data=np.ones(4, "float32"), overwrite=True)
    with pytest.raises(ValueError, match="has been replaced"):
        old[0] = 5
    old.refresh()
    old[0] = 5
    assert new[...].tolist() == [5, 1, 1, 1]


@pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")
@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("compressor", ["zstd", "blosc", "gzip", None])
@pytest.mark.parametrize("dtype", ["uint8", "float32", "M8[s]", str])
def test_a_handle_writes_on_after_zarr_has_rewritten_the_metadata(path, zarr_format, compressor, dtype):
    array = zshard.create(path, 4, dtype, zarr_format=zarr_format, compressor=compressor, sync=False)
    theirs, values = zarr.open_array(path, mode="r+"), np.arange(4).astype(array.dtype)
    theirs.attrs["k"] = 1
    theirs.resize(6)
    array[...] = values
    assert theirs[:4].tolist() == values.tolist()


@pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")
def test_settings_that_other_libraries_respell_do_not_make_it_another_array(path):
    blosc = {"name": "blosc", "configuration": {"cname": "lz4", "clevel": 1, "shuffle": "noshuffle"}}
    array = zshard.create_group(path).create_array("x", 4, "float32", compressor=blosc, fill_value=-np.nan)
    zarr.consolidate_metadata(path)
    run("verify", path)
    open_tensorstore(path / "x").resize(exclusive_max=[6]).result()
    array[0] = 1
    zarr.open_array(path / "x", mode="r+").attrs["k"] = 1
    array[1] = 2
    assert zarr.open_array(path / "x")[:2].tolist() == [1, 2]


def test_codecs_that_cannot_write_replace_nothing(path):
    zshard.create(path, data=[1, 2])
    before = files(path)
    with pytest.raises(ValueError, match="not a whole number of 4-byte elements"):
        zshard.create(path, data=np.int16([1, 2, 3]), codecs=[numcodecs.Shuffle()], overwrite=True)
    assert files(path) == before


@pytest.mark.parametrize("settings", [{}, {"shuffle": "bitshuffle"}, {"typesize": 2}])
def test_zarrs_blosc_is_fitted_to_the_type(settings):
    codec = zarr.codecs.BloscCodec(**settings)
    ours = zshard.create(shape=4, dtype="int64", shards=None, compressor=codec)
    theirs = zarr.create_array({}, shape=4, dtype="int64", compressors=codec)
    assert ours.metadata["codecs"][-1] == theirs.compressors[0].to_dict()


def test_a_batch_reads_its_own_writes_where_missing_chunks_are_refused():
    array = zshard.create(shape=8, dtype="int32", chunks=4, read_missing_chunks=False)
    with array.batch():
        array[0] = 1
        assert array[:2].tolist() == [1, 0]
        with pytest.raises(zshard.MissingChunkError):
            array[...]


@pytest.mark.parametrize("kind", [str, Path])
def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch, kind):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    zshard.create(kind("~/a.zarr"), data=[1])
    zshard.convert(kind("~/a.zarr"), kind("~/b.zarr"))
    assert zshard.open(tmp_path / "home/b.zarr")[0] == 1
    assert not (tmp_path / "~").exists()


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"shape": 9, "chunks": True}, TypeError, 'chunks must be a shape or "auto"'),
        ({"shape": 9, "dimension_names": "x"}, TypeError, "must be a list of names"),
        ({"location": (9, 9)}, TypeError, "give shape or data, after the location"),
        ({"data": [1, None]}, ValueError, "all strings or all bytes, not NoneType, int"),
    ],
)
def test_a_habit_that_does_not_carry_over_is_named(arguments, error, cause):
    with pytest.raises(error, match=cause):
        zshard.create(**arguments)


def test_assigning_a_member_points_to_create_array():
    with pytest.raises(TypeError, match=r"create_array\('x', data="):
        zshard.create_group()["x"] = np.ones(2)
