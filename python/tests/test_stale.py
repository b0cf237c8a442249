"""A handle whose array was replaced, deleted or shrunk raises, and does not misread."""

import shutil

import numpy as np
import pytest
import zarr
from support import numbered

import zshard

OLD = {"data": numbered((4, 4)), "chunks": (2, 2), "shards": (4, 4)}
CHANGES = [
    {"data": numbered((4, 4), "float32")},
    {"chunks": (1, 4)},
    {"shards": (2, 4)},
    {"shards": None},
    {"shards": None, "zarr_format": 2},
    {"compressor": None},
    {"data": None, "shape": (4, 4), "dtype": "int32", "fill_value": 7},
]
USES = [lambda a: a[:], lambda a: a[0, 0], lambda a: a.stats(), lambda a: a.submit_read(...).result()]


def assert_refused(array, error, match):
    # Twice, since the first try leaves the new indexes in the cache.
    for use in [*USES, *USES, lambda a: a.__setitem__(0, 1)]:
        with pytest.raises(error, match=match):
            use(array)


@pytest.mark.parametrize("change", CHANGES, ids=str)
@pytest.mark.parametrize("cache_bytes", [0, 1 << 20])
def test_a_replaced_array_is_refused_until_a_refresh(path, change, cache_bytes):
    old = zshard.create(path, cache_bytes=cache_bytes, **OLD)
    old[:]
    new = zshard.create(path, overwrite=True, **{**OLD, **change})
    assert_refused(old, ValueError, "has been replaced")
    old.refresh()
    np.testing.assert_array_equal(old[:], new[:], strict=True)


def test_another_program_may_replace_or_delete_it(tmp_path):
    group = zshard.create_group(tmp_path)
    group.create_array("a", **OLD)
    first, second = group["a"], group["a"]
    first[:]
    zarr.create_array(
        tmp_path / "a", data=np.ones((4, 4), "f4"), chunks=(2, 2), shards=(4, 4), overwrite=True
    )
    assert_refused(second, ValueError, "has been replaced")
    assert_refused(first, ValueError, "has been replaced")
    shutil.rmtree(tmp_path / "a")
    assert_refused(first, FileNotFoundError, "a")


def test_an_array_replaced_by_its_like_is_read(path):
    old = zshard.create(path, **OLD)
    zshard.create(path, overwrite=True, **{**OLD, "data": -OLD["data"]})
    np.testing.assert_array_equal(old[:], -OLD["data"])


def test_what_was_cut_off_does_not_read_as_the_fill_value(path):
    old = zshard.create(path, **OLD)
    zshard.open(path, "r+").resize((3, 4))
    np.testing.assert_array_equal(old[:3], OLD["data"][:3])
    for key in (..., 3, (slice(2, 4), 0), [0, 3], -1, slice(None, None, -1)):
        with pytest.raises(ValueError, match=r"has shrunk from \[4, 4\] to \[3, 4\]"):
            old[key]


def test_on_an_object_store_a_replacement_by_this_process_is_seen_at_once(s3):
    old = s3.create(**OLD)
    old[:]
    s3.create(overwrite=True, **{**OLD, **CHANGES[0]})
    assert_refused(old, ValueError, "has been replaced")
