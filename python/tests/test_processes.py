"""Threads, `fork` and signals."""

import contextlib
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import TIMEOUT, assert_same, child, files, locked, numbered, run_python

import zshard


def test_threads_share_an_array(path, write_mode):
    values = numbered((64, 8))
    array = zshard.create(path, (64, 8), "int32", chunks=(16, 8), write_mode=write_mode, sync=False)

    def write_and_read(row):
        array[row] = values[row]
        return array[row]

    with ThreadPoolExecutor(8) as pool:
        assert_same(np.array(list(pool.map(write_and_read, range(64)))), values)
    assert_same(array[...], values)


def fork_while_busy(path, write_mode):
    """Forks again and again while another thread reads and writes the same shard through the same handle."""
    array = zshard.create(
        path, (32, 1 << 14), "int32", chunks=(1, 1 << 14), write_mode=write_mode, sync=False
    )
    done = threading.Event()

    def work():
        while not done.is_set():
            array[:16] = array[:16] + 1
            array.attrs["parent"] = 1

    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(work)
        try:
            statuses = [in_fork(use_in_child, array, number) for number in range(1, 13)]
        finally:
            done.set()
    busy.result()
    assert statuses == [0] * 12, statuses
    assert (array[16:] == 12).all()


def use_in_child(array, number):
    handle = array if number % 2 else zshard.open(array.location, "r+", sync=False)
    handle[16:] = number
    handle.attrs["child"] = number
    assert (handle[16:] == number).all()


def in_fork(function, *arguments):
    if (pid := os.fork()) == 0:
        status = 1
        try:
            signal.alarm(TIMEOUT // 4)
            function(*arguments)
            status = 0
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def test_a_child_works_though_another_thread_was_in_a_call(path, write_mode):
    with child(fork_while_busy, path, write_mode) as process:
        process.join(TIMEOUT)
        assert process.exitcode == 0


def test_the_methods_of_a_handle_import_nothing(path):
    """A child that is forked during another thread's import waits for ever when it needs that module."""
    source = """
        before = set(sys.modules)
        group = zshard.create_group(sys.argv[1])
        array = group.create_array("a", data=np.ones((4, 4)))
        array.attrs["k"] = group.attrs["k"] = array.metadata["shape"]
        array.submit_write(0, 2).result()
        array.append(array.read_many([0, 1]))
        with array.batch():
            array.vindex[[0], [1]] = array.oindex[[0], [1]].sum()
        with array.appender() as appender:
            appender.append(np.ones(4))
        list(array), array.stats(), array == None, array.fill_value, np.asarray(array), repr(array)
        list(zshard.Loader([array], crop=(2, 2), batch_size=1, samples=2))
        print(set(sys.modules) - before)
        """
    assert run_python(source, path) == "set()"


def interrupted(path, statement):
    """What `statement` raises when another thread, which needs the GIL for it, presses Ctrl-C."""
    source = f"""
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        array = zshard.open(sys.argv[1], "r+", sync=False)
        threading.Timer(0.2, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
        try:
            {statement}
        except KeyboardInterrupt:
            print("interrupted, then read", array[-1])
        """
    return run_python(source, path)


def test_ctrl_c_stops_a_write_that_would_take_days(path):
    zshard.create(path, 1 << 50, "uint8", chunks=1 << 20, shards=1 << 30)
    assert interrupted(path, "array[:-1] = 1") == "interrupted, then read 0"
    assert not any("lock" in name for name in files(path))


def test_ctrl_c_stops_a_long_read(path):
    # One small file under many names, which decode to 160 GiB in all.
    chunk, count = 1 << 24, 10_000
    zshard.create(path, chunk * count, "uint8", chunks=chunk, shards=None, compressor="bz2")[:chunk] = 1
    for number in range(1, count):
        os.link(path / "c/0", path / f"c/{number}")
    assert interrupted(path, f"array[::{chunk}]") == "interrupted, then read 1"


@pytest.mark.parametrize(
    ("key", "statement"), [("c/0", "array[0] = 2"), ("zarr.json", "array.attrs['k'] = 1")]
)
def test_ctrl_c_stops_the_wait_for_a_lock(path, key, statement):
    zshard.create(path, data=np.ones(4, "uint8"))
    before = files(path)
    with locked(path / key):
        assert interrupted(path, statement) == "interrupted, then read 1"
    assert files(path) == before


def test_a_signal_that_raises_nothing_stops_nothing(path):
    source = """
        import signal
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        array = zshard.create(sys.argv[1], 1 << 26, "uint8", shard_bytes=1 << 22)
        array[...] = 1
        print(array[...].all())
        signal.setitimer(signal.ITIMER_REAL, 0)
        """
    assert run_python(source, path) == "True"


def test_indexing_runs_no_python_code():
    array, values, frames = zshard.create(data=numbered((4, 4))), numbered((4,)), []
    with contextlib.ExitStack() as stack:
        stack.callback(sys.setprofile, None)
        sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame.f_code.co_filename))
        array[0] = values
        found = array[0, 1], array[0, 1:2]
    assert found == (2, [2])
    assert [name for name in frames if "contextlib" not in name and "threading" not in name] == []


def test_numpy_is_the_only_import():
    packages = "{name.split('.')[0] for name in sys.modules} & {'zarr', 'xarray', 'dask', 'ml_dtypes'}"
    assert run_python(f"zshard.create(data=[1])[0]; print({packages})") == "set()"
