"""Input past a limit is refused by name, in a process that has too little memory to try."""

import contextlib
import http.server
import json
import struct
import sys
import threading
import zipfile

import pytest
from support import run_python

import zshard

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_DATA")

BYTES = {"name": "bytes", "configuration": {"endian": "little"}}


def attempt(path, statement="zshard.open(path)[0]", spare=128):
    """The exception that `statement` raises with `spare` MiB of memory."""
    source = f"""
        import re, resource
        used = int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
        resource.setrlimit(resource.RLIMIT_DATA, (used + ({spare} << 20),) * 2)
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
        ({"data_type": f"r{8 * (2**26 + 1)}"}, "64 MiB"),
        ({"codecs": [BYTES] + [{"name": "crc32c"}] * 32}, "32"),
    ],
    ids=["nesting", "rank", "shard nesting", "chunk", "index", "axis", "element", "codecs"],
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


def test_a_metadata_document_of_too_many_values(path):
    path.mkdir()
    (path / "zarr.json").write_text("[" + "0," * 2**24 + "0]")
    assert f"limit of {2**24} values" in attempt(path)


def test_a_hierarchy_that_is_too_deep(path):
    group = zshard.create_group(path, sync=False)
    group.create_group("/".join("g" * 32))
    assert len(list(group.walk())) == 32
    group.create_group("/".join("g" * 33))
    assert "limit of 32" in attempt(path, "list(zshard.open(path).walk())")


def test_an_lzma_dictionary_past_its_limit(path):
    zshard.create(path, 8, "uint8", zarr_format=2, compressor={"id": "lzma", "format": 2})
    (path / "0").write_bytes(struct.pack("<BIq", 0x5D, 512 << 20, -1) + bytes(32))
    assert "limit of 256 MiB" in attempt(path)


@pytest.mark.parametrize(
    ("length", "header", "limit"),
    [(2**32 - 1, "", "1 MiB"), (2000, "[" * 1000 + "]" * 1000, "limit of 64")],
    ids=["length", "nesting"],
)
def test_a_npy_header_past_a_limit(tmp_path, length, header, limit):
    source = tmp_path / "a.npy"
    source.write_bytes(b"\x93NUMPY\2\0" + struct.pack("<I", length) + header.encode())
    assert limit in attempt(source, "zshard.convert(path, path + '.zarr')")


def test_a_deflated_zip_entry_past_its_limit(path, tmp_path):
    zshard.create(path, 8, "uint8", shards=None)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(path / "zarr.json", "zarr.json")
        archive.writestr("c/0", bytes(8))
        archive.getinfo("c/0").file_size = 2**31 + 1
    assert "2 GiB" in attempt(tmp_path / "a.zip")


def test_a_picture_past_its_limit(path):
    zshard.create(path, (1 << 13, (1 << 13) + 1), "uint8")
    view = "zshard._native.run_command(['zshard', 'view', '--json', path, '-o', path + '.png'])"
    assert "2^26 pixels" in attempt(path, view)


class Endless(http.server.BaseHTTPRequestHandler):
    """Answers with a body that states no length, and has no end."""

    def do_GET(self):
        with contextlib.suppress(ConnectionError):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
            while True:
                self.wfile.write(bytes(1 << 20))


@pytest.fixture
def endless():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Endless) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_response_without_an_end(endless):
    assert "256 MiB" in attempt(endless, spare=768)
    assert attempt(endless).startswith("MemoryError")


def test_an_object_name_past_its_limit(endless):
    statement = "zshard.open('s3://b/' + 'x' * 1025, storage_options={'endpoint_url': path, 'anon': True})"
    assert "limit of 1024" in attempt(endless, statement)


@pytest.mark.parametrize(
    "statement",
    [
        "zshard.create(shape=(1 << 20, 1 << 20))[...]",
        "zshard.create(shape=1 << 30, dtype=str)[...]",
        "zshard.create(shape=1 << 30, dtype='u1', chunks=1 << 30)[0] = 1",
        "zshard.create(shape=1 << 24, dtype='u1', chunks=1, shards=1 << 24)[0] = 1",
        "zshard.create(shape=(9, 9))[np.zeros((1 << 15, 1), int), np.broadcast_to(0, (1 << 15, 1 << 15))]",
        "zshard.morton_order((1 << 14, 1 << 14))",
        "zshard.Slice.new_row_major((1 << 14, 1 << 14)).morton_order()",
    ],
)
def test_work_too_large_for_memory_is_a_memory_error(path, statement):
    assert attempt(path, statement).split()[0].endswith("MemoryError")


def test_the_size_that_a_chunk_claims_is_not_allocated(path):
    zshard.create(path, 8, "uint8", shards=None)
    (path / "c").mkdir()
    (path / "c/0").write_bytes(bytes.fromhex("28b52ffde0") + struct.pack("<Q", 1 << 40) + b"\x0b\0\0\0")
    assert attempt(path).startswith("CorruptError")
