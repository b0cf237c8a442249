//! Tests of the public interface.

mod arrays;
mod codecs;
mod corpus;
mod groups;
mod json;
mod refusals;
mod writers;

use zarr_meta::{ArrayMetadata, Json, Registry, Result};

fn json(text: &str) -> Json {
    Json::parse(text).unwrap()
}

/// `base` with the members in `changes` replaced. The value `"-"` removes one.
fn patched(base: &str, changes: &str) -> Json {
    let mut members = json(base).as_object().unwrap().clone();
    members.extend(json(&format!("{{{changes}}}")).as_object().unwrap().clone());
    members.retain(|_, value| value.as_str() != Some("-"));
    members.into()
}

fn v2_json(changes: &str) -> Json {
    let base = r#"{"zarr_format": 2, "shape": [7, 9], "chunks": [4, 3], "dtype": "<i4", "fill_value": 0,
        "order": "C", "filters": null, "compressor": null}"#;
    patched(base, changes)
}

fn v3_json(changes: &str) -> Json {
    let base = r#"{"zarr_format": 3, "node_type": "array", "shape": [7, 9], "data_type": "int32",
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [4, 3]}},
        "chunk_key_encoding": {"name": "default"}, "fill_value": 0,
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}]}"#;
    patched(base, changes)
}

fn v2(changes: &str) -> Result<ArrayMetadata> {
    ArrayMetadata::parse(&v2_json(changes), &Registry::new())
}

fn v3(changes: &str) -> Result<ArrayMetadata> {
    ArrayMetadata::parse(&v3_json(changes), &Registry::new())
}

/// A list of codecs that is one shard.
fn sharded(chunk_shape: &str, codecs: &str, index_codecs: &str) -> String {
    format!(
        r#"[{{"name": "sharding_indexed", "configuration":
            {{"chunk_shape": {chunk_shape}, "codecs": {codecs}, "index_codecs": {index_codecs}}}}}]"#
    )
}
