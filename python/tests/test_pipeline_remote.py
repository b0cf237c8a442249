"""Which of zarr-python's stores become the engine's own, against servers on loopback."""

import gzip
import uuid
from concurrent.futures import ThreadPoolExecutor

import obstore.store
import pytest
import zarr
from remote_servers import BUCKET, KEY, SECRET, Forwarder, Proxy, RangedFiles, Server, serve_folder, use_tls
from support import assert_same, numbered
from zarr.storage import FsspecStore, ObjectStore

VALUES = numbered((4, 8))
LAYOUT = {"chunks": (1, 2), "shards": (4, 8)}


@pytest.fixture(autouse=True)
def aws_config(tmp_path, monkeypatch):
    """An absent file in place of ~/.aws/config."""
    for name in ("AWS_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    return tmp_path / "config"


@pytest.fixture
def chunk_calls(monkeypatch):
    """Chooses the pipeline, and gathers the keys of chunks that Python stores are asked for."""
    keys = []

    def spy(method):
        async def call(self, key, *arguments, **keywords):
            keys.extend([key] if "c/0" in key else [])
            return await method(self, key, *arguments, **keywords)

        return call

    for kind in (FsspecStore, ObjectStore):
        monkeypatch.setattr(kind, "get", spy(kind.get))
        monkeypatch.setattr(kind, "set", spy(kind.set))
    with zarr.config.set({"codec_pipeline.path": "zshard.pipeline.Pipeline"}):
        yield keys


def s3fs_store(endpoint, **more):
    client = {"endpoint_url": endpoint, "region_name": "us-east-1"}
    options = {"key": KEY, "secret": SECRET, "client_kwargs": client, **more}
    return FsspecStore.from_url(f"s3://{BUCKET}/{uuid.uuid4().hex}/a b", options)


def obstore_store(endpoint):
    options = {"access_key_id": KEY, "secret_access_key": SECRET, "endpoint": endpoint, "region": "us-east-1"}
    client = {"allow_http": True}
    return ObjectStore(
        obstore.store.S3Store(BUCKET, prefix=uuid.uuid4().hex, client_options=client, **options)
    )


def write_and_check(store):
    array = zarr.create_array(store, name="x", shape=VALUES.shape, dtype=VALUES.dtype, **LAYOUT)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(array.__setitem__, range(4), VALUES))
    assert_same(array[1:, 3], VALUES[1:, 3])


def check_with_zarr(store):
    with zarr.config.set({"codec_pipeline.path": "zarr.core.codec_pipeline.BatchedCodecPipeline"}):
        assert_same(zarr.open_array(store, path="x")[...], VALUES)


@pytest.mark.parametrize("make", [s3fs_store, obstore_store])
def test_s3_is_reached_directly(endpoint, chunk_calls, make):
    write_and_check(store := make(endpoint))
    assert not chunk_calls
    check_with_zarr(store)


@pytest.mark.parametrize("library", ["fsspec", "obstore"])
def test_a_folder_is_reached_directly(tmp_path, chunk_calls, library):
    if library == "fsspec":
        store = FsspecStore.from_url(tmp_path.as_uri(), {"auto_mkdir": True})
    else:
        store = ObjectStore(obstore.store.LocalStore(tmp_path))
    write_and_check(store)
    assert not chunk_calls
    check_with_zarr(store)


def test_an_option_that_the_engine_lacks_means_the_adapter(endpoint, chunk_calls):
    write_and_check(store := s3fs_store(endpoint, s3_additional_kwargs={"CacheControl": "no-cache"}))
    assert chunk_calls
    check_with_zarr(store)


def test_the_adapter_can_be_asked_for(endpoint, chunk_calls):
    with zarr.config.set({"codec_pipeline.zshard": {"adapter": True}}):
        write_and_check(obstore_store(endpoint))
    assert chunk_calls


@pytest.mark.parametrize("ranges", [True, False])
def test_http_is_reached_directly(tmp_path, chunk_calls, ranges):
    zarr.create_array(tmp_path / "a", data=VALUES, **LAYOUT)
    with serve_folder(tmp_path, ranges) as server:
        assert_same(zarr.open_array(f"{server.url}/a", mode="r")[2, 3:], VALUES[2, 3:])
    assert not chunk_calls


@pytest.mark.parametrize("source", ["AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "profile"])
def test_the_certificates_that_boto_trusts_are_trusted(
    endpoint, chunk_calls, tmp_path, monkeypatch, aws_config, source
):
    # Over TLS boto would send its bodies in chunks, which the proxy does not read.
    monkeypatch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required")
    certificate = use_tls(proxy := Proxy(endpoint), tmp_path)
    if source == "profile":
        aws_config.write_text(f"[default]\nca_bundle = {certificate}\n")
    else:
        monkeypatch.setenv(source, str(certificate))
    with proxy:
        write_and_check(s3fs_store(proxy.url))
    assert not chunk_calls


@pytest.mark.parametrize("profile", ["default", "profile other"])
def test_requests_are_signed_for_the_region_of_the_profile(
    endpoint, chunk_calls, monkeypatch, aws_config, profile
):
    aws_config.write_text(f"[{profile}]\nregion = eu-north-1\n")
    monkeypatch.setenv("AWS_PROFILE", profile.split()[-1])
    regions = set()

    class Noting(Forwarder):
        def ask_upstream(self, sent):
            regions.add(self.headers["Authorization"].split("/")[2])
            return super().ask_upstream(sent)

    with Proxy(endpoint) as proxy:
        proxy.RequestHandlerClass = Noting
        write_and_check(s3fs_store(proxy.url, client_kwargs={"endpoint_url": proxy.url}))
    assert regions == {"eu-north-1"}
    assert not chunk_calls


def test_a_setting_of_boto_that_moves_the_endpoint_means_the_adapter(endpoint, chunk_calls, aws_config):
    aws_config.write_text("[default]\nignore_configured_endpoint_urls = true\n")
    write_and_check(s3fs_store(endpoint))
    assert chunk_calls


@pytest.mark.parametrize("layout", [LAYOUT, {"chunks": (4, 8)}])
def test_chunks_that_a_web_server_sends_as_gzip_are_read(tmp_path, chunk_calls, layout):
    zarr.create_array(tmp_path / "a", data=VALUES, **layout)
    (tmp_path / "a/c/0/0").write_bytes(gzip.compress((tmp_path / "a/c/0/0").read_bytes()))

    class Packed(RangedFiles):
        def end_headers(self):
            if "/c/" in self.path:
                self.send_header("Content-Encoding", "gzip")
            super().end_headers()

    with Server(lambda *arguments: Packed(*arguments, directory=tmp_path)) as server:
        assert_same(zarr.open_array(f"{server.url}/a", mode="r")[2, 3:], VALUES[2, 3:])
    assert not chunk_calls


def test_a_proxy_that_fsspec_ignores_is_not_used(tmp_path, chunk_calls, monkeypatch):
    zarr.create_array(tmp_path / "a", data=VALUES, **LAYOUT)
    with serve_folder(tmp_path, ranges=True) as server, Proxy(server.url) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        assert_same(zarr.open_array(f"{server.url}/a", mode="r")[...], VALUES)
    assert chunk_calls
    assert not proxy.requests
