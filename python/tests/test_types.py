"""The types and codecs beyond Zarr's core read back equal in zarr-python."""

import ml_dtypes
import numcodecs
import numpy as np
import pytest
import zarr
from support import assert_same, numbered, open_tensorstore, run_python

import zshard

# zarr-python warns of every type and codec that the v3 specification lacks.
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")

LAYOUTS = {"v2": {"zarr_format": 2}, "v3": {"shards": None}, "sharded": {"shards": 4}}
WORDS = ["", "a", "été", "日本", "😀"]
RECORD = np.dtype([("id", "u1"), ("value", "f8"), ("name", "S3"), ("when", "M8[s]")])
VALUES = [
    np.array(["NaT", "1969-12-31", "2024-02-29", "2024-03-01", "NaT"], "M8[ns]"),
    numbered((5,), "M8[10s]"),
    numbered((5,), "m8[D]"),
    np.array([word.encode() for word in WORDS]),
    np.array(WORDS),
    np.array(WORDS, "T"),
    np.array([b"", b"\0", b"a\0b\0", b"\xff" * 300, b"z"], object),
    np.frombuffer(bytes(range(15)), "V3"),
    np.array([(i, i / 3, b"ab", i) for i in range(5)], RECORD),
]


@pytest.fixture(params=LAYOUTS.values(), ids=LAYOUTS)
def layout(request):
    return {"chunks": 2, "sync": False, **request.param}


@pytest.mark.parametrize("values", VALUES, ids=lambda values: str(values.dtype))
def test_types_read_back_in_zarr_python(path, layout, values):
    array = zshard.create(path, 7, values.dtype, fill_value=values[2], **layout)
    array[4::-1] = values[::-1]
    expected = values[[0, 1, 2, 3, 4, 2, 2]]
    # zarr-python 3.1 lacks v3's `struct`, and fails on a shard of raw bytes.
    lacking = array.zarr_format == 3 if values.dtype.names else values.dtype.kind == "V" and array.shards
    if not (lacking and zarr.__version__.startswith("3.1.")):
        assert_same(zarr.open_array(path)[...], expected)
    assert array.append(values) == slice(7, 12)
    array = zshard.open(path)
    assert_same(array[...], np.concatenate([expected, values]))
    assert_same(array[[[3], [1]]], values[[[3], [1]]])
    assert_same(array[3], values[3])
    assert_same(array.fill_value, values[2])


def test_bfloat16_reads_back_in_tensorstore(path):
    values = np.array([1.5, -np.inf, 3e38], ml_dtypes.bfloat16)
    assert_same(zshard.create(path, data=values)[...], values)
    assert open_tensorstore(path).read().result().tobytes() == values.tobytes()
    message = run_python(
        """
        sys.modules["ml_dtypes"] = None
        array = zshard.open(sys.argv[1])
        try:
            array[0]
        except ImportError as error:
            print(array.shape, error)
        """,
        path,
    )
    assert message.startswith("(3,)")
    assert "pip install ml_dtypes" in message


def test_records_are_packed_and_may_nest(path):
    dtype = np.dtype([("a", "u1"), ("b", ">f4", (2, 3)), ("c", [("d", "i2"), ("e", "U2")])], align=True)
    values = np.array([(1, 0.5, (2, "é")), (3, 1.5, (4, "xy"))], dtype)
    found = zshard.create(path, data=values, zarr_format=2)[...]
    assert found.dtype.itemsize == 1 + 24 + 2 + 8
    assert_same(found.astype(dtype), values)
    with pytest.raises(IndexError, match=r"a\[\.\.\.\]\[name\]"):
        zshard.open(path)["a"]


def test_text_of_any_length():
    array = zshard.create(shape=(2, 3), dtype=str, fill_value="?")
    array[:, 1:] = ["a", "b" * 1000]
    array[1, None, ::2] = "z"
    assert array[...].tolist() == [["?", "a", "b" * 1000], ["z", "a", "z"]]
    assert array.read(0, out=np.empty(3, "U1")).tolist() == ["?", "a", "b"]
    assert zshard.create(data=np.array(WORDS, object)).dtype == np.dtype("T") == array.dtype


def test_objects_other_than_bytes_are_refused():
    array = zshard.create(data=[b"a", bytearray(b"b")][:1], dtype=bytes)
    for value in ("text", 5, None):
        with pytest.raises(TypeError, match="holds bytes"):
            array[0] = value
    assert array[...].tolist() == [b"a"]
    with pytest.raises(ValueError, match="string"):
        zshard.create(data=np.array([1, "a"], object))
    with pytest.raises(TypeError, match="na_object"):
        zshard.create(data=np.array(["a", None], np.dtypes.StringDType(na_object=None)))


def test_fill_values_are_exact(path):
    payload = np.uint32(0x7FC00001).view("float32")
    for value in (np.uint64(2**64 - 1), np.int64(-(2**63)), payload, np.float64(-0.0), np.complex64(1 - 2j)):
        zshard.create(path, 1, value.dtype, fill_value=value, overwrite=True, sync=False)
        assert zshard.open(path)[0].tobytes() == value.tobytes()
    array = zshard.create(shape=2, fill_value=None, zarr_format=2)
    assert (array.fill_value, array[0]) == (None, 0)


def test_the_codecs_of_other_libraries_are_understood(path):
    zshard.create(path / "v2", 4, compressor=numcodecs.Blosc("zstd", 7), zarr_format=2)
    assert zarr.open_array(path / "v2").compressors == (numcodecs.Blosc("zstd", 7),)
    chain = (zarr.codecs.GzipCodec(level=2), zarr.codecs.Crc32cCodec())
    zshard.create(path / "v3", 4, codecs=chain)
    assert zarr.open_array(path / "v3").compressors == chain


LOSSLESS = [
    {"id": "lz4", "acceleration": 2},
    {"id": "bz2", "level": 3},
    {"id": "lzma"},
    {"id": "zlib", "level": 4},
    {"id": "shuffle", "elementsize": 8},
    {"id": "delta", "dtype": "<f8"},
    {"id": "crc32"},
    {"id": "adler32"},
    {"id": "fletcher32"},
    {"id": "pcodec", "level": 4},
    {"id": "zfpy", "mode": 4, "tolerance": -1},
]
LOSSY = [
    {"id": "fixedscaleoffset", "offset": 100, "scale": 10, "dtype": "<f8", "astype": "<i2"},
    {"id": "quantize", "digits": 1, "dtype": "<f8"},
    {"id": "bitround", "keepbits": 5},
    {"id": "astype", "encode_dtype": "<f2", "decode_dtype": "<f8"},
]


@pytest.mark.parametrize("config", LOSSLESS + LOSSY, ids=lambda config: config["id"])
def test_codecs_read_back_in_zarr_python(path, layout, config):
    values = expected = numbered((20,), "float64") * 13.03125
    if config in LOSSY:
        codec = numcodecs.get_codec(config)
        expected = codec.decode(codec.encode(values.copy()))
        assert not np.array_equal(expected, values)
    array = zshard.create(path, data=values, codecs=[config], **layout)
    assert config["id"] in str(array.metadata)
    assert_same(array[...], expected)
    assert_same(zarr.open_array(path)[...], expected)


def test_attributes_with_lone_surrogates_survive_a_rewrite(path):
    names = {"scan\udce9": "scan\udce9.tif"}
    zarr.create_array(path, data=np.arange(3), attributes=names)
    zshard.open(path, mode="r+").attrs["\udcff"] = "\udcfe"
    assert dict(zshard.open(path).attrs) == dict(zarr.open_array(path).attrs) == names | {"\udcff": "\udcfe"}
