"""Object stores, HTTP and zip archives, through real servers on loopback."""

import asyncio
import base64
import hashlib
import json
import os
import pickle
import shutil
import sys
import uuid
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import zarr
from remote_servers import (
    BUCKET,
    KEY,
    SECRET,
    Proxy,
    RangedFiles,
    Server,
    s3_client,
    serve_folder,
    serve_s3,
    use_tls,
)
from support import PROCESSES, assert_same, noise, numbered, race, run_python

import zshard
from zshard._native import run_command

VOLUME = noise((64, 64, 64), "uint16")
LAYOUT = {"chunks": (8, 8, 8), "shards": (32, 32, 32)}
ROWS, COLUMNS, WRITERS = 16, 256, 4


class Remote:
    """An unused folder of a bucket, behind a proxy."""

    def __init__(self, scheme, proxy, credentials):
        self.folder, self.proxy = uuid.uuid4().hex, proxy
        self.url = f"{scheme}://{BUCKET}/{self.folder}"
        self.options = {"endpoint_url": proxy.url, **credentials}

    def create(self, **keywords):
        return zshard.create(self.url, storage_options=self.options, **keywords)

    def open(self, mode="r", **options):
        """A fresh handle. The requests so far are forgotten."""
        node = zshard.open(self.url, mode, storage_options=self.options | options)
        self.proxy.take()
        return node

    def methods(self):
        return [method for method, _ in self.proxy.take()]


@pytest.fixture(scope="module")
def endpoint():
    with serve_s3() as endpoint:
        yield endpoint


@pytest.fixture
def s3(endpoint):
    with Proxy(endpoint) as proxy:
        yield Remote("s3", proxy, {"key": KEY, "secret": SECRET})


@pytest.fixture
def azure():
    if "ZSHARD_TEST_AZURE" not in os.environ:
        pytest.skip("ZSHARD_TEST_AZURE names no server")
    key = base64.b64encode(SECRET.encode()).decode()
    with Proxy(os.environ["ZSHARD_TEST_AZURE"]) as proxy:
        yield Remote("az", proxy, {"account_name": "zshard", "account_key": key})


@pytest.fixture(params=["s3", "azure"])
def remote(request):
    return request.getfixturevalue(request.param)


def upload(endpoint, folder, files):
    client = s3_client(endpoint)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda k: client.put_object(Bucket=BUCKET, Key=f"{folder}/{k}", Body=files[k]), files))


def test_arrays_are_written_read_resized_and_emptied(remote):
    a, expected = remote.create(data=VOLUME, **LAYOUT), VOLUME.copy()
    a[5:40, 7, ::3] = expected[5:40, 7, ::3] = 9
    a.attrs["unit"] = "nm"
    assert a.append(VOLUME[:3]) == slice(64, 67)
    assert_same(remote.open()[...], np.concatenate([expected, VOLUME[:3]]))
    assert remote.open().attrs["unit"] == "nm"

    a.resize((32, 32, 32))
    a[:16] = a[16:] = 0
    assert a.stored_chunks() == []
    assert "DELETE" in remote.methods()


def test_zarr_python_reads_what_was_written(s3, tmp_path):
    a, client = s3.create(data=VOLUME, **LAYOUT), s3_client(s3.proxy.url)
    a[1, 2, 3] = 4
    keys = [entry["Key"] for entry in client.list_objects_v2(Bucket=BUCKET, Prefix=s3.folder)["Contents"]]
    assert len(keys) == 9
    for key in keys:
        (tmp_path / key).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / key).write_bytes(client.get_object(Bucket=BUCKET, Key=key)["Body"].read())
    assert_same(zarr.open_array(tmp_path / s3.folder, mode="r")[...], a[...])


def test_one_chunk_takes_two_requests_cold_and_one_warm(remote):
    remote.create(data=VOLUME, **LAYOUT)
    a = remote.open()
    # Azure has no suffix ranges, so it is asked for the size first.
    size = ["HEAD"] * remote.url.startswith("az")
    for crop, methods in [(np.s_[:8, :8, :8], [*size, "GET", "GET"]), (np.s_[8:16, :8, 8:16], ["GET"])]:
        assert_same(a[crop], VOLUME[crop])
        assert remote.methods() == methods


def test_a_crop_takes_a_handful_of_requests_and_a_whole_shard_one(s3):
    s3.create(data=VOLUME, **LAYOUT)
    assert_same(s3.open()[3:22, 5:23, 1:20], VOLUME[3:22, 5:23, 1:20])
    assert len(s3.methods()) <= 3
    assert_same(s3.open()[...], VOLUME)
    assert s3.methods() == ["GET"] * 8
    s3.open("r+")[...] = VOLUME[::-1]
    assert s3.methods() == ["PUT"] * 8


def test_many_requests_are_in_flight_whatever_the_threads(s3):
    s3.create(data=VOLUME, chunks=(16, 16, 16), shards=None)
    a = s3.open().with_options(threads=1)
    s3.proxy.delay, s3.proxy.most_in_flight = 0.5, 0
    assert_same(a[...], VOLUME)
    assert s3.proxy.most_in_flight >= 16


def test_a_large_shard_goes_up_in_parts(remote):
    values = noise((40, 1 << 20))
    remote.create(data=values, chunks=(1, 1 << 20), shards=values.shape, compressor=None)
    parts = [path for method, path in remote.proxy.take() if "partNumber=" in path or "blockid=" in path]
    assert len(parts) == 3
    assert_same(remote.open()[...], values)


def test_the_members_of_a_consolidated_group_take_no_request(s3):
    group = zshard.create_group(s3.url, storage_options=s3.options)
    for name in ["a", "b", "c/d"]:
        group.create_array(name, shape=(3,), dtype="uint8")
    group.consolidate()
    group = s3.open()
    assert [path for path, _ in group.walk()] == ["a", "b", "c", "c/d"]
    assert (group["c/d"].shape, s3.methods()) == ((3,), [])


def test_listings_are_paged(s3, endpoint):
    a = s3.create(shape=(1100,), dtype="uint8", chunks=(1,), shards=None, compressor=None)
    upload(endpoint, s3.folder, {f"c/{number}": b"\1" for number in range(1100)})
    assert a.stored_chunks() == [(number,) for number in range(1100)]
    assert any("continuation-token" in path for _, path in s3.proxy.take())


def row(number, version):
    """A chunk that starts with its version, and whose stored length varies with it."""
    values = np.random.default_rng((number, version)).integers(1, 1 << (4 + 9 * version), COLUMNS, np.uint32)
    values[0] = version
    return values


def write_rows(start, url, options, first, finished):
    a = zshard.open(url, "r+", storage_options=options)
    start.wait()
    try:
        for version in (1, 2):
            for number in range(first, ROWS, WRITERS):
                a[number] = row(number, version)
    finally:
        with finished.get_lock():
            finished.value += 1


def watch_rows(start, url, options, finished):
    a, versions = zshard.open(url, storage_options=options), [0] * ROWS
    start.wait()
    while versions != [2] * ROWS:
        is_last = finished.value == WRITERS
        for number in range(ROWS):
            found = a[number]
            assert found[0] >= (2 if is_last else versions[number])
            versions[number] = int(found[0])
            assert_same(found, row(number, versions[number]))


def test_racing_writers_lose_nothing_and_a_reader_is_never_wrong(remote):
    first = np.stack([row(number, 0) for number in range(ROWS)])
    remote.create(data=first, chunks=(1, COLUMNS), shards=(ROWS, COLUMNS))
    place, finished = (remote.url, remote.options), PROCESSES.Value("i")
    race((watch_rows, *place, finished), *[(write_rows, *place, n, finished) for n in range(WRITERS)])
    assert_same(remote.open()[...], np.stack([row(number, 2) for number in range(ROWS)]))


def test_a_cached_index_does_not_hide_a_new_chunk(remote):
    writer = remote.create(shape=(4,), dtype="uint8", chunks=(1,), shards=(4,))
    reader = remote.open()
    for number in range(4):
        assert reader[number] == 0
        writer[number] = 7
        assert reader[number] == 7


@pytest.mark.parametrize("retries", [0, 8])
def test_with_one_request_in_ten_failing_a_read_is_right_or_an_error(s3, retries):
    s3.create(data=VOLUME, **LAYOUT)
    a, errors = s3.open(retries=retries), 0
    s3.proxy.failure_rate, s3.proxy.faults = 0.1, [500, 503, "cut", "lost"]
    for corner in np.random.default_rng(0).integers(0, 48, (60, 3)):
        crop = tuple(slice(start, start + 16) for start in corner)
        try:
            assert_same(a[crop], VOLUME[crop])
        except OSError:
            errors += 1
    assert s3.proxy.failures > 5
    assert 0 < errors < 60 if retries == 0 else errors == 0


def test_with_answers_lost_each_append_happens_once(s3):
    a = s3.create(shape=(0, 4), dtype="int32", chunks=(1, 4), shards=(8, 4))
    s3.proxy.failure_rate, s3.proxy.faults = 0.2, [500, "lost"]
    for values in numbered((10, 1, 4)):
        a.append(values)
    assert s3.proxy.failures > 5
    assert_same(s3.open()[...], numbered((10, 4)))


def test_only_not_found_is_the_fill_value(s3):
    a = s3.create(shape=(4,), dtype="uint8", fill_value=3)
    assert a[0] == 3
    s3.proxy.failure_rate, s3.proxy.faults = 1, [403]
    with pytest.raises(PermissionError, match="c/0"):
        a[0]


def test_a_server_that_cannot_do_conditional_puts_is_reported(s3):
    s3.create(data=VOLUME, **LAYOUT)
    s3.proxy.lacks_conditions = True
    # What is learnt of a server lasts as long as the process.
    source = """
        import json
        options = json.loads(sys.argv[2])
        try:
            zshard.open(sys.argv[1], "r+", storage_options=options)[0, 0, 0] = 1
        except zshard.UnsupportedError as error:
            print(error)
        zshard.open(sys.argv[1], "r+", storage_options=options | {"single_writer": True})[0, 0, 1] = 2
    """
    assert "does not honour conditional puts" in run_python(source, s3.url, json.dumps(s3.options))
    assert s3.open()[0, 0, :2].tolist() == [VOLUME[0, 0, 0], 2]


def test_it_works_after_a_fork_and_inside_asyncio(s3):
    a = s3.create(data=VOLUME, **LAYOUT)

    async def read():
        return a[0], await asyncio.to_thread(a.__getitem__, 1)

    assert_same(np.stack(asyncio.run(read())), VOLUME[:2])
    source = """
        import json, os
        a = zshard.open(sys.argv[1], "r+", storage_options=json.loads(sys.argv[2]))
        before = a[...]
        if (child := os.fork()) == 0:
            a[0, 0, :] = 5
            os._exit(0 if (a[1:] == before[1:]).all() else 1)
        print(os.waitpid(child, 0)[1], a[0, 0, 63])
    """
    assert run_python(source, s3.url, json.dumps(s3.options)) == "0 5"


def test_credentials_come_from_the_environment_or_fsspec_spellings(s3, monkeypatch):
    a = s3.create(data=VOLUME, **LAYOUT)
    assert pickle.loads(pickle.dumps(a))[1, 2, 3] == VOLUME[1, 2, 3]
    nested = {"key": KEY, "secret": SECRET, "anon": False, "client_kwargs": {"endpoint_url": s3.proxy.url}}
    assert zshard.open(s3.url, storage_options=nested).shape == VOLUME.shape
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "ENDPOINT_URL": s3.proxy.url,
        "ACCESS_KEY_ID": KEY,
        "SECRET_ACCESS_KEY": SECRET,
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    assert zshard.open(s3.url).shape == VOLUME.shape


def test_secrets_are_never_shown(s3, tmp_path):
    shown = [repr(s3.create(data=VOLUME, **LAYOUT))]
    with pytest.raises(ValueError, match='unknown storage option "secert"') as unknown:
        s3.open(secert=SECRET)
    s3.proxy.failure_rate, s3.proxy.faults = 1, [403]
    with pytest.raises(PermissionError) as refused:
        s3.open()
    zshard.create(tmp_path / "a", data=VOLUME)
    with serve_folder(tmp_path, ranges=True) as server:
        url = server.url.replace("://", f"://{KEY}:{SECRET}@") + "/{}?token=" + SECRET
        a = zshard.open(url.format("a"))
        with pytest.raises(FileNotFoundError) as missing:
            zshard.open(url.format("b"))
    shown += [repr(a), str(a.location), *(repr(error.value) for error in (unknown, refused, missing))]
    assert not [text for text in shown if SECRET in text or KEY in text]


@pytest.mark.parametrize("query", ["", f"?by=me@x&sig={SECRET}"])
@pytest.mark.parametrize("password", [f"{SECRET}/{SECRET}", f"{SECRET}?{SECRET}"])
def test_a_password_that_is_not_escaped_is_not_shown(password, query):
    with pytest.raises(ValueError, match="not a valid URL") as refused:
        zshard.open(f"http://user:{password}@127.0.0.1:1/a{query}")
    assert SECRET not in str(refused.value)


@pytest.mark.parametrize(
    "arguments",
    [["{url}"], ["info", "a", "{url}"], ["info", "a", "--storage-option", f"secret:{SECRET}"]],
)
def test_the_command_does_not_quote_a_secret_in_a_wrong_call(arguments, capfd):
    url = f"http://user:{SECRET}@127.0.0.1:1/a?sig={SECRET}"
    assert run_command(["zshard", *(argument.format(url=url) for argument in arguments)]) == 2
    message = capfd.readouterr().err
    assert "error" in message
    assert SECRET not in message


@pytest.mark.parametrize("name", ["key", "token"])
def test_a_no_break_space_in_a_credential_is_named(s3, name):
    with pytest.raises(ValueError, match="holds a character"):
        s3.open(**{name: "pasted\xa0"})


def test_folder_markers_that_outlive_an_array_do_not_block_its_name(s3, endpoint):
    s3.create(data=VOLUME, **LAYOUT)
    upload(endpoint, s3.folder, {"c/": b"", "c/0/": b""})
    for _ in range(2):
        assert s3.create(data=[1, 2], overwrite=True)[...].tolist() == [1, 2]
    s3_client(endpoint).delete_object(Bucket=BUCKET, Key=f"{s3.folder}/zarr.json")
    with pytest.raises(FileExistsError):
        s3.create(data=[3])
    s3_client(endpoint).delete_object(Bucket=BUCKET, Key=f"{s3.folder}/c/0")
    assert s3.create(data=[3])[0] == 3


@pytest.mark.parametrize("name", ["a?b", "a.zip"])
def test_a_member_that_no_url_names_is_not_pickled_as_another(s3, name):
    member = zshard.create_group(s3.url, storage_options=s3.options).create_array(name, data=[1])
    assert (member.location, member[0]) == (f"{s3.url}/{name}", 1)
    with pytest.raises(TypeError, match="cannot pickle"):
        pickle.dumps(member)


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


@pytest.fixture(scope="module")
def corpus():
    """The corpus's folder, and its core arrays."""
    if "ZSHARD_CORPUS" not in os.environ:
        pytest.skip("ZSHARD_CORPUS names no folder")
    folder = Path(os.environ["ZSHARD_CORPUS"])
    entries = json.loads((folder / "manifest.json").read_text(encoding="utf-8"))
    return folder, [entry for entry in entries if entry["tier"] == "core"]


def corpus_files(folder, entries):
    paths = [p for entry in entries for p in [folder / entry["path"], *(folder / entry["path"]).rglob("*")]]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths if path.is_file()}


def assert_reads(entries, root, **options):
    def is_wrong(entry):
        values = np.asarray(zshard.open(f"{root}/{entry['path']}", **options)[...])
        content = values.astype(values.dtype.newbyteorder("<")).tobytes()
        return (list(values.shape), hashlib.sha256(content).hexdigest()) != (entry["shape"], entry["sha256"])

    assert entries
    assert [entry["path"] for entry in entries if is_wrong(entry)] == []


def test_the_corpus_reads_over_s3(corpus, s3, endpoint):
    upload(endpoint, s3.folder, corpus_files(*corpus))
    assert_reads(corpus[1], s3.url, storage_options=s3.options | {"endpoint_url": endpoint})


@pytest.mark.parametrize("ranges", [True, False])
def test_the_corpus_reads_over_http(corpus, ranges):
    with serve_folder(corpus[0], ranges) as server:
        assert_reads(corpus[1], server.url)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_the_corpus_reads_from_archives(corpus, tmp_path, method):
    folder, entries = corpus
    for entry in entries:
        (target := tmp_path / f"{entry['path']}.zip").parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(target, "w", method) as archive:
            for name, content in corpus_files(folder, [entry]).items():
                archive.writestr(name.removeprefix(entry["path"] + "/"), content)
    assert_reads([entry | {"path": entry["path"] + ".zip"} for entry in entries], tmp_path)
