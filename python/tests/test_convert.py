"""`zshard.convert`, and the command that the package installs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import zarr
from command import run
from support import TIMEOUT, assert_same, files, numbered

import zshard
from zshard._native import Conversion

VALUES = numbered((6, 8))


@pytest.fixture
def source(tmp_path):
    group = zshard.create_group(tmp_path / "source", attributes={"k": 1}, zarr_format=2, sync=False)
    group.create_array("x", data=VALUES, chunks=(1, 8), dimension_names=["time", "place"])
    return tmp_path / "source"


@pytest.mark.parametrize(
    ("options", "method", "chunks"),
    [
        ({}, "packed", (1, 8)),
        ({"shards": (2, -1), "threads": 1, "sync": False}, "packed", (1, 8)),
        ({"compressor": None, "shards": None}, "recoded", (1, 8)),
        ({"chunks": (-1, 2), "memory": "64MiB", "zarr_format": 2}, "recoded", (6, 2)),
        ({"chunks": {"time": -1, "place": 1}, "shard_bytes": 1 << 20}, "recoded", (6, 1)),
    ],
    ids=str,
)
def test_convert(source, path, options, method, chunks):
    before = files(source)
    assert zshard.convert(source, path, **options) == {"x": method}
    result = zarr.open_group(path)
    assert (result.attrs["k"], result["x"].chunks) == (1, chunks)
    assert_same(result["x"][...], VALUES)
    assert files(source) == before


def test_convert_overwrites_only_when_told(source, tmp_path):
    np.save(target := tmp_path / "x.npy", [1])
    with pytest.raises(FileExistsError):
        zshard.convert(source / "x", target)
    zshard.convert(source / "x", target, overwrite=True)
    assert_same(np.load(target), VALUES)


@pytest.mark.parametrize(
    "options", [{"chunks": (-2, 1)}, {"memory": "much"}, {"memory": -1}, {"chunk": 1}], ids=str
)
def test_a_wrong_call_stores_nothing(source, path, options):
    with pytest.raises((ValueError, TypeError)):
        zshard.convert(source, path, **options)
    assert not path.exists()


def test_a_conversion_runs_in_parts(source, path):
    conversion = Conversion.begin(source, path, {"shards": (2, 8)})
    for stage, parts in enumerate(conversion.stages()):
        for part in range(parts):
            Conversion.open(source, path, {}).run(stage, part)
    assert conversion.finish() == {"x": "packed"}
    assert_same(zshard.open(path)["x"][...], VALUES)


@pytest.mark.parametrize(
    "command", [[Path(sys.executable).with_name("zshard")], [sys.executable, "-m", "zshard"]]
)
def test_the_command(source, path, command):
    def run(*arguments):
        return subprocess.run([*command, *arguments], capture_output=True, text=True, timeout=TIMEOUT)

    assert run("convert", source, path).returncode == 0
    assert "int32" in json.dumps(json.loads(run("info", "--json", path).stdout))
    zshard.open(path, "r+")["x"][0, 0] = 9
    assert [run("diff", source, path).returncode, run("nonesuch").returncode] == [1, 2]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_member_whose_name_is_not_utf8_is_not_left_out(source, path):
    (source / "x").rename(source / os.fsdecode(b"temp\xe9rature"))
    with pytest.raises(OSError, match=r"temp.*rature.* is not UTF-8"):
        zshard.convert(source, path)
    assert not path.exists()


def test_diff_names_a_masked_value_that_v3_has_no_place_for(source, path):
    zshard.open(source / "x", "r+").attrs["_FillValue"] = 99
    zshard.convert(source, path)
    [difference] = run("diff", source, path, status=1)["differences"]
    assert "_FillValue" in str(difference)


@pytest.mark.parametrize("change", [{"fill_value": 5}, {"compressor": {"id": "zlib", "level": 1}}])
def test_verify_finds_consolidated_metadata_with_an_old_fill_value_or_codec(tmp_path, change):
    zshard.create_group(tmp_path, zarr_format=2).create_array("x", 4, "int8")
    zarr.consolidate_metadata(tmp_path)
    run("verify", tmp_path)
    document = tmp_path / "x/.zarray"
    document.write_text(json.dumps(json.loads(document.read_text()) | change))
    assert "consolidate the group again" in str(run("verify", tmp_path, status=1))
