"""Running out of memory raises, wherever it happens, and work on strings holds only what it must."""

import sys

import pytest
from support import run_python

import zshard

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")

CREATE = "a = zshard.create(threads=1, "
STRINGS = CREATE + "shape=64, dtype={}, chunks=1, shards=None); a[...] = v = [{} * 2**18] * 64"
SMALL = CREATE + "shape=1 << 18, dtype=str, chunks=1 << 12); a[...] = 'x' * 40"
NUMBERS = CREATE + "shape=1 << 20, dtype='u1', chunks=1 << 16); i = np.arange(1 << 19)[::-1] * 2"
TINY = CREATE + "shape=1 << 18, dtype='u1', chunks=1, shards=1 << 18, compressor=None); a[9] = 1"
LARGE = CREATE + "shape=1 << 23, dtype='u1', chunks=1 << 23, compressor=None); a[...] = 1"


@pytest.mark.parametrize(
    ("setup", "work"),
    [
        (STRINGS.format("bytes", "b'x'"), "a[...]"),
        (STRINGS.format("bytes", "b'x'"), "a[...] = np.fromiter(map(bytearray, v), object)"),
        (STRINGS.format("str", "'é'"), "a[...]"),
        (STRINGS.format("str", "'é'"), "a.append(v)"),
        (SMALL, "a[...]"),
        (SMALL, "a[::2] = a[1::2]"),
        (NUMBERS, "a[i]"),
        (NUMBERS, "a[i] = 1"),
        (TINY, "a[::2] = 1"),
        (TINY, "a[np.arange(1 << 18)[::-1]]"),
        (TINY, "with a.batch(): a[: 1 << 16] = 1"),
        (TINY + "; a[...] = 1", "a.stored_chunks()"),
        (LARGE, "with a.batch(): a[...] = 2; a[0] = 3"),
        ("", "zshard.Slice.from_list(range(0, 1 << 20))"),
        ("s = zshard.Slice.new_row_major([1 << 18])", "s[:]"),
        ("b = bytes(1 << 23)", "zshard.ShardIndex.from_bytes(b, [1 << 19], checksum=False)"),
    ],
)
def test_work_raises_memory_error_until_there_is_enough(setup, work):
    """The limit rises in steps, so that each large allocation has its turn to fail."""
    source = f"""
        import resource
        {setup}
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        used, spare = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize(), 1 << 20
        while True:
            resource.setrlimit(resource.RLIMIT_AS, (used + spare, resource.getrlimit(resource.RLIMIT_AS)[1]))
            try:
                {work}
                break
            except MemoryError:
                spare += spare // 4
        print("done")
        """
    assert run_python(source) == "done"


@pytest.mark.parametrize(
    "work",
    [
        "assert set(a[0, ::100]) == {'x' * 5000}",
        "assert set(a[0, np.arange(0, 30_000, 100)]) == {'x' * 5000}",
        "a[0, ::100] = 'y'; assert a[0, 99:101].tolist() == ['x' * 5000, 'y']",
        "a[...] = np.broadcast_to(np.array('y' * 5000, 'T'), a.shape); assert a[1, -1] == 'y' * 5000",
        "a.resize((1, 30_000)); a.resize((2, 30_000)); assert a[:, 7].tolist() == ['x' * 5000, '']",
    ],
)
def test_work_on_some_strings_does_not_hold_the_others(path, work):
    zshard.create(path, (2, 30_000), str, chunks=(2, 50), shards=(2, 1000), sync=False)[...] = "x" * 5000
    assert peak_mib("a = zshard.open(sys.argv[1], 'r+', threads=2, sync=False)", work, path) < 40


def test_bytes_are_written_from_where_they_are():
    setup = (
        "a = zshard.create(shape=200, dtype=bytes, chunks=1); v = [bytes([n]) * 2**20 for n in range(200)]"
    )
    assert peak_mib(setup, "a[...] = v; assert a[199] == v[199]") < 40


def peak_mib(setup, work, *arguments):
    source = f"""
        peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) >> 10
        {setup}
        before = peak()
        {work}
        print(peak() - before)
        """
    return int(run_python(source, *arguments))


def test_a_key_of_any_length_is_refused_quickly():
    with pytest.raises(IndexError, match="too many indices"):
        zshard.create(shape=1)[(None,) * 1000]
