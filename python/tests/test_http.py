"""Folders and zip archives on web servers, through real ones on loopback."""

import pickle
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import zarr
from remote_servers import (
    LAYOUT,
    VOLUME,
    Proxy,
    RangedFiles,
    Server,
    serve_folder,
    use_tls,
)
from support import assert_same, run_python

import zshard


def test_a_fragment_does_not_swallow_the_name_of_a_member(tmp_path):
    zshard.create_group(tmp_path).create_array("a", data=[1])
    with serve_folder(tmp_path, ranges=True) as server:
        assert pickle.loads(pickle.dumps(zshard.open(f"{server.url}/#top")["a"]))[0] == 1


def test_a_url_in_a_path_object_is_not_taken_for_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(TypeError, match="a URL must be a str"):
        zshard.create(Path("http://127.0.0.1:1/a"), data=[1])


def test_a_zipped_folder_is_found_on_a_server_that_refuses_head(tmp_path):
    zshard.create(tmp_path / "a.zarr", data=[1, 2])
    shutil.make_archive(tmp_path / "top", "zip", tmp_path, "a.zarr")

    class Signed(RangedFiles):
        def do_HEAD(self):
            self.send_error(403)

    with Server(lambda *arguments: Signed(*arguments, directory=tmp_path)) as server:
        with pytest.raises(FileNotFoundError, match=r'holds the folder "a\.zarr/"'):
            zshard.open(f"{server.url}/top.zip?sig=1")
        assert zshard.open(f"{server.url}/top.zip/a.zarr?sig=1")[...].tolist() == [1, 2]


@pytest.mark.parametrize("ranges", [True, False])
def test_http_servers_are_read_and_not_written(tmp_path, ranges):
    zshard.create(tmp_path / "a b.zarr", data=VOLUME, **LAYOUT)[:32, :32, :32] = 0
    expected = zshard.open(tmp_path / "a b.zarr")
    with serve_folder(tmp_path, ranges) as server:
        a = zshard.open(f"{server.url}/a%20b.zarr")
        for crop in [np.s_[40, 3:9], np.s_[20:40, 5, 5], ...]:
            assert_same(a[crop], expected[crop])
        with pytest.raises(PermissionError):
            zshard.open(f"{server.url}/a%20b.zarr", "r+")[0] = 1


def test_headers_go_with_every_request(tmp_path):
    zshard.create(tmp_path / "a", data=[1, 2, 3])
    tokens = []

    class Noting(RangedFiles):
        def do_GET(self):
            tokens.append(self.headers["X-Token"])
            super().do_GET()

    with Server(lambda *arguments: Noting(*arguments, directory=tmp_path)) as server:
        a = zshard.open(f"{server.url}/a", storage_options={"headers": {"X-Token": "abc"}})
        assert a[...].tolist() == [1, 2, 3]
    assert set(tokens) == {"abc"}


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the system keeps the trusted certificates")
def test_https_needs_a_trusted_certificate(tmp_path, monkeypatch):
    zshard.create(tmp_path / "a", data=[1, 2, 3])
    certificate = use_tls(server := serve_folder(tmp_path, ranges=True), tmp_path)
    with server:
        with pytest.raises(OSError, match="certificate"):
            zshard.open(f"{server.url}/a", storage_options={"retries": 0})
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert run_python("print(zshard.open(sys.argv[1])[...])", f"{server.url}/a") == "[1 2 3]"


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_archives_are_read_from_a_file_and_by_range(tmp_path, method):
    with zarr.storage.ZipStore(tmp_path / "a.zip", mode="w", compression=method) as store:
        zarr.create_array(store, name="inner", data=VOLUME, **LAYOUT)
    assert_same(zshard.open(tmp_path / "a.zip")["inner"][...], VOLUME)
    with serve_folder(tmp_path, ranges=True) as server, Proxy(server.url) as proxy:
        a = zshard.open(f"{proxy.url}/a.zip/inner")
        assert_same(a[:8, :8, :8], VOLUME[:8, :8, :8])
        proxy.take()
        assert_same(a[8:16, :8, :8], VOLUME[8:16, :8, :8])
        assert len(proxy.take()) == (method == zipfile.ZIP_STORED)


@pytest.mark.parametrize("name", ["a.ozx", "bare"])
def test_an_archive_opens_under_any_name(tmp_path, name):
    with zarr.storage.ZipStore(tmp_path / name, mode="w") as store:
        zarr.create_array(store, name="inner", data=VOLUME[0])
    with serve_folder(tmp_path, ranges=True) as server:
        for location in (tmp_path / name, f"{server.url}/{name}"):
            inner = zshard.open(location)["inner"]
            assert_same(inner[...], VOLUME[0])
            assert_same(pickle.loads(pickle.dumps(inner))[...], VOLUME[0])
        with pytest.raises(FileNotFoundError):
            zshard.open(f"{server.url}/{name}/absent")


@pytest.mark.parametrize("url", ["simplecache::s3://bucket/a", "s3:/bucket/a", " https://127.0.0.1/a"])
def test_a_chained_or_mistyped_url_makes_no_folder(tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="URL"):
        zshard.create(url, data=[1])
    assert not list(tmp_path.iterdir())
