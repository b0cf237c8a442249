"""The command under kills, damage and a memory budget."""

import importlib
import random
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import zarr
from command import COMMAND, convert, run
from support import TIMEOUT, files, noise, run_python, wait_until

import zshard

PEERS = Path(__file__).parents[2] / "bench" / "peers"
TRIES = 20
COLUMNS = ["--chunks=64,8,8", "--memory=256KiB"]
CONVERSIONS = [
    ("target.zarr", ["--shards=2,-1,-1", "--memory=64KiB"]),
    ("target.zarr", [*COLUMNS, "--shards=64,32,32"]),
    ("target.zarr", [*COLUMNS, "--shards=64,128,64"]),
    ("target.zip", [*COLUMNS, "--zarr-format=2"]),
    ("target.npy", ["--memory=1MiB"]),
]


def count_files(folder):
    """A measure of progress that does not depend on the machine's speed."""
    try:
        return sum(1 for _ in folder.rglob("*"))
    except FileNotFoundError:
        return 0


def kill_midway(arguments, folder, most, rng):
    """Kills the command once `folder` has a random number of files. Says whether it was still running."""
    goal = rng.randint(1, most)
    with subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: process.poll() is not None or count_files(folder) >= goal)
        process.kill()
        return process.wait(TIMEOUT) < 0


def test_a_killed_conversion_is_resumed(tmp_path):
    source, rng, resumed = tmp_path / "source", random.Random(0), 0
    zshard.create(
        source, data=noise((64, 128, 128), "uint16"), chunks=(1, 128, 128), zarr_format=2, sync=False
    )
    before = files(source)
    for attempt in range(TRIES):
        name, flags = CONVERSIONS[attempt % len(CONVERSIONS)]
        whole, killed = tmp_path / f"whole-{attempt % len(CONVERSIONS)}", tmp_path / f"killed-{attempt}"
        if not whole.exists():
            convert(source, whole / name, *flags)
        # With --overwrite it resumes just the same, and may also be repeated once it has finished.
        arguments = ["convert", source, killed / name, "--overwrite", *flags]
        for _ in range(1 + attempt % 2):
            if kill_midway(arguments, killed, 10 if name.endswith("npy") else 90, rng):
                assert_whole_or_absent(source, killed / name)
        resumed += run(*arguments)["resumed"]
        assert run("diff", source, killed / name)["equal"]
        assert files(killed) == files(whole)
    assert resumed >= TRIES // 4
    assert files(source) == before


def assert_whole_or_absent(source, target):
    if target.is_file() or (target / "zarr.json").exists():
        assert run("diff", source, target)["equal"]
    else:
        run("info", target, status=2)


@pytest.mark.parametrize("zipped", [False, True])
def test_a_source_that_changed_in_place_is_not_resumed(tmp_path, path, zipped):
    folder, values = tmp_path / "source", noise((4, 4))
    source = tmp_path / "source.zip" if zipped else folder

    def store(values):
        zshard.create(folder, data=values, chunks=(1, 4), compressor=None, zarr_format=2, overwrite=True)
        if zipped:
            shutil.make_archive(folder, "zip", folder)

    def start():
        run_python(
            "import time; time.sleep(0.05); zshard._native.Conversion.begin(*sys.argv[1:], {})", source, path
        )

    store(values)
    start()
    store(values[::-1].copy())
    assert "has changed" in run("convert", source, path, status=2)["error"]
    shutil.rmtree(path)
    start()
    assert run("convert", source, path)["resumed"]


def test_verify_names_the_key_of_each_damage(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(PEERS)
    faults = importlib.import_module("faults")
    sound, values, harmless = faults.create(tmp_path), faults.contents(0), 0
    for number, (key, content) in enumerate(faults.damages(sound)):
        damaged = shutil.copytree(sound, tmp_path / str(number))
        (damaged / key).write_bytes(content)
        if np.array_equal(faults.attempt(lambda: zshard.open(damaged)[...]), values):  # noqa: B023
            harmless += 1
            continue
        keys = [damage["key"] for damage in run("verify", damaged, status=1)["damage"]]
        # A wrong type shows only in the chunks, so both are named.
        assert keys == ([faults.SHARD, key] if b"uint64" in content else [key]), number
    assert harmless == 0
    assert run("verify", sound)["without_checksum"] == []


PEAK = """
    def peak():
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))
    before = peak()
    assert zshard._native.run_command(["zshard", "convert", "--no-sync", *sys.argv[1:]]) == 0
    print(peak() - before)
"""


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads the peak from /proc")
@pytest.mark.parametrize("flags", [[], ["--chunks=128,32,32"]], ids=["packed", "rechunked"])
def test_a_shard_larger_than_the_memory_is_streamed(tmp_path, path, flags):
    values, memory = noise((128, 1024, 1024)), 32 << 20
    zshard.create(
        tmp_path / "source", data=values, chunks=(1, 1024, 1024), compressor=None, zarr_format=2, sync=False
    )
    output = run_python(PEAK, tmp_path / "source", path, "--shards=-1,-1,-1", f"--memory={memory}", *flags)
    assert int(output.split()[-1]) < 1.5 * memory
    assert np.array_equal(zarr.open_array(path)[...], values)
