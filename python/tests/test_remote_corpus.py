"""The corpus reads the same over S3 and HTTP, and from archives."""

import hashlib
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
from remote_servers import (
    serve_folder,
    upload,
)
from support import corpus_entries

import zshard


@pytest.fixture(scope="module")
def corpus():
    """The corpus's folder, and its core arrays."""
    if "ZSHARD_CORPUS" not in os.environ:
        pytest.skip("ZSHARD_CORPUS names no folder")
    folder = Path(os.environ["ZSHARD_CORPUS"])
    return folder, [entry for entry in corpus_entries() if entry["tier"] == "core"]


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
