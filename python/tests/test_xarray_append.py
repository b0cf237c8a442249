"""Appends to a dataset that race, are killed or are overtaken, and what they cost."""

import collections
import contextlib
import itertools
import os
import shutil
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from quick_s3 import QuickS3
from remote_servers import BUCKET, KEY, SECRET, Proxy, Remote
from support import TIMEOUT, files, race
from zarr.storage import LocalStore, MemoryStore, WrapperStore

import zshard
from zshard.xarray import to_zarr

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")

EPOCH = pd.Timestamp("2000-01-01")
LAYOUT = {"chunks": {"time": 3}, "shards": {"time": 12}}


def days(*numbers):
    """Each value tells which day it belongs to."""
    day = np.array(numbers)
    variables = {"a": (("time", "x"), day[:, None] * 10.0 + [1, 2]), "b": (("x", "time"), [day + 1, -day])}
    return xr.Dataset(variables, {"time": EPOCH + pd.to_timedelta(day, "D"), "x": [5, 6]})


def numbers_in(dataset):
    """The days that `dataset` has, each of which must have its own values."""
    numbers = (dataset.indexes["time"] - EPOCH).days.tolist()
    xr.testing.assert_equal(dataset, days(*numbers))
    return numbers


def read(store, engine="zshard", **keywords):
    return numbers_in(xr.load_dataset(store, engine=engine, **keywords))


def append_days(start, location, options, first):
    start.wait()
    for number in range(first, first + 25):
        to_zarr(days(number), location, append_dim="time", **options)


@pytest.fixture
def endpoint():
    """The server that `ZSHARD_TEST_S3` names, or else one that is quicker than moto."""
    with QuickS3() as server:
        yield os.environ.get("ZSHARD_TEST_S3", server.url)


@pytest.mark.parametrize("place", ["disk", "s3"])
def test_eight_processes_append_25_days_each(endpoint, path, place):
    location, options = path, {"sync": False}
    if place == "s3":
        location = f"s3://{BUCKET}/{uuid.uuid4().hex}"
        options = {"storage_options": {"endpoint_url": endpoint, "key": KEY, "secret": SECRET}}
    to_zarr(days(0), location, **LAYOUT, **options)
    race(*((append_days, location, options, 1 + 25 * number) for number in range(8)))
    options.pop("sync", None)
    found = read(location, "zarr", consolidated=True, **options)
    assert sorted(found) == list(range(201))
    assert read(location, consolidated=False, **options) == found


@pytest.mark.parametrize("keywords", [{}, {"zarr_format": 2, "consolidated": False}])
def test_a_reader_beside_appending_threads_sees_whole_days(path, keywords):
    to_zarr(days(0), path, chunks={"time": 3}, **keywords)
    with ThreadPoolExecutor(4) as pool:
        appends = [pool.submit(to_zarr, days(n, -n), path, append_dim="time") for n in range(1, 25)]
        while not all(append.done() for append in appends):
            assert len(read(path)) % 2 == 1
    assert [append.result() for append in appends] == [None] * 24
    assert sorted(read(path)) == list(range(-24, 25))


def test_variables_without_a_coordinate_get_the_same_rows():
    store, labelled = MemoryStore(), ["a", "b"]
    to_zarr(days(0).drop_vars("time"), store)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: to_zarr(days(n).drop_vars("time"), store, append_dim="time"), range(1, 20)))
    found = xr.load_dataset(store, engine="zarr")
    numbers = (-found.b[1]).values.tolist()
    xr.testing.assert_equal(found[labelled], days(*numbers).drop_vars("time"))
    assert sorted(numbers) == list(range(20))


class Dying(WrapperStore):
    """Stores nothing after its first `changes`, as if its process had been killed there."""

    def __init__(self, store, changes):
        super().__init__(store)
        self.changes = changes

    async def set(self, key, value):
        self.spend()
        await self._store.set(key, value)

    async def delete(self, key):
        self.spend()
        await self._store.delete(key)

    def spend(self):
        self.changes -= 1
        if self.changes < 0:
            raise OSError("killed")


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("consolidated", [True, False])
def test_a_kill_at_any_step_leaves_whole_days(tmp_path, zarr_format, consolidated):
    to_zarr(
        days(0, 1), tmp_path / "start", chunks={"time": 3}, zarr_format=zarr_format, consolidated=consolidated
    )
    was_uneven = False
    for changes in itertools.count():
        path = shutil.copytree(tmp_path / "start", tmp_path / str(changes))
        with contextlib.suppress(OSError):
            to_zarr(days(2, 3, 4), store := Dying(LocalStore(path), changes), append_dim="time")
        was_uneven |= len(zshard.open(path / "a")) != len(zshard.open(path / "time"))
        found = read(path)
        assert found in ([0, 1], [0, 1, 2, 3, 4])
        if consolidated:
            assert read(path, "zarr") in ([0, 1], found)
        to_zarr(days(9), path, append_dim="time", sync=False)
        assert read(path, "zarr", consolidated=consolidated) == read(path) == [*found, 9]
        if store.changes >= 0:
            break
    assert was_uneven


class Stalling(Proxy):
    """Holds back the `number`th PUT of `key`, until it is released."""

    def __init__(self, upstream, key, number):
        super().__init__(upstream)
        self.key, self.left = key, number
        self.reached, self.released = threading.Event(), threading.Event()

    def admit(self, method, path):
        if method == "PUT" and path.endswith(self.key):
            self.left -= 1
            if self.left == 0:
                self.reached.set()
                self.released.wait(TIMEOUT)
        return super().admit(method, path)


STEPS = [("a/c/0/0", 1), ("b/zarr.json", 1), ("b/zarr.json", 2), ("time/zarr.json", 2)]


def test_on_s3_a_writer_that_stalls_is_overtaken_and_then_comes_after(endpoint):
    """Until it wakes it might as well have been killed. The cases wait out their terms side by side."""

    def stall(step):
        with Stalling(endpoint, *step) as proxy, ThreadPoolExecutor(1) as pool:
            slow = Remote("s3", proxy, {"key": KEY, "secret": SECRET})
            direct = {"storage_options": {**slow.options, "endpoint_url": endpoint}}
            to_zarr(days(0), slow.url, **LAYOUT, consolidated=False, **direct)
            late = pool.submit(to_zarr, days(1, 2), slow.url, append_dim="time", storage_options=slow.options)
            try:
                assert proxy.reached.wait(TIMEOUT)
                assert read(slow.url, **direct) == [0]
                to_zarr(days(7), slow.url, append_dim="time", **direct)
                assert read(slow.url, **direct) == [0, 7]
            finally:
                proxy.released.set()
            late.result(TIMEOUT)
            return read(slow.url, **direct)

    with ThreadPoolExecutor(len(STEPS)) as pool:
        assert list(pool.map(stall, STEPS)) == [[0, 7, 1, 2]] * len(STEPS)


@pytest.mark.parametrize("longer", ["a", "time"])
def test_rows_that_another_program_left_are_neither_hidden_nor_cut(path, longer):
    to_zarr(days(0), path, **LAYOUT)
    array = zshard.open(path / longer, "r+")
    array.append(array[...])
    before = files(path)
    with pytest.raises(ValueError, match=r"cannot append: .* has length"):
        to_zarr(days(1), path, append_dim="time")
    with pytest.raises(ValueError, match="conflicting sizes"):
        read(path)
    assert files(path) == before


def wide(count, day):
    return days(day).assign({f"v{n:03}": ("time", [day + n]) for n in range(count)})


def test_a_failure_among_many_variables_takes_back_those_that_have_grown():
    class Refusing(WrapperStore):
        async def set(self, key, value):
            if key.startswith("v069/c"):
                raise OSError("no room")
            await self._store.set(key, value)

    to_zarr(wide(70, 0), store := MemoryStore())
    before = {key: value.to_bytes() for key, value in store._store_dict.items()}
    with pytest.raises(OSError, match="no room"):
        to_zarr(wide(70, 1), Refusing(store), append_dim="time")
    assert {key: value.to_bytes() for key, value in store._store_dict.items()} == before
    to_zarr(wide(70, 1), store, append_dim="time")
    assert zshard.open(store)["v069"][...].tolist() == [69, 70]


class Counting(WrapperStore):
    def __init__(self, store):
        super().__init__(store)
        self.calls = collections.Counter()

    async def get(self, key, prototype, byte_range=None):
        self.calls["get", key == "zarr.json"] += 1
        return await self._store.get(key, prototype, byte_range)

    async def set(self, key, value):
        self.calls["set", key == "zarr.json"] += 1
        await self._store.set(key, value)

    def list_dir(self, prefix):
        raise AssertionError("an append lists nothing")

    list_prefix = list_dir


def cost(stored, appended):
    to_zarr(stored, store := MemoryStore(), **LAYOUT)
    to_zarr(appended, counting := Counting(store), append_dim="time")
    return counting.calls


def test_the_requests_of_an_append_do_not_grow_with_the_dataset():
    small = cost(days(*range(25)), days(-1))
    assert cost(days(*range(601)), days(-1)) == small
    assert cost(days(*range(25)).assign({f"v{n}": ("x", [n, n]) for n in range(40)}), days(-1)) == small
    # The group's own metadata, which holds that of every array, is written once however many arrays grow.
    many = cost(wide(30, 0), wide(30, 1))
    assert (many["set", True], many["get", True]) == (1, small["get", True])
