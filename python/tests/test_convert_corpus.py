"""Every array of the corpus that `ZSHARD_CORPUS` names converts, and zarr-python reads the result."""

import hashlib
import os
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from command import convert, run
from support import corpus_entries

import zshard

pytestmark = pytest.mark.filterwarnings("ignore")

CORPUS = Path(os.environ.get("ZSHARD_CORPUS", ""))
ENTRIES = corpus_entries()
FLAGS = {
    "plain": lambda shape: [],
    "rechunked": lambda shape: ["--chunks", ",".join(str(n // 3 + 1) for n in shape)] if shape else [],
    "v2": lambda shape: ["--zarr-format", "2"],
}


def digest(values):
    """The manifest's hash: little-endian elements in C order, each of variable length after its length."""
    values = np.asarray(values)
    if values.dtype.kind not in "OT":
        return hashlib.sha256(values.astype(values.dtype.newbyteorder("<")).tobytes()).hexdigest()
    items = [item.encode() if isinstance(item, str) else bytes(item) for item in values.ravel().tolist()]
    return hashlib.sha256(b"".join(len(item).to_bytes(4, "little") + item for item in items)).hexdigest()


@pytest.mark.parametrize("flags", FLAGS)
@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry["path"])
def test_an_array_converts(entry, flags, path):
    convert(CORPUS / entry["path"], path, *FLAGS[flags](entry["shape"]))
    assert run("verify", path)["ok"]
    assert digest(zshard.open(path)[...]) == entry["sha256"]
    is_new = entry["dtype"].startswith("[") or "rectilinear" in entry["features"]
    if is_new and zarr.__version__.startswith("3.1."):
        pytest.skip("zarr 3.1 reads neither v3 records nor rectilinear grids")
    if entry["tier"] == "core" or "zarr-python" in entry["read_by"]:
        with zarr.config.set({"array.rectilinear_chunks": True}):
            assert digest(zarr.open_array(path, mode="r")[...]) == entry["sha256"]


GROUPS = {(CORPUS / entry["path"]).parent for entry in ENTRIES}
DATASETS = sorted(group for group in GROUPS if "xarray" in str(group.relative_to(CORPUS)))


@pytest.mark.parametrize("source", DATASETS, ids=lambda source: source.name)
def test_a_dataset_opens_identically(source, tmp_path):
    expected = xr.open_dataset(source, engine="zarr")
    for version in (3, 2):
        convert(source, source := tmp_path / f"v{version}", "--zarr-format", version)
        xr.testing.assert_identical(xr.open_dataset(source, engine="zarr"), expected)
