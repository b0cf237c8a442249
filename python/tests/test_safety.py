"""No write is lost to a race, a kill or a full disk. The processes and the kills are real."""

import errno
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
import zarr
from support import (
    PROCESSES,
    TIMEOUT,
    assert_same,
    child,
    files,
    locked,
    noise,
    open_tensorstore,
    race,
    run_python,
    wait_until,
)

import zshard

ROWS, COLUMNS, WRITERS = 32, 4096, 4
OLD, NEW = noise((ROWS, COLUMNS), seed=1), noise((ROWS, COLUMNS), seed=2)


@pytest.fixture
def array(path, write_mode):
    """One shard, with a chunk for each row."""
    layout = {"chunks": (1, COLUMNS), "shards": (ROWS, COLUMNS)}
    return zshard.create(path, data=OLD, write_mode=write_mode, sync=False, **layout)


def assert_stored(path, expected):
    """Every reader finds `expected`, and no lock file is left."""
    assert_same(zshard.open(path)[...], expected)
    assert_same(zarr.open_array(path)[...], expected)
    assert not [name for name in files(path) if "lock" in name]


def write(start, array, keys):
    start.wait(TIMEOUT)
    for key in keys:
        array[key] = NEW[key]


def write_in_batches(start, array, keys):
    start.wait(TIMEOUT)
    for pair in zip(keys[::2], keys[1::2], strict=True):
        with array.batch():
            for key in pair:
                array[key] = NEW[key]


def write_with_tensorstore(start, path, keys):
    write(start, open_tensorstore(path), keys)


@pytest.mark.parametrize("writer", [write, write_in_batches])
@pytest.mark.parametrize("keys", [range(ROWS), [(0, i) for i in range(64)]], ids=["chunks", "one chunk"])
def test_racing_writers_lose_nothing(array, path, writer, keys):
    race(*[(writer, array, keys[i::WRITERS]) for i in range(WRITERS)])
    expected = OLD.copy()
    for key in keys:
        expected[key] = NEW[key]
    assert_stored(path, expected)


def test_racing_with_tensorstore_loses_nothing(array, path):
    keys = [np.s_[row, start : start + 1024] for row in range(ROWS) for start in range(0, COLUMNS, 1024)]
    writers = [(write, array), (write_with_tensorstore, path)] * 2
    race(*[(*writer, keys[i::WRITERS]) for i, writer in enumerate(writers)])
    assert_stored(path, NEW)


def append_and_annotate(start, array, writer):
    start.wait(TIMEOUT)
    for step in range(8):
        value = 1 + writer * 8 + step
        array.attrs[str(value)] = array.append(np.full((3, 5), value)).start


@pytest.mark.parametrize("layout", [{"shards": (8, 5)}, {"zarr_format": 2}], ids=["v3", "v2"])
def test_racing_appends_and_attributes_lose_nothing(path, write_mode, layout):
    array = zshard.create(path, (0, 5), "int16", chunks=(2, 5), write_mode=write_mode, sync=False, **layout)
    race(*[(append_and_annotate, array, writer) for writer in range(WRITERS)])
    array.refresh()
    assert len(array.attrs) == WRITERS * 8
    expected = np.zeros((WRITERS * 8 * 3, 5), "int16")
    for value, row in array.attrs.items():
        expected[row : row + 3] = int(value)
    assert_stored(path, expected)


def after(steps):
    """The values once `rewrite_forever` has taken that many steps."""
    return OLD + ((steps + ROWS - 1 - np.arange(ROWS)) // ROWS).astype("uint8")[:, None]


def rewrite_forever(array, steps):
    while True:
        array[steps.value % ROWS] = after(steps.value + 1)[steps.value % ROWS]
        steps.value += 1


def test_a_killed_writer_leaves_the_old_or_the_new_values(array, path):
    steps, delays = PROCESSES.RawValue("q", 0), random.Random(0)
    for _ in range(12):
        first = steps.value
        with child(rewrite_forever, array, steps):
            wait_until(lambda first=first: steps.value > first)
            time.sleep(delays.uniform(0, 0.01))
        found = zarr.open_array(path)[...]
        assert any(np.array_equal(found, after(steps.value + done)) for done in (0, 1))
        assert_same(array[...], found)
    array[...] = NEW
    assert_stored(path, NEW)


def read_while_written(start, array, steps):
    start.wait(TIMEOUT)
    while (first := steps.value) < 4 * ROWS:
        found = array[...]
        assert any(np.array_equal(found, after(n)) for n in range(first, steps.value + 2))


def rewrite(start, array, steps):
    start.wait(TIMEOUT)
    for step in range(4 * ROWS):
        array[step % ROWS] = after(step + 1)[step % ROWS]
        steps.value += 1


@pytest.mark.parametrize("cache_bytes", [0, 1 << 20])
def test_a_reader_sees_whole_and_current_shards(array, cache_bytes):
    steps = PROCESSES.RawValue("q", 0)
    race((rewrite, array, steps), (read_while_written, array.with_options(cache_bytes=cache_bytes), steps))


def append_ones(array):
    array.append(np.ones(13, "uint8"))


def test_growing_after_a_killed_append_gives_the_fill_value(path, write_mode):
    options = {"write_mode": write_mode, "threads": 1, "sync": False}
    array = zshard.create(path, data=np.uint8([7, 7, 7]), chunks=2, shards=4, **options)
    # The append stalls at its last shard, with the earlier ones written.
    with locked(path / "c/3"), child(append_ones, array):
        wait_until((path / "c/2").exists)
    assert_same(zshard.open(path)[...], np.uint8([7, 7, 7]))
    array.resize(16)
    assert_stored(path, np.uint8([7, 7, 7] + [0] * 13))


def overflow(start, array, change, limit):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    with pytest.raises(OSError, match=r"c/\d/0|zarr\.json") as raised:
        change(array)
    assert raised.value.errno == errno.EFBIG


def patch(array):
    array[0] = NEW[0]


def patch_in_a_batch(array):
    with array.batch():
        array[0, :9] = 0


def replace(array):
    array[...] = NEW


def extend(array):
    array.append(NEW)


def annotate(array):
    array.attrs["long"] = "x" * (ROWS * COLUMNS)


@pytest.mark.parametrize("change", [patch, patch_in_a_batch, replace, extend, annotate])
def test_a_file_size_limit_raises_and_keeps_the_old_data(array, path, change):
    before = files(path)
    race((overflow, array, change, ROWS * COLUMNS // 2))
    assert files(path) == before


def patch_without_permission(start, array):
    if os.getuid() == 0:
        os.setuid(65534)  # permissions do not bind root
    assert (array[0] == OLD[0]).all()
    with pytest.raises(PermissionError, match="c/0/0"):
        patch(array)


def test_a_permission_error_raises_and_keeps_the_old_data(array, path, write_mode):
    # pytest's own folders are closed to other users.
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(path, Path(folder), dirs_exist_ok=True)
        for item in [copy, *copy.rglob("*")]:
            item.chmod(0o555)
        race((patch_without_permission, zshard.open(copy, "r+", write_mode=write_mode)))
        assert files(copy) == files(path)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_patch_does_not_hold_its_shard_in_memory(path, write_mode):
    size = 128 << 20
    array = zshard.create(path, size, "uint8", chunks=1 << 16, shards=size, compressor=None, sync=False)
    array[...] = 1
    source = """
        import re
        peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
        before = peak()
        zshard.open(sys.argv[1], "r+", write_mode=sys.argv[2], sync=False)[12345] = 2
        print(peak() - before)
        """
    assert int(run_python(source, path, write_mode)) < 32 << 20
    assert array[12344:12347].tolist() == [1, 2, 1]
    (path / "c/0").unlink()
