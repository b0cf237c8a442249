"""Icechunk repositories and kerchunk references, with the real libraries."""

import json
import pickle

import fsspec
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from kerchunk.hdf import SingleHdf5ToZarr
from remote_servers import LAYOUT, VOLUME
from support import noise

import zshard
from zshard.xarray import to_zarr


@pytest.fixture
def repository(path):
    icechunk = pytest.importorskip("icechunk", reason="it needs Python 3.12")
    return icechunk.Repository.create(icechunk.local_filesystem_storage(str(path)))


def keys(store):
    return sorted(zarr.core.sync.sync(zarr.core.sync._collect_aiterator(store.list())))


@pytest.mark.parametrize("shards", [LAYOUT["shards"], None])
def test_a_repository_is_written_committed_and_read_at_an_older_snapshot(repository, shards):
    session = repository.writable_session("main")
    root = zshard.create_group(session.store)
    root.create_array("g/a", data=VOLUME[:40], chunks=(16, 16, 16), shards=shards)
    first = session.commit("first")

    session = repository.writable_session("main")
    a = zshard.open(session.store, "r+")["g/a"]
    a.append(VOLUME[40:])
    a[0, 0] = 9
    a.attrs["units"] = "K"
    session.commit("second")
    expected = VOLUME.copy()
    expected[0, 0] = 9

    old, new = repository.readonly_session(snapshot_id=first), repository.readonly_session("main")
    assert np.array_equal(zshard.open(old.store)["g/a"][...], VOLUME[:40])
    assert np.array_equal(zshard.open(new.store)["g/a"][:50, 0, 3:9], expected[:50, 0, 3:9])
    assert np.array_equal(zarr.open_array(new.store, path="g/a", mode="r")[...], expected)
    assert pickle.loads(pickle.dumps(zshard.open(new.store)["g/a"])).attrs["units"] == "K"
    with pytest.raises(PermissionError):
        zshard.open(old.store, "r+")


def test_arrays_are_replaced_shrunk_and_deleted(repository):
    session = repository.writable_session("main")
    root = zshard.create_group(session.store)
    root.create_array("a", data=np.arange(1, 9), chunks=2, shards=None)
    root.create_array("gone/b", data=1)
    session.commit("first")

    session = repository.writable_session("main")
    root = zshard.open(session.store, "r+")
    a = root.create_array("a", data=np.arange(10, 16), chunks=2, shards=None, overwrite=True)
    a.resize(3)
    a.resize(6)
    del root["gone"]
    session.commit("second")
    store = repository.readonly_session("main").store
    assert zarr.open_array(store, path="a", mode="r")[...].tolist() == [10, 11, 12, 0, 0, 0]
    assert keys(store) == ["a/c/0", "a/c/1", "a/zarr.json", "zarr.json"]


def test_a_dataset_is_written_appended_to_and_replaced(repository):
    dataset = xr.Dataset({"v": (("time", "y", "x"), VOLUME)}, {"time": pd.date_range("2001", periods=64)})
    session = repository.writable_session("main")
    to_zarr(dataset.isel(time=slice(20)).chunk(time=7), session.store, chunks={"time": 4}, shards={"time": 8})
    to_zarr(dataset.isel(time=slice(20, None)), session.store, append_dim="time")
    first = session.commit("first")
    session = repository.writable_session("main")
    to_zarr(xr.open_dataset(session.store, engine="zshard", chunks={}) + 1, session.store, "w")
    second = session.commit("second")
    for snapshot, expected in (first, dataset), (second, dataset + 1):
        store = repository.readonly_session(snapshot_id=snapshot).store
        xr.testing.assert_identical(xr.load_dataset(store, engine="zarr", consolidated=False), expected)
        assert not zshard.open(store)._group.is_consolidated()


def test_a_conversion_goes_in_and_out(repository, tmp_path):
    zarr.create_array(tmp_path / "source", name="g/a", data=VOLUME, chunks=(16, 16, 16), zarr_format=2)
    session = repository.writable_session("main")
    zshard.convert(tmp_path / "source", session.store)
    session.commit("converted")
    store = repository.readonly_session("main").store
    assert np.array_equal(zarr.open_array(store, path="g/a", mode="r")[...], VOLUME)
    zshard.convert(store, tmp_path / "back")
    assert np.array_equal(zarr.open_array(tmp_path / "back/g/a")[...], VOLUME)


def test_what_icechunk_cannot_keep_is_an_error(repository):
    session = repository.writable_session("main")
    with pytest.raises(Exception, match="invalid zarr key"):
        zshard.create(session.store, data=[1], zarr_format=2)
    with pytest.raises(TypeError, match="pass its `store`"):
        zshard.open(session)
    with pytest.raises(TypeError, match="would be lost"):
        pickle.dumps(zshard.create(session.store, data=[1]))


@pytest.fixture
def references(tmp_path):
    """A NetCDF file's dataset, and the file of references to it."""
    values = (noise((30, 20, 25), "uint8") / 8).astype("float32")
    values[3, 4] = np.nan
    times = pd.date_range("2001", periods=30)
    dataset = xr.Dataset({"t": (("time", "y", "x"), values)}, {"time": times}, {"title": "a test"})
    packing = {"dtype": "int16", "scale_factor": 0.125, "_FillValue": -1}
    encoding = {"t": {"zlib": True, "shuffle": True, "chunksizes": (7, 10, 25), **packing}}
    dataset.to_netcdf(tmp_path / "a.nc", engine="netcdf4", encoding=encoding)
    (tmp_path / "a.json").write_text(json.dumps(SingleHdf5ToZarr(str(tmp_path / "a.nc")).translate()))
    return xr.load_dataset(tmp_path / "a.nc", engine="netcdf4"), str(tmp_path / "a.json")


def test_a_netcdf_file_is_read_through_references(references):
    expected, file = references
    by_url = xr.open_dataset("reference://", engine="zshard", storage_options={"fo": file})
    xr.testing.assert_identical(by_url, expected)
    mapper = fsspec.get_mapper("reference://", fo=file)
    xr.testing.assert_identical(xr.open_dataset(mapper, engine="zshard", chunks={}), expected)
    packed = zshard.open(f"reference::{file}")["t"]
    assert np.array_equal(packed[5:20, 9] / 8, expected.t[5:20, 9])
