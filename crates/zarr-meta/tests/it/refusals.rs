use proptest::prelude::*;
use zarr_meta::{ArrayMetadata, Document, Error, Format, Json, Registry, check_node_name};

use crate::{json, sharded, v2, v2_json, v3, v3_json};

fn nested_shards(depth: usize) -> String {
    let codecs =
        (0..depth).fold(r#"["bytes"]"#.to_owned(), |inner, _| sharded("[1, 1]", &inner, r#"["bytes"]"#));
    format!(r#""codecs": {codecs}"#)
}

#[test]
fn snapshot_of_metadata_errors() {
    let rectilinear = |axes| {
        format!(r#""chunk_grid": {{"name": "rectilinear", "configuration": {{"chunk_shapes": {axes}}}}}"#)
    };
    let results = [
        v3(r#""zarr_format": 4"#),
        v3(r#""node_type": "-""#),
        v3(r#""shape": [7, -9]"#),
        v3(r#""shape": [7]"#),
        v3(r#""data_type": "posit8""#),
        v3(r#""fill_value": 2147483648"#),
        v3(r#""fill_value": 1.5"#),
        v3(r#""fill_value": "-""#),
        v3(r#""data_type": "float64", "fill_value": "0x7fc00001""#),
        v3(r#""codecs": ["bytes", "jpeg\u001bxl"]"#),
        v3(r#""codecs": ["numcodecs.pickle"]"#),
        v3(r#""codecs": [{"name": "bytes", "configuration": {"endian": "middle"}}]"#),
        v3(&format!(r#""codecs": {}"#, sharded("[2, 3]", r#"["bytes"]"#, r#"["bytes", "gzip"]"#))),
        v3(r#""chunk_grid": {"name": "hexagonal"}"#),
        v3(&rectilinear("[[1, 2], 3]")),
        v3(&rectilinear("[[7, 0], 3]")),
        v3(r#""chunk_key_encoding": "fanout""#),
        v3(r#""dimension_names": ["x"]"#),
        v3(r#""attributes": []"#),
        v3(r#""storage_transformers": [{"name": "manifest"}]"#),
        v3(r#""offset": {"by": 1}"#),
        v2(r#""dtype": "<f16""#),
        v2(r#""dtype": "|O""#),
        v2(r#""dtype": "|O", "filters": [{"id": "pickle"}]"#),
        v2(r#""dtype": [["a", "<i4"], ["a", "<i4"]]"#),
        v2(r#""dtype": "|S1", "fill_value": "YWI=""#),
        v2(r#""chunks": [0, 3]"#),
        v2(r#""order": "K""#),
        v2(r#""dimension_separator": "_""#),
        v2(r#""compressor": {"id": "blosc", "cname": "brotli"}"#),
    ];
    insta::assert_snapshot!(results.map(|result| result.unwrap_err().to_string()).join("\n"));
}

#[test]
fn each_limit_is_reached_and_then_named() {
    let rank = |n| v2(&format!(r#""shape": {0:?}, "chunks": {0:?}"#, vec![1; n]));
    let length = |len: u64| v2(&format!(r#""shape": [{len}, 1]"#));
    let element = |len: usize| v2(&format!(r#""dtype": "|V{len}", "fill_value": null"#));
    for (within, past, limit) in [
        (rank(32), rank(33), "limit of 32"),
        (length((1 << 63) - 1), length(1 << 63), "limit of 2^63 - 1"),
        (v3(&nested_shards(8)), v3(&nested_shards(9)), "limit of 8"),
        (element(64 << 20), element(usize::MAX), "limit of 64 MiB"),
    ] {
        assert!(within.is_ok(), "{limit}");
        assert!(matches!(past, Err(Error::Limit(cause)) if cause.contains(limit)), "{limit}");
    }
}

#[test]
fn reserved_names_are_refused() {
    for name in ["", ".", "..", "...", "__x", "zarr.json", "Zarr.JSON", ".zattrs", "a/b", "a\\b", "a\0"] {
        assert!(check_node_name(name).is_err(), "{name:?}");
    }
    for name in ["0", "c", "_x", ".hidden", "a b", "température"] {
        assert_eq!(check_node_name(name), Ok(()));
    }
}

/// Replaces the value that `skip` counts down to, depth first.
fn mutate(value: &mut Json, skip: &mut usize, with: &Json) {
    *skip = skip.wrapping_sub(1);
    match value {
        _ if *skip == 0 => *value = with.clone(),
        Json::Array(items) => items.iter_mut().for_each(|item| mutate(item, skip, with)),
        Json::Object(members) => members.values_mut().for_each(|member| mutate(member, skip, with)),
        _ => {}
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn a_changed_value_is_refused_or_survives_a_rewrite(base in 0..3usize, changes in prop::collection::vec((2..40usize, 0..16usize), 1..3)) {
        let odd = json(r#"[null, true, 0, -1, 1, 18446744073709551615, 9223372036854775807, 1e300, NaN, "", "é", "<U1", "0x", [], [[0, 0]], {}]"#);
        let mut stored = match base {
            0 => v2_json(r#""dtype": [["a", ">u2", [2]], ["b", "<M8[s]"]], "fill_value": "AA==", "compressor": {"id": "blosc", "shuffle": 1}"#),
            1 => v3_json(&nested_shards(1)),
            _ => v3_json(r#""chunk_grid": {"name": "rectilinear", "configuration": {"chunk_shapes": [[1, [3, 2]], 5]}}"#),
        };
        for (mut position, choice) in changes {
            mutate(&mut stored, &mut position, &odd.as_array().unwrap()[choice]);
        }
        let Ok(document) = Document::from_json(stored) else { return Ok(()) };
        let summary = document.summary();
        let Ok(mut array) = ArrayMetadata::from_document(document, &Registry::new()) else { return Ok(()) };
        prop_assert_eq!(summary.shape.as_deref(), Some(array.shape()));
        if let Ok(moved) = array.to_builder().format(Format::V3).build() {
            prop_assert_eq!(moved.fill_bytes(), array.fill_bytes());
        }
        if array.set_shape(&[i64::MAX as u64, 0]).is_ok() {
            prop_assert_eq!(ArrayMetadata::parse(&array.to_json(), &Registry::new()).map(|read| read.grid().to_vec()), Ok(array.grid().to_vec()));
        }
    }
}
