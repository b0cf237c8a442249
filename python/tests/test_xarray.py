"""The xarray engine gives what xarray's Zarr engine gives."""

import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from support import numbered, run_python

import zshard
from zshard.pipeline import call_counts

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning", "ignore::FutureWarning")

CORPUS = os.environ.get("ZSHARD_CORPUS")


def sample():
    heat = numbered((6, 4, 5), "float64") / 4
    heat[1, 2] = np.nan
    variables = {
        "heat": (("time", "y", "x"), heat, {"units": "K"}),
        "packed": (("time", "y", "x"), heat),
        "wave": ("x", np.arange(5) * 1j),
        "wet": ("y", [True, False, True, True]),
        "label": ("x", np.array(["a", "", "é", "dd", "e"], object)),
        "crs": ((), 4326),
    }
    days = np.arange("2020-01-01", "2020-01-07", dtype="M8[D]").astype("M8[ns]")
    return xr.Dataset(variables, {"time": days, "height": ("y", [1.5, 2, 3, 4])}, {"title": "sample"})


@pytest.fixture(params=[2, 3])
def stored(request, path):
    encoding = {
        "heat": {"chunks": (1, 2, 5), **({"shards": (4, 2, 5)} if request.param == 3 else {})},
        "packed": {"dtype": "int16", "scale_factor": 0.25, "add_offset": 3.0, "_FillValue": -99},
    }
    sample().to_zarr(path, zarr_format=request.param, encoding=encoding)
    return path


def assert_as_zarr(path, **arguments):
    found, expected = (xr.open_dataset(path, engine=name, **arguments) for name in ("zshard", "zarr"))
    xr.testing.assert_identical(found, expected)
    assert {name: v.dtype for name, v in found.variables.items()} == {
        name: v.dtype.newbyteorder("=") if not v.dtype.isnative else v.dtype
        for name, v in expected.variables.items()
    }
    return found


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"decode_cf": False},
        {"mask_and_scale": False},
        {"drop_variables": "heat"},
        {"consolidated": False},
    ],
)
def test_identical_to_the_zarr_engine(stored, arguments):
    assert_as_zarr(stored, **arguments)


def test_every_kind_of_index(stored):
    dataset, points = xr.open_dataset(stored, engine="zshard", cache=False), xr.DataArray([3, 0, 3], dims="p")
    for key in [
        {"time": 2, "y": 1, "x": -1},
        {"time": slice(None, None, -2), "x": slice(3, 1)},
        {"time": [5, 0, 0], "x": [4, 1]},
        {"time": points, "x": points},
        {"y": points, "x": points, "time": slice(1, 4)},
    ]:
        xr.testing.assert_equal(dataset.isel(key).load(), sample().isel(key))


def test_values_are_read_only_when_wanted(path):
    sample().to_zarr(path, encoding={"heat": {"chunks": (1, 4, 5)}})
    (path / "heat/c/5/0/0").write_bytes(b"damaged")
    heat = xr.open_dataset(path, engine="zshard").heat
    xr.testing.assert_identical(heat[:5].load(), sample().heat[:5])
    with pytest.raises(zshard.CorruptError, match="c/5/0/0"):
        heat.load()


def test_preferred_chunks_follow_the_files(stored):
    dataset = pickle.loads(pickle.dumps(xr.open_dataset(stored, engine="zshard", chunks={})))
    is_sharded = (stored / "zarr.json").exists()
    assert dataset.heat.chunks == ((4, 2) if is_sharded else (1,) * 6, (2, 2), (5,))
    xr.testing.assert_equal(dataset.compute(), sample())


def test_what_was_opened_can_be_stored_again(stored, tmp_path):
    zarr_format = zshard.open(stored).zarr_format
    xr.open_dataset(stored, engine="zshard").to_zarr(tmp_path / "copy", zarr_format=zarr_format)
    xr.testing.assert_equal(assert_as_zarr(tmp_path / "copy"), sample())
    assert zshard.open(tmp_path / "copy/heat").shards == zshard.open(stored / "heat").shards


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("group", [None, "a", "/a/b"])
def test_trees(path, zarr_format, group):
    tree = {"/": xr.Dataset(attrs={"top": 1}), "/a": sample()[["heat"]], "/a/b": sample()[["wet"]]}
    xr.DataTree.from_dict(tree).to_zarr(path, zarr_format=zarr_format)
    found, expected = (xr.open_datatree(path, engine=name, group=group) for name in ("zshard", "zarr"))
    xr.testing.assert_identical(found, expected)
    groups = [xr.open_groups(path, engine=name, group=group).keys() for name in ("zshard", "zarr")]
    assert groups[0] == groups[1]
    assert_as_zarr(path, group=group)


def test_a_zip_file_or_an_open_group(stored, tmp_path):
    for source in (shutil.make_archive(tmp_path / "a", "zip", stored), zshard.open_group(stored)):
        xr.testing.assert_equal(xr.open_dataset(source, engine="zshard"), sample())


def test_dropping_a_variable_does_not_join_the_characters_of_another(path):
    group = zshard.create_group(path, zarr_format=2)
    group.create_array("flag", data=np.array([b"a", b"b"]), dimension_names=["x"], fill_value=None)
    group.create_array("v", data=[1, 2], dimension_names=["x"])
    assert assert_as_zarr(path, drop_variables="v", consolidated=False)["flag"].shape == (2,)


def test_mistakes_are_named(path):
    zshard.create_group(path).create_array("bare", (2,), "int8")
    with pytest.raises(KeyError, match="bare has no dimension_names"):
        xr.open_dataset(path, engine="zshard")
    assert not xr.open_dataset(path, engine="zshard", drop_variables=["bare"]).variables
    with pytest.raises(FileNotFoundError, match="no group 'nowhere'"):
        xr.open_dataset(path, engine="zshard", group="nowhere")


def test_the_engine_does_not_need_zarr(stored):
    source = """
        sys.modules["zarr"] = None
        import xarray
        print(xarray.open_dataset(sys.argv[1], engine="zshard").crs.item())
    """
    assert run_python(source, stored) == "4326"


def test_to_zarr_goes_through_the_pipeline(path):
    before = call_counts()
    with zarr.config.set({"codec_pipeline.path": "zshard.pipeline.Pipeline"}):
        sample().isel(time=slice(4)).chunk(time=2).to_zarr(path)
        sample().isel(time=slice(4, 6)).to_zarr(path, append_dim="time")
    assert list(call_counts() - before) == ["zshard"]
    xr.testing.assert_equal(assert_as_zarr(path), sample())


@pytest.mark.skipif(not CORPUS, reason="ZSHARD_CORPUS is not set")
@pytest.mark.parametrize(
    "name",
    [
        "written/zarr-python/xarray_v2.zarr",
        "written/zarr-python/xarray_v3.zarr",
        "public/netcdf-c/ref_oldformat",
        "public/netcdf-c/ref_byte_fill_value_null.zarr",
        "public/netcdf-c/ref_oldkeys.file",
    ],
)
@pytest.mark.filterwarnings("ignore:Failed to open Zarr store with consolidated metadata")
def test_the_corpus(name):
    if "ref_byte" in name and zarr.__version__.startswith("3.1."):
        pytest.skip("zarr 3.1 does not know the type <u1")
    assert assert_as_zarr(Path(CORPUS, name)).variables


@pytest.mark.parametrize(
    ("dtype", "stored", "masked"),
    [
        ("f4", "NaN", np.nan),
        ("f4", "-Infinity", -np.inf),
        ("f4", "0xc1100000", -9),
        ("i2", "-9", -9),
        ("f8", -9, -9),
    ],
)
def test_a_mask_value_that_xarray_did_not_write(path, dtype, stored, masked):
    values = np.array([1, masked], dtype)
    zshard.create_group(path).create_array(
        "a", data=values, dimension_names=["x"], attributes={"_FillValue": stored}
    )
    np.testing.assert_array_equal(xr.open_dataset(path, engine="zshard").a, [1, np.nan])
