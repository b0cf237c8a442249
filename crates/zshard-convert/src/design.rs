//! What each array of the target looks like.

use zarr_codecs::{Codec, DataType, Filter, ZfpMode};
use zarr_meta::{ArrayMetadata, translate_codecs};

use super::options::{ConvertOptions, Shards};
use zshard_engine::layout::Layout;
use zshard_engine::{ArrayBuilder, Error, Result};
use zshard_source::source::Detail;

pub(super) struct Design {
    pub(super) metadata: ArrayMetadata,
    /// Whether the source's stored chunks are valid chunks of the target.
    pub(super) same_chunks: bool,
}

/// Refuses settings that would have no effect on any of `arrays`.
pub(super) fn check_settings(options: &ConvertOptions, arrays: &[&ArrayMetadata]) -> Result<()> {
    let refuse = |cause| Err(Error::InvalidArgument(cause));
    let shards = if let Shards::Shape(shape) = &options.shards { Some(shape) } else { None };
    for (name, shape) in [("chunks", options.chunks.as_ref()), ("shards", shards)] {
        let Some(rank) = shape.map(Vec::len) else { continue };
        match arrays {
            _ if arrays.iter().any(|array| array.shape().len() == rank) => {}
            [array] => {
                return refuse(format!(
                    "the {name} have {rank} axes, but the array has shape {:?}",
                    array.shape()
                ));
            }
            _ => return refuse(format!("the {name} have {rank} axes, but no array has")),
        }
    }
    let names: Vec<String> =
        arrays.iter().filter_map(|array| array.dimension_names()).flatten().flatten().collect();
    if let Some((name, _)) = options.named_chunks.iter().find(|(name, _)| !names.contains(name)) {
        return refuse(format!("no array has a dimension called {name:?}"));
    }
    if options.format.is_some_and(|format| !format.has_sharding())
        && matches!(options.shards, Shards::Shape(_) | Shards::Bytes(_))
    {
        return refuse("Zarr v2 has no shards".to_owned());
    }
    options
        .compressor
        .as_deref()
        .map_or(Ok(()), |text| zshard_engine::create::parse_compressor(text).map(drop))
}

/// The target of an array in another format, whose chunks and codecs are only a way to read it.
pub(super) fn for_foreign(source: &Layout, detail: Detail, options: &ConvertOptions) -> Result<Design> {
    let builder = match detail {
        Detail::Values => ArrayBuilder::new(source.shape(), source.metadata.data_type().clone()),
        Detail::Labels | Detail::Zarr => ArrayBuilder::like(&source.metadata),
    };
    let builder = Shapes { source, options }.apply(builder, None);
    let metadata =
        options.compressor.iter().fold(builder, |builder, text| builder.compressor(text)).metadata()?;
    Ok(Design { metadata, same_chunks: false })
}

/// The target of a Zarr array: as like it as the settings and the format allow.
pub(super) fn for_array(source: &Layout, options: &ConvertOptions) -> Result<Design> {
    let own = chunk_chain(source);
    let (flat, chunk) = flatten(source);
    let builder = Shapes { source, options }.apply(ArrayBuilder::like(&source.metadata), Some(chunk));
    let design = |metadata: ArrayMetadata, asked: Option<&[Codec]>| {
        let target = Layout::new(metadata.clone(), "the target")?;
        let translated = translate_codecs(&own, metadata.data_type(), metadata.format());
        let same_codecs =
            asked == Some(&own) || translated.is_ok_and(|codecs| codecs == chunk_chain(&target));
        Ok::<_, Error>(Design { same_chunks: same_codecs && source.chunks == target.chunks, metadata })
    };
    if let Some(text) = &options.compressor {
        return design(builder.compressor(text).metadata()?, None);
    }
    let with = |codecs: Vec<Codec>| builder.clone().codecs(codecs).metadata();
    if let Ok(metadata) = with(flat.clone())
        && let kept @ Design { same_chunks: true, .. } = design(metadata, Some(&flat))?
    {
        return Ok(kept);
    }
    design(recoding(&builder, flat)?, None)
}

/// The target if its chunks must be encoded anew, with those of `codecs` that change no value.
fn recoding(builder: &ArrayBuilder, mut codecs: Vec<Codec>) -> Result<ArrayMetadata> {
    // Without one of these, what is left of the chain is not worth keeping.
    let starts_anew = codecs.iter().any(|codec| {
        matches!(codec, Codec::Zfp(_)) || !matches!(codec, Codec::Filter(_)) && !is_lossless(codec)
    });
    if !codecs.iter().all(is_lossless) {
        // What follows a filter is set up for the type that the filter gives.
        codecs.retain(|codec| !matches!(codec, Codec::Filter(_) | Codec::Zfp(_) | Codec::Pcodec { .. }));
        if starts_anew {
            return builder.metadata();
        }
    }
    let with = |codecs: Vec<Codec>| builder.clone().codecs(codecs).metadata();
    let plain =
        |codec: &Codec| !matches!(codec, Codec::Transpose(_) | Codec::Filter(_) | Codec::RecordBytes(_));
    with(codecs.clone())
        .or_else(|_| with(codecs.into_iter().filter(plain).collect()))
        .or_else(|_| builder.metadata())
}

/// `design` for an array that cannot keep its stored chunks after all.
pub(super) fn without_loss(
    source: &Layout,
    options: &ConvertOptions,
    design: Design,
) -> Result<ArrayMetadata> {
    let (flat, chunk) = flatten(source);
    if options.compressor.is_some() || flat.iter().all(is_lossless) {
        return Ok(design.metadata);
    }
    recoding(&Shapes { source, options }.apply(ArrayBuilder::like(&source.metadata), Some(chunk)), flat)
}

fn is_lossless(codec: &Codec) -> bool {
    match codec {
        Codec::Filter(Filter::Delta { decoded, encoded }) => {
            decoded.0 == encoded.0
                && !matches!(decoded.0, DataType::Float16 | DataType::Float32 | DataType::Float64)
        }
        Codec::Filter(filter) => *filter == Filter::PackBits,
        // A reshape hides the codecs after it, and may not fit other chunks.
        Codec::Categorize { .. } | Codec::Reshape { .. } => false,
        Codec::PackBits { first_bit, last_bit, .. } => (*first_bit, *last_bit) == (0, None),
        Codec::Zfp(mode) | Codec::BareZfp(mode) => *mode == ZfpMode::Reversible,
        _ => true,
    }
}

/// The codecs of what the engine takes as one chunk.
fn chunk_chain(layout: &Layout) -> Vec<Codec> {
    let inner = |codec: &Codec| match codec {
        Codec::Sharding { codecs, .. } if layout.sharding.is_some() => codecs.clone(),
        codec => vec![codec.clone()],
    };
    layout.metadata.codecs().iter().flat_map(inner).collect()
}

/// The codecs with every level of sharding taken out, and the shape of the innermost chunk if it has one.
fn flatten(layout: &Layout) -> (Vec<Codec>, Option<Vec<u64>>) {
    let mut codecs = layout.metadata.codecs().to_vec();
    let mut chunk: Option<Vec<u64>> = layout.shards.iter().map(ndslice::Cuts::edge).collect();
    let mut axes: Vec<usize> = (0..layout.shape().len()).collect();
    let mut position = 0;
    while let Some(codec) = codecs.get(position).cloned() {
        match codec {
            Codec::Sharding { chunk_shape, codecs: inner, .. } => {
                let shape = chunk.insert(vec![0; axes.len()]);
                axes.iter().zip(chunk_shape).for_each(|(&axis, edge)| shape[axis] = edge as u64);
                codecs.splice(position..=position, inner);
                continue;
            }
            Codec::Transpose(order) => axes = order.iter().map(|&axis| axes[axis]).collect(),
            _ => {}
        }
        position += 1;
    }
    (codecs, chunk)
}

struct Shapes<'a> {
    source: &'a Layout,
    options: &'a ConvertOptions,
}

impl Shapes<'_> {
    /// Sets the format, chunks and shards. `own` is the source's chunk shape if it is worth keeping,
    /// with `Some(None)` for chunks that vary.
    fn apply(&self, builder: ArrayBuilder, own: Option<Option<Vec<u64>>>) -> ArrayBuilder {
        let Self { source, options } = *self;
        let format = options.format.unwrap_or_default();
        let varies = own == Some(None);
        let own = own.flatten();
        let asked = self.chunks(own.as_deref());
        let unchanged = asked.is_none() || asked == own;
        let chunks = asked.clone().or(own);
        let builder = builder.format(format);
        let with_chunks =
            |builder: ArrayBuilder| chunks.iter().fold(builder, |builder, chunks| builder.chunks(chunks));
        let has_shards = source.metadata.is_sharded();
        match &options.shards {
            _ if !format.has_sharding() => with_chunks(builder.unsharded()),
            Shards::None if varies && unchanged => builder.grid(source.metadata.grid().to_vec()),
            Shards::None => with_chunks(builder.unsharded()),
            Shards::Bytes(bytes) => with_chunks(builder.shard_bytes(*bytes)),
            Shards::Shape(shards) if shards.len() == source.shape().len() => {
                let shards = self.resolve(shards, chunks.as_deref());
                let divide = |chunks: &Vec<u64>| shards.iter().zip(chunks).all(|(s, &c)| s.is_multiple_of(c));
                let builder = builder.shards(&shards);
                if asked.is_some() || chunks.as_ref().is_some_and(divide) {
                    with_chunks(builder)
                } else {
                    builder
                }
            }
            _ if has_shards && unchanged => with_chunks(builder.grid(source.metadata.grid().to_vec())),
            _ => with_chunks(builder),
        }
    }

    /// The chunk shape that the settings give this array, if they give one.
    fn chunks(&self, own: Option<&[u64]>) -> Option<Vec<u64>> {
        let Self { source, options } = *self;
        let mut chunks = options.chunks.clone().filter(|chunks| chunks.len() == source.shape().len());
        for (axis, name) in source.metadata.dimension_names().into_iter().flatten().enumerate() {
            if let Some((_, length)) =
                options.named_chunks.iter().find(|(known, _)| Some(known) == name.as_ref())
            {
                let present =
                    || own.map_or_else(|| zshard_source::grid::largest_chunk(source), <[u64]>::to_vec);
                chunks.get_or_insert_with(present)[axis] = *length;
            }
        }
        chunks.map(|chunks| self.resolve(&chunks, None))
    }

    /// Spells out whole axes, rounded up to whole `units`.
    fn resolve(&self, shape: &[u64], units: Option<&[u64]>) -> Vec<u64> {
        let length = |(axis, &edge): (usize, &u64)| match edge {
            ConvertOptions::WHOLE_AXIS => {
                let unit = units.map_or(1, |units| units[axis].clamp(1, i64::MAX as u64));
                self.source.shape()[axis].max(1).next_multiple_of(unit)
            }
            edge => edge,
        };
        shape.iter().enumerate().map(length).collect()
    }
}
