use std::sync::Arc;

use zarr_codecs::{ByteCodec, Endian};
use zarr_meta::{ArrayMetadata, Codec, Document, Format, Json, Registry};

use crate::{json, sharded, v2, v2_json, v3, v3_json};

#[test]
fn snapshot_of_v2_codecs_in_v3() {
    let blosc =
        r#""compressor": {"id": "blosc", "cname": "zstd", "clevel": 3, "shuffle": -1, "blocksize": 0}"#;
    let cases = [
        blosc,
        &format!(r#"{blosc}, "dtype": "|u1""#),
        r#""compressor": {"id": "zstd", "level": 1}, "order": "F""#,
        r#""compressor": {"id": "lzma", "format": 3, "filters": [{"id": 3, "dist": 4}, {"id": 33}]}"#,
        r#""dtype": ">i4", "filters": [{"id": "delta", "dtype": ">i4", "astype": ">i2"}], "compressor": {"id": "bz2"}"#,
        r#""dtype": "<f8", "filters": [{"id": "fixedscaleoffset", "offset": 10, "scale": 0.5, "dtype": "<f8", "astype": "u1"}]"#,
        r#""dtype": "<f8", "filters": [{"id": "quantize", "digits": 2, "dtype": "<f8"}, {"id": "bitround", "keepbits": 9}]"#,
        r#""filters": [{"id": "astype", "decode_dtype": "<i4", "encode_dtype": "<i2"}], "compressor": {"id": "pcodec"}"#,
        r#""filters": [{"id": "shuffle"}, {"id": "lz4"}, {"id": "crc32", "location": "end"}], "compressor": {"id": "crc32c"}"#,
        r#""dtype": "<f4", "compressor": {"id": "zfpy", "mode": 4, "tolerance": 0.5}"#,
        r#""dtype": "|O", "filters": [{"id": "vlen-utf8"}], "compressor": {"id": "zlib", "level": "4"}"#,
    ];
    let lines = cases.map(|case| {
        let array = v2(case).unwrap();
        assert_eq!(array.to_builder().build().unwrap().codecs(), array.codecs());
        let moved = array.to_builder().format(Format::V3).build().unwrap();
        let back = moved.to_builder().format(Format::V2).build().unwrap();
        assert_eq!(back.to_builder().format(Format::V3).build().unwrap().codecs(), moved.codecs());
        moved.to_json().get("codecs").unwrap().to_string()
    });
    insta::assert_snapshot!(lines.join("\n"));
}

#[test]
fn v2_zstd_has_the_checksum_key_only_when_it_is_true() {
    for (stored, written) in
        [("", ""), (r#", "checksum": false"#, ""), (r#", "checksum": true"#, r#", "checksum": true"#)]
    {
        let compressor = |extra| format!(r#"{{"id": "zstd", "level": 1{extra}}}"#);
        let array = v2(&format!(r#""compressor": {}"#, compressor(stored))).unwrap();
        assert_eq!(
            array.to_builder().build().unwrap().to_json().get("compressor"),
            Some(&json(&compressor(written)))
        );
    }
}

#[test]
fn a_chain_that_the_other_format_cannot_spell_is_refused() {
    let reinterpreting = v2(r#""filters": [{"id": "delta", "dtype": "<u2"}]"#).unwrap();
    assert!(reinterpreting.to_builder().format(Format::V3).build().is_err());
    let shard = v3(&format!(r#""codecs": {}"#, sharded("[2, 3]", r#"["bytes"]"#, r#"["bytes"]"#))).unwrap();
    assert!(shard.to_builder().format(Format::V2).build().is_err());
}

#[test]
fn the_index_may_be_big_endian_and_lack_a_checksum() {
    let codecs =
        sharded("[2, 3]", r#"["bytes"]"#, r#"[{"name": "bytes", "configuration": {"endian": "big"}}]"#);
    let array = v3(&format!(r#""codecs": {codecs}"#)).unwrap().to_builder().build().unwrap();
    let [Codec::Sharding { index, .. }] = array.codecs() else { panic!("{array:?}") };
    assert_eq!((index.big_endian(), index.checksum(), index.index_at_start()), (true, false, false));
    assert!(
        matches!(array.codecs(), [Codec::Sharding { codecs, .. }] if *codecs == [Codec::Bytes(Endian::Little)])
    );
}

#[derive(Debug)]
struct Xor(u8);

impl ByteCodec for Xor {
    fn name(&self) -> &str {
        "example.xor"
    }

    fn configuration(&self) -> String {
        format!(r#"{{"key": {}}}"#, self.0)
    }

    fn encode(&self, decoded: &[u8], out: &mut Vec<u8>) -> zarr_codecs::Result<()> {
        out.extend(decoded.iter().map(|byte| byte ^ self.0));
        Ok(())
    }

    fn decode(&self, encoded: &[u8], _limit: usize, out: &mut Vec<u8>) -> zarr_codecs::Result<()> {
        self.encode(encoded, out)
    }
}

#[test]
fn a_registered_codec_is_read_and_written_in_both_formats() {
    let registry = Registry::new()
        .with("example.xor", |settings| Ok(Arc::new(Xor(settings["key"].as_u64().unwrap() as u8))));
    let stored = v2_json(
        r#""filters": [{"id": "example.xor", "key": 1}], "compressor": {"id": "example.xor", "key": 2}"#,
    );
    let array = ArrayMetadata::parse(&stored, &registry).unwrap();
    assert_eq!(array.codecs()[1..], [Codec::Custom(Arc::new(Xor(1))), Codec::Custom(Arc::new(Xor(2)))]);
    let moved = array.to_builder().format(Format::V3).build().unwrap();
    assert_eq!(ArrayMetadata::parse(&moved.to_json(), &registry).unwrap().codecs(), array.codecs());
    assert!(ArrayMetadata::parse(&stored, &Registry::new()).unwrap_err().to_string().contains("example.xor"));
}

#[test]
fn an_array_that_cannot_be_opened_can_be_described() {
    let shard = sharded("[3, 2]", r#"["bytes", "jpegxl"]"#, r#"["bytes"]"#);
    let codecs =
        format!(r#"[{{"name": "transpose", "configuration": {{"order": [1, 0]}}}}, {}"#, &shard[1..]);
    let stored = v3_json(&format!(r#""data_type": "int4", "codecs": {codecs}"#));
    let summary = Document::from_json(stored).unwrap().summary();
    assert_eq!((summary.data_type.as_str(), summary.shape), ("int4", Some(vec![7, 9])));
    assert_eq!((summary.chunk_shape, summary.shard_shape), (Some(vec![2, 3]), Some(vec![4, 3])));
    assert_eq!(summary.codecs, ["transpose", "bytes", "jpegxl"]);

    let stored = v2_json(r#""dtype": "|O", "filters": [{"id": "pickle"}], "fill_value": null"#);
    let summary = Document::from_json(stored).unwrap().summary();
    assert_eq!(
        (summary.data_type.as_str(), summary.codecs, summary.fill_value),
        ("|O", vec!["pickle".into()], Json::Null)
    );
}
