"""Which of zarr-python's stores become the engine's own, against servers on loopback."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import obstore.store
import pytest
import zarr
from remote_servers import BUCKET, KEY, SECRET, serve_folder, serve_s3
from support import assert_same, numbered
from zarr.storage import FsspecStore, ObjectStore

VALUES = numbered((4, 8))
LAYOUT = {"chunks": (1, 2), "shards": (4, 8)}


@pytest.fixture(scope="module")
def endpoint():
    with serve_s3() as endpoint:
        yield endpoint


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
