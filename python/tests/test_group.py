"""Groups, and consolidated metadata."""

import pickle

import pytest
import zarr
from support import assert_same, files, numbered

import zshard

VALUES = numbered((3, 4))
pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


@pytest.fixture(params=[2, 3])
def zarr_format(request):
    return request.param


@pytest.fixture
def group(path, zarr_format):
    group = zshard.create_group(path, attributes={"title": "t"}, zarr_format=zarr_format, sync=False)
    group.create_array("x", data=VALUES)
    group.create_group("sub", attributes={"k": 1}).create_array("deep/y", 5, "int8")
    return group


def test_a_group_is_a_mapping(group, path, zarr_format):
    group = zshard.open(path)
    assert (list(group), len(group), group.attrs, group.mode) == (["sub", "x"], 2, {"title": "t"}, "r")
    assert [name in group for name in ("x", "sub/deep/y", "y", 1)] == [True, True, False, False]
    assert (group["sub/deep/y"].zarr_format, group["sub"].attrs, group.get("y")) == (
        zarr_format,
        {"k": 1},
        None,
    )
    assert [(name, type(node)) for name, node in group.walk()] == [
        ("sub", zshard.Group),
        ("sub/deep", zshard.Group),
        ("sub/deep/y", zshard.Array),
        ("x", zshard.Array),
    ]
    assert repr(group) == f"<zshard.Group '{path}' zarr_format={zarr_format} mode='r'>"
    with pytest.raises(KeyError, match="y"):
        group["y"]
    with pytest.raises(ValueError, match="not an array"):
        zshard.open_array(path)


def test_deleting(group, path):
    with pytest.raises(PermissionError):
        del zshard.open(path)["sub"]
    del group["sub"]
    assert list(group) == ["x"]
    assert not any(name.startswith("sub") for name in files(path))
    with pytest.raises(KeyError):
        del group["sub"]


def test_members_are_overwritten_only_when_told(group):
    for create in (lambda: group.create_group("x"), lambda: group.create_array("sub", 1)):
        with pytest.raises(FileExistsError):
            create()
    assert_same(group["x"][...], VALUES)
    assert len(group.create_group("sub", overwrite=True)) == 0


@pytest.mark.parametrize("name", ["", "..", "../out", "...", "__x", "zarr.json"])
def test_bad_names_are_refused(tmp_path, name):
    group = zshard.create_group(tmp_path / "g")
    before = files(tmp_path)
    for call in (lambda: group.create_array(name, 1), lambda: group.create_group(name, overwrite=True)):
        with pytest.raises(ValueError, match="name"):
            call()
    with pytest.raises((ValueError, KeyError)):
        del group[name]
    assert name not in group
    assert files(tmp_path) == before


def test_a_group_and_its_members_pickle(group):
    pickle.loads(pickle.dumps(group))["x"][0, 0] = 7
    assert pickle.loads(pickle.dumps(group["x"]))[0, 0] == 7


def test_a_group_in_memory():
    group = zshard.create_group()
    group.create_array("a/b", data=VALUES)
    group.attrs["k"] = [1]
    assert_same(group["a"]["b"][...], VALUES)
    assert group.attrs["k"] == [1]


def test_consolidated_metadata_is_kept_current_for_zarr_python(group, path):
    group.consolidate()
    zshard.open(path / "x", "r+").append(VALUES)
    group.create_array("new", 2)
    peer = zarr.open_consolidated(path)
    assert (sorted(peer), peer["x"].shape, peer["sub/deep/y"].shape) == (["new", "sub", "x"], (6, 4), (5,))
    assert peer["sub"].attrs["k"] == 1


def test_zarr_pythons_consolidated_metadata_is_used(path, zarr_format):
    peer = zarr.create_group(path, zarr_format=zarr_format)
    peer.create_array("a/x", data=VALUES)
    zarr.consolidate_metadata(path)
    peer.create_group("later")
    assert list(zshard.open(path)) == ["a"]
    assert list(zshard.open(path, use_consolidated=False)) == ["a", "later"]
    assert_same(zshard.open(path)["a/x"][...], VALUES)
