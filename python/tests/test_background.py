"""Reads and writes that run in the background."""

import asyncio
import concurrent.futures
import contextlib
import fcntl
import os
import signal
import struct
import subprocess
import sys
import textwrap
import threading

import numpy as np
import pytest
import xarray as xr

import zshard

DATA = np.arange(6 * 8, dtype="i4").reshape(6, 8)
KEYS = [..., 2, (1, 3), (slice(None, None, -2), [7, 0, 0]), (None, slice(0, 0)), DATA % 5 == 0]


@pytest.fixture
def a(tmp_path):
    return zshard.create(tmp_path / "a", data=DATA, chunks=(1, 4), shards=(2, 8), sync=False)


@contextlib.contextmanager
def locked(key):
    with open(f"{key}.__lock", "w") as file:
        fcntl.fcntl(file, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0))
        yield


def run(code, folder):
    command = [sys.executable, "-c", "import numpy as np, zshard\n" + textwrap.dedent(code)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("key", KEYS)
def test_a_read_gives_what_indexing_gives(a, key):
    future = a.submit_read(key)
    assert isinstance(future, concurrent.futures.Future)
    for result in (future.result(), asyncio.run(a.read_async(key))):
        assert type(result) is type(DATA[key])
        assert np.array_equal(result, DATA[key])


@pytest.mark.parametrize("key", KEYS)
def test_a_write_does_what_assignment_does(a, key):
    expected = DATA.copy()
    expected[key] = -1
    assert asyncio.run(a.write_async(key, -1)) is None
    assert np.array_equal(a[...], expected)


@pytest.mark.parametrize("out", [np.empty((6, 8), "i4"), np.empty((8, 6), "i4").T, np.empty((6, 8), ">f8")])
def test_out_is_filled_and_returned(a, out):
    assert a.submit_read(..., out=out).result() is out
    assert np.array_equal(out, DATA)


@pytest.mark.parametrize("dtype", ["i4", "f8"])
def test_read_many_fills_one_stacked_array(a, dtype):
    keys, out = [np.s_[0:2, 1], np.s_[3, [7, 0]], np.s_[0:2, 1]], np.empty((3, 2), dtype)
    assert a.read_many(keys, out=out) is out
    assert np.array_equal(out, [DATA[key] for key in keys])
    assert a.read_many([(0, 1), (2, 3)], out=np.empty(2, dtype)).tolist() == [1, 19]


def test_read_many_refuses_an_out_that_does_not_fit(a):
    overlapping = np.lib.stride_tricks.as_strided(np.empty(8, "i4"), (2, 8), (0, 4))
    for out, cause in [
        (np.empty((3, 8)), "2 selections"),
        (np.empty((2, 7)), "shape"),
        (overlapping, "overlap"),
    ]:
        with pytest.raises(ValueError, match=cause):
            a.read_many([0, 1], out=out)


def test_strings(tmp_path):
    a = zshard.create(tmp_path, shape=4, dtype=str, chunks=2)
    a.submit_write(np.s_[1:3], ["é", "b"])
    assert a.submit_read().result().tolist() == ["", "é", "b", ""]


def test_writes_take_effect_in_order_with_the_values_that_they_were_given(a):
    buffer, reads = np.empty(8, "i4"), []
    for number in range(100):
        buffer[:] = number
        a.submit_write(np.s_[1:3], buffer)
        reads.append(a.submit_read((2, 0)))
    assert (a[1:3] == 99).all()
    assert [read.result() for read in reads] == list(range(100))


def test_wrong_calls_raise_at_once_and_damage_in_the_future(a, tmp_path):
    with pytest.raises(IndexError):
        a.submit_read(6)
    with pytest.raises(ValueError, match="broadcast"):
        a.submit_write(0, [1, 2])
    with pytest.raises(PermissionError):
        a.with_options(mode="r").submit_write(0, 1)
    (tmp_path / "a/c/1/0").write_bytes(b"short")
    bad, good = a.submit_read(2), a.submit_read(0)
    assert isinstance(bad.exception(), zshard.CorruptError)
    assert np.array_equal(good.result(), DATA[0])


def test_only_a_write_that_has_not_begun_can_be_cancelled(a, tmp_path):
    with locked(tmp_path / "a/c/0/0"):
        first, second = a.submit_write(0, -1), a.submit_write(5, -2)
        while not first.running():
            os.sched_yield()
        assert (first.cancel(), second.cancel()) == (False, True)
        with pytest.raises(TimeoutError):
            first.result(0.01)
    assert not concurrent.futures.wait([first, second]).not_done
    assert (a[0, 0], a[5, 0]) == (-1, 40)


def test_a_callback_may_use_the_array_and_wait_for_another_future(a, tmp_path):
    seen, done = [], threading.Event()
    with locked(tmp_path / "a/c/0/0"):
        future = a.submit_write(0, -1)
        future.add_done_callback(
            lambda _: (seen.extend([a[0, 0], a.submit_read((1, 0)).result()]), done.set())
        )
    assert done.wait(30)
    assert seen == [-1, 8]


def test_writes_that_are_still_queued_at_exit_are_stored(a, tmp_path):
    done = run(
        "a = zshard.open('a', 'r+')\nfor n in range(200): a.submit_write(0, n); a.submit_read()", tmp_path
    )
    assert (done.returncode, done.stderr, a[0, 0]) == (0, "", 199)


@pytest.mark.parametrize("first", ["pass", "zshard.open('a').submit_read().result()"])
def test_writes_to_a_store_object_that_are_still_queued_at_exit_are_stored(a, tmp_path, first):
    code = f"""
        {first}
        import asyncio, threading, zarr
        class Late(zarr.storage.LocalStore):
            async def set(self, key, value):
                while not threading._SHUTTING_DOWN:
                    await asyncio.sleep(0.01)
                await super().set(key, value)
        a = zshard.open(Late("a"), "r+")
        for row in range(6): a.submit_write(row, -1)
    """
    done = run(code, tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert (a[...] == -1).all()


def test_a_write_that_fails_at_exit_is_reported(a, tmp_path):
    code = """
        import asyncio, zarr
        class Full(zarr.storage.LocalStore):
            async def set(self, key, value):
                while not zshard._futures._settler._last_writes:
                    await asyncio.sleep(0.01)
                raise OSError("no room")
        zshard.open(Full("a"), "r+").submit_write(0, -1)
    """
    stderr = run(code, tmp_path).stderr
    assert "not all was stored at exit" in stderr
    assert "no room" in stderr


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_submits_its_own_and_does_not_wait_for_the_parents(a, tmp_path):
    with locked(tmp_path / "a/c/0/0"):
        parents = a.submit_write(0, -1)
        if (child := os.fork()) == 0:
            try:
                signal.alarm(30)
                with pytest.raises(RuntimeError, match="fork"):
                    parents.result()
                os._exit(int(a.submit_read((5, 0)).result()))
            finally:
                os._exit(1)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 40
    parents.result()


def test_threads_do_not_grow_with_the_reads(a, tmp_path):
    code = """
        import asyncio, os
        a = zshard.open("a")
        async def read(n):
            await a.read_async(n % 6)
            return len(os.listdir("/proc/self/task"))
        async def main():
            return max(await asyncio.gather(*map(read, range(2000))))
        before = len(os.listdir("/proc/self/task"))
        print(asyncio.run(main()) - before)
    """
    assert int(run(code, tmp_path).stdout) <= 2 * os.cpu_count() + 1


def test_xarray_loads_asynchronously(tmp_path):
    zshard.create_group(tmp_path).create_array("v", data=DATA, dimension_names=["y", "x"])
    v, points = xr.open_dataset(tmp_path, engine="zshard").v, xr.Variable("p", [1, 4])
    for key, expected in [
        ({}, DATA),
        ({"x": [5, 1]}, DATA[:, [5, 1]]),
        ({"x": points, "y": points}, [9, 36]),
    ]:
        assert np.array_equal(asyncio.run(v.isel(key).load_async()), expected)
