"""Input past a limit is refused by name, in a process that has too little memory to try."""

import json
import struct
import sys

import pytest
from support import run_python

import zshard

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_DATA")

BYTES = {"name": "bytes", "configuration": {"endian": "little"}}


def attempt(path, statement="zshard.open(path)[0]"):
    """The exception that `statement` raises with 128 MiB to spare."""
    source = f"""
        import re, resource
        used = int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
        resource.setrlimit(resource.RLIMIT_DATA, (used + (128 << 20),) * 2)
        path = sys.argv[1]
        try:
            {statement}
        except Exception as error:
            print(type(error).__name__, error)
        """
    return run_python(source, path)


def grid(*shape):
    return {"shape": shape, "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shape}}}


def sharded(depth):
    codecs = [BYTES]
    for _ in range(depth):
        configuration = {"chunk_shape": [1], "codecs": codecs, "index_codecs": [BYTES]}
        codecs = [{"name": "sharding_indexed", "configuration": configuration}]
    return {"codecs": codecs}


@pytest.mark.parametrize(
    ("changes", "limit"),
    [
        ({"attributes": {"deep": json.loads("[" * 200 + "]" * 200)}}, "128"),
        (grid(*[1] * 33), "32"),
        (sharded(9), "8"),
        (grid(2**31 + 1), "2 GiB"),
        (grid(2**24 + 1) | sharded(1), "256 MiB"),
        ({"shape": [2**63]}, "63"),
    ],
    ids=["nesting", "rank", "shard nesting", "chunk", "index", "axis"],
)
def test_metadata_past_a_limit(path, changes, limit):
    document = zshard.create(path, 1, "uint8", shards=None, sync=False).metadata
    (path / "zarr.json").write_text(json.dumps(document | changes))
    kind, message = attempt(path).replace(str(path), "").split(" ", 1)
    assert kind in {"MetadataError", "UnsupportedError"}
    assert limit in message


def test_a_metadata_document_past_its_limit(path):
    zshard.create(path, 1)
    with (path / "zarr.json").open("r+b") as file:
        file.truncate((256 << 20) + 1)
    assert f"limit of {256 << 20}" in attempt(path)


@pytest.mark.parametrize(
    "statement",
    [
        "zshard.create(shape=(1 << 20, 1 << 20))[...]",
        "zshard.create(shape=1 << 30, dtype=str)[...]",
        "zshard.create(shape=1 << 30, dtype='u1', chunks=1 << 30)[0] = 1",
        "zshard.create(shape=1 << 24, dtype='u1', chunks=1, shards=1 << 24)[0] = 1",
        "zshard.create(shape=(9, 9))[np.zeros((1 << 15, 1), int), np.broadcast_to(0, (1 << 15, 1 << 15))]",
        "zshard.morton_order((1 << 14, 1 << 14))",
    ],
)
def test_work_too_large_for_memory_is_a_memory_error(path, statement):
    assert attempt(path, statement).split()[0].endswith("MemoryError")


def test_the_size_that_a_chunk_claims_is_not_allocated(path):
    zshard.create(path, 8, "uint8", shards=None)
    (path / "c").mkdir()
    (path / "c/0").write_bytes(bytes.fromhex("28b52ffde0") + struct.pack("<Q", 1 << 40) + b"\x0b\0\0\0")
    assert attempt(path).startswith("CorruptError")
