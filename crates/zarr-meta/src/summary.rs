//! What can be said about an array without understanding it.

use crate::json::{Json, brief};
use crate::{Document, Format, codec, dtype, parse_dtype};

/// The facts that a stored array states, even if its type, grid or codecs are unknown.
///
/// The texts come from the document: escape them before they reach a terminal.
#[derive(Debug, Clone, PartialEq, Default)]
#[non_exhaustive]
pub struct Summary {
    /// The length of each axis.
    pub shape: Option<Vec<u64>>,
    /// The type's usual name if it is known, else the stored one.
    pub data_type: String,
    /// The shape of a chunk (the inner one, if there are shards), unless it varies.
    pub chunk_shape: Option<Vec<u64>>,
    /// The shape of a shard, if there are shards and it does not vary.
    pub shard_shape: Option<Vec<u64>>,
    /// The names of the codecs in order, with those inside a shard in the place of sharding itself.
    pub codecs: Vec<String>,
    /// The fill value as stored.
    pub fill_value: Json,
    /// The name of each axis that has one.
    pub dimension_names: Option<Vec<Option<String>>>,
}

impl Document {
    /// Describes the array as far as that is possible. It never fails.
    pub fn summary(&self) -> Summary {
        let field = |key| self.fields.get(key).unwrap_or(&Json::Null);
        let mut summary = Summary {
            shape: field("shape").integers().ok(),
            fill_value: field("fill_value").clone(),
            dimension_names: self.dimension_names(),
            ..Summary::default()
        };
        if self.format() == Format::V2 {
            let filters = field("filters").as_array().unwrap_or_default().iter();
            summary.codecs =
                filters.chain([field("compressor")]).filter(|codec| !codec.is_null()).map(name).collect();
            summary.chunk_shape = field("chunks").integers().ok();
            summary.data_type = match summary.codecs.first().map(String::as_str) {
                Some("vlen-utf8") => "string".to_owned(),
                Some("categorize") if field("dtype").as_str() == Some("|O") => "string".to_owned(),
                Some("vlen-bytes") => "bytes".to_owned(),
                _ => parse_dtype(field("dtype"))
                    .map_or_else(|_| name(field("dtype")), |known| known.0.to_string()),
            };
        } else {
            let stored = field("data_type");
            summary.data_type =
                dtype::v3::read(stored).map_or_else(|_| name(stored), |known| known.to_string());
            summary.chunk_shape =
                setting(field("chunk_grid"), "chunk_shape").and_then(|shape| shape.integers().ok());
            summary.add_codecs(field("codecs"), Depth::Array);
        }
        summary
    }
}

/// Whether a chain's shapes are those of the array's own chunks.
#[derive(Clone, Copy, PartialEq)]
enum Depth {
    Array,
    Inner,
}

impl Summary {
    fn add_codecs(&mut self, codecs: &Json, mut depth: Depth) {
        let mut axes: Option<Vec<usize>> = self.shape.as_ref().map(|shape| (0..shape.len()).collect());
        for codec in codecs.as_array().unwrap_or_default() {
            let codec_name = name(codec);
            if codec_name == "reshape" {
                depth = Depth::Inner;
            }
            if codec_name == "transpose" {
                let rank = axes.as_ref().map(Vec::len);
                let order = setting(codec, "order").and_then(|order| codec::read_order(order, rank).ok());
                axes = axes
                    .zip(order)
                    .and_then(|(axes, order)| order.iter().map(|&i| axes.get(i).copied()).collect());
            }
            match setting(codec, "codecs").filter(|_| codec_name == "sharding_indexed") {
                Some(inner) if depth == Depth::Array => {
                    let shape = setting(codec, "chunk_shape").and_then(|shape| shape.integers().ok());
                    let shape = shape.zip(axes.take()).map(|(shape, axes)| in_array_order(shape, axes));
                    self.shard_shape = std::mem::replace(&mut self.chunk_shape, shape);
                    self.add_codecs(inner, Depth::Inner);
                }
                Some(inner) => {
                    self.codecs.push(codec_name);
                    self.add_codecs(inner, Depth::Inner);
                }
                None => self.codecs.push(codec_name),
            }
        }
    }
}

fn in_array_order(shape: Vec<u64>, axes: Vec<usize>) -> Vec<u64> {
    let mut pairs: Vec<_> = axes.into_iter().zip(shape).collect();
    pairs.sort_unstable();
    pairs.into_iter().map(|(_, len)| len).collect()
}

fn setting<'a>(json: &'a Json, key: &str) -> Option<&'a Json> {
    json.get("configuration")?.get(key)
}

fn name(json: &Json) -> String {
    let name = json.get("id").or_else(|| json.get("name")).unwrap_or(json);
    name.as_str().map_or_else(|| brief(name), str::to_owned)
}
