//! What other programs write where it departs from the specification.

use std::sync::Arc;

use zarr_codecs::{BloscShuffle, ByteCodec, Codec, DataType, Endian};
use zarr_meta::{ArrayMetadata, Format, Json, MetadataBuilder, Registry};

use crate::{json, sharded, v2, v2_json, v3, v3_json};

const NETCDF: &str = r#""_nczarr_array": {"dimrefs": ["/g/y", "/x"], "storage": "chunked"}"#;

fn last_codec(changes: &str) -> Codec {
    v2(changes).unwrap().codecs().last().unwrap().clone()
}

#[test]
fn settings_may_be_words_and_levels_out_of_range() {
    for (stored, clean) in [
        (
            r#"{"id": "zstd", "level": 30, "checksum": "YES"}"#,
            r#"{"id": "zstd", "level": 22, "checksum": true}"#,
        ),
        (r#"{"id": "zstd", "level": 4294967293, "checksum": "no"}"#, r#"{"id": "zstd", "level": -3}"#),
        (r#"{"id": "zlib", "level": "12"}"#, r#"{"id": "zlib", "level": 9}"#),
        (r#"{"id": "bz2", "level": 0}"#, r#"{"id": "bz2", "level": 1}"#),
        (
            r#"{"id": "blosc", "shuffle": "BIT", "clevel": 11}"#,
            r#"{"id": "blosc", "shuffle": 2, "clevel": 9}"#,
        ),
        (r#"{"type": "raw"}"#, "null"),
    ] {
        let [stored, clean] = [stored, clean].map(|text| v2(&format!(r#""compressor": {text}"#)).unwrap());
        assert_eq!(stored.codecs(), clean.codecs());
        let converted = |array: &ArrayMetadata| array.to_builder().format(Format::V3).build().unwrap();
        assert_eq!(converted(&stored), converted(&clean));
    }
    let plain = last_codec(r#""compressor": {"id": "blosc", "shuffle": "NONE"}"#);
    assert!(matches!(plain, Codec::Blosc { shuffle: BloscShuffle::None, .. }));
    // A new array keeps the level, so that compiling it says what is wrong.
    let new = MetadataBuilder::new(&[1], DataType::Int8).codecs(vec![Codec::Gzip { level: 12 }]);
    assert_eq!(new.build().unwrap().codecs()[1], Codec::Gzip { level: 12 });
}

#[test]
fn a_shuffle_of_size_0_means_what_its_writer_meant() {
    let zero = r#""filters": [{"id": "shuffle", "elementsize": 0}]"#;
    for (changes, element_size) in [
        (zero.to_owned(), 4),
        (format!(r#"{zero}, "dimension_separator": "/", {NETCDF}"#), 4),
        (r#""filters": [{"id": "shuffle", "elementsize": "0"}], "dimension_separator": "/""#.to_owned(), 4),
        (format!(r#"{zero}, "dimension_separator": ".""#), 1),
        (r#""filters": [{"elementsize": 0, "id": "shuffle"}]"#.to_owned(), 1),
    ] {
        assert_eq!(last_codec(&changes), Codec::Shuffle { element_size }, "{changes}");
    }
    let error = v2(&format!(r#"{zero}, "dimension_separator": "/""#)).unwrap_err();
    assert!(error.to_string().contains("set it to 4 if netCDF"), "{error}");
}

#[test]
fn fill_values_in_other_spellings() {
    let date = |count: i64| count.to_ne_bytes().to_vec();
    for (changes, expected) in [
        (r#""dtype": ">S1", "fill_value": "z""#.to_owned(), b"z".to_vec()),
        (r#""dtype": "|S4", "fill_value": "N/A""#.to_owned(), b"N/A\0".to_vec()),
        (r#""dtype": "|S4", "fill_value": "none""#.to_owned(), b"\x9e\x89\xde\0".to_vec()),
        (format!(r#""dtype": "|S4", "fill_value": "none", {NETCDF}"#), b"none".to_vec()),
        (r#""dtype": ">S1", "fill_value": 0, "attributes": {"_FillValue": 0}"#.to_owned(), b"0".to_vec()),
        (r#""dtype": "|S1", "fill_value": 0"#.to_owned(), vec![0]),
        (format!(r#""dtype": "<U1", "fill_value": "z", {NETCDF}"#), b"z".to_vec()),
        (r#""dtype": "|S0", "filters": [{"id": "vlen-bytes"}], "fill_value": """#.to_owned(), vec![]),
        (r#""dtype": "|i1", "fill_value": [-2]"#.to_owned(), vec![0xfe]),
        (r#""dtype": "|u1", "fill_value": "7.0""#.to_owned(), vec![7]),
        (r#""dtype": "|b1", "fill_value": "1""#.to_owned(), vec![1]),
        (r#""dtype": "<c8", "fill_value": {"re": 0, "im": 0}"#.to_owned(), vec![0; 8]),
        (r#""dtype": "<m8[s]", "fill_value": null"#.to_owned(), date(i64::MIN)),
        (
            r#""dtype": "<M8[ms]", "fill_value": "2024-02-29T01:02:03.004""#.to_owned(),
            date(1_709_168_523_004),
        ),
        (r#""dtype": "<M8[D]", "fill_value": "1899-12-31""#.to_owned(), date(-25568)),
        (r#""dtype": "<M8[3M]", "fill_value": "1971-04""#.to_owned(), date(5)),
    ] {
        let array = v2(&changes).unwrap();
        assert_eq!(array.fill_bytes(), expected, "{changes}");
        for &format in Format::ALL {
            assert_eq!(
                array.to_builder().format(format).build().unwrap().fill_bytes(),
                expected,
                "{changes}"
            );
        }
    }
    for inexact in ["2023-02-29", "1970-01-01T00:00:00.5", "1970-13-01"] {
        assert!(v2(&format!(r#""dtype": "<M8[s]", "fill_value": "{inexact}""#)).is_err(), "{inexact}");
    }
}

#[test]
fn netcdf_names_dimensions_and_has_mislabelled_byte_orders() {
    let names = |changes: &str| Json::from(v2(changes).unwrap().dimension_names());
    assert_eq!(
        names(&format!(r#"{NETCDF}, "attributes": {{"_ARRAY_DIMENSIONS": []}}"#)),
        json(r#"["y", "x"]"#)
    );
    assert_eq!(
        names(r#""shape": [1], "chunks": [1], "_NCZARR_ARRAY": {"dimrefs": []}"#),
        json(r#"["_scalar_"]"#)
    );
    assert!(v2(&format!(r#""dtype": ">i4", {NETCDF}"#)).unwrap_err().to_string().contains("did not swap"));
    assert!(v2(&format!(r#""dtype": ">i4", "attributes": {{{NETCDF}}}"#)).is_ok());
}

#[test]
fn early_v3_is_read_and_converts_to_the_final_form() {
    let early = r#""fill_value": null, "codecs": [{"name": "transpose", "configuration": {"order": "F"}}]"#;
    let mut array = v3(early).unwrap();
    assert_eq!(array.codecs(), [Codec::Transpose(vec![1, 0]), Codec::Bytes(Endian::Little)]);
    array.set_shape(&[9, 9]).unwrap();
    assert_eq!(ArrayMetadata::parse(&array.to_json(), &Registry::new()).unwrap(), array);
    let converted = array.to_builder().build().unwrap().to_json();
    assert_eq!(converted.get("fill_value"), Some(&json("0")));
    assert!(converted.to_string().contains(r#"{"order": [1, 0]}}, {"name": "bytes""#));
    assert_eq!(v3(r#""codecs": "-""#).unwrap().codecs(), [Codec::Bytes(Endian::Little)]);
}

#[test]
fn lone_surrogates_are_written_back() {
    let text = r#"{"\udce9": ["a\ud83d", "\\udce9", "\ud83d\ud83d\ude00\ude00"]}"#;
    assert_eq!(json(text).to_string(), text.replace(r"\ud83d\ude00", "😀"));
    assert_eq!(Json::parse(json(text).to_bytes().unwrap()).unwrap(), json(text));
}

#[test]
fn a_date_without_a_unit_keeps_its_scale() {
    let again = v2(r#""dtype": "<M8[10generic]""#).unwrap().to_builder().build().unwrap();
    assert_eq!(again.to_json().get("dtype"), Some(&"<M8[10generic]".into()));
}

#[derive(Debug)]
struct Named(&'static str);

impl ByteCodec for Named {
    fn name(&self) -> &str {
        self.0
    }

    fn encode(&self, decoded: &[u8], out: &mut Vec<u8>) -> zarr_codecs::Result<()> {
        out.extend(decoded);
        Ok(())
    }

    fn decode(&self, encoded: &[u8], _: usize, out: &mut Vec<u8>) -> zarr_codecs::Result<()> {
        self.encode(encoded, out)
    }
}

#[test]
fn a_registered_codec_wins_over_a_built_in_one() {
    let custom = |name| Codec::Custom(Arc::new(Named(name)));
    let registry = Registry::new().with_codecs(&["base64", "packbits", "crc32c", "bytes"].map(custom));
    let array = ArrayMetadata::parse(&v2_json(r#""compressor": {"id": "base64"}"#), &registry).unwrap();
    let converted = array.to_builder().format(Format::V3).build().unwrap();
    assert_eq!(converted.codecs(), [Codec::Bytes(Endian::Little), custom("base64")]);
    let shard = sharded("[1, 1]", r#"["bytes", "packbits"]"#, r#"["bytes", "crc32c"]"#);
    let array = ArrayMetadata::parse(&v3_json(&format!(r#""codecs": {shard}"#)), &registry).unwrap();
    let [Codec::Sharding { codecs, index, .. }] = array.codecs() else { panic!("{array:?}") };
    assert_eq!(codecs[..], [Codec::Bytes(Endian::Little), custom("packbits")]);
    assert!(index.checksum());
}
