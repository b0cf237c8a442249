//! From codecs to JSON, in the spellings that zarr-python and tensorstore read.

use shard_index::IndexFormat;
use zarr_codecs::{
    BloscShuffle, Codec, DataType, Endian, Filter, LzmaFilter, PcodecDelta, PcodecMode, StoredType, ZfpMode,
};

use super::{CHECKSUMS, LZMA_FORMATS, SHUFFLES, extensions, type_after};
use crate::dtype_to_json;
use crate::error::{Error, Result, unsupported};
use crate::json::{Attributes, Json, object};

pub(crate) fn write_v2(codec: &Codec) -> Result<Json> {
    let (id, configuration) = numcodecs(codec)?;
    let mut members = object! {"id": id};
    members.extend(configuration);
    Ok(members.into())
}

pub(crate) fn write_v3(codecs: &[Codec], data_type: &DataType) -> Result<Json> {
    objects(codecs, data_type).map(Json::from)
}

fn objects(codecs: &[Codec], data_type: &DataType) -> Result<Vec<Attributes>> {
    let mut data_type = data_type.clone();
    let mut chain = Vec::new();
    for codec in codecs {
        let (name, configuration) = match registered(codec, &data_type)? {
            Some((name, configuration)) => (name.to_owned(), configuration),
            None => numcodecs(codec).map(|(id, configuration)| (format!("numcodecs.{id}"), configuration))?,
        };
        let bare = configuration.is_empty() && matches!(codec, Codec::Bytes(_) | Codec::Crc32c);
        chain.push(if bare {
            object! {"name": name}
        } else {
            object! {"name": name, "configuration": configuration}
        });
        if let Codec::Reshape { codecs, .. } = codec {
            chain.extend(objects(codecs, &data_type)?);
        }
        data_type = type_after(codec, data_type);
    }
    Ok(chain)
}

/// The codecs that have a v3 name of their own.
fn registered<'a>(codec: &'a Codec, data_type: &DataType) -> Result<Option<(&'a str, Attributes)>> {
    Ok(Some(match codec {
        Codec::Transpose(order) => ("transpose", object! {"order": order.clone()}),
        Codec::Bytes(_) if !data_type.has_byte_order() => ("bytes", Attributes::new()),
        Codec::Bytes(Endian::Little) => ("bytes", object! {"endian": "little"}),
        Codec::Bytes(Endian::Big) => ("bytes", object! {"endian": "big"}),
        Codec::Sharding { chunk_shape, codecs, index } => (
            "sharding_indexed",
            object! {
                "chunk_shape": chunk_shape.clone(),
                "codecs": write_v3(codecs, data_type)?,
                "index_codecs": index_codecs(*index)?,
                "index_location": location(index.index_at_start()),
            },
        ),
        Codec::Zstd { level, checksum } => ("zstd", object! {"level": *level, "checksum": *checksum}),
        Codec::Gzip { level } => ("gzip", object! {"level": if *level == -1 { 6 } else { *level }}),
        Codec::Blosc { compressor, level, shuffle, type_size, block_size } => {
            let type_size = type_size.unwrap_or(if data_type.is_variable() { 1 } else { data_type.size() });
            let shuffle = match shuffle {
                BloscShuffle::Auto if type_size == 1 => BloscShuffle::Bit,
                BloscShuffle::Auto => BloscShuffle::Byte,
                other => *other,
            };
            let configuration = object! {
                "cname": compressor.name(),
                "clevel": *level,
                "shuffle": SHUFFLES.iter().find(|known| known.0 == shuffle).map(|known| known.1),
                "typesize": type_size,
                "blocksize": *block_size,
            };
            ("blosc", configuration)
        }
        Codec::Crc32c | Codec::VlenUtf8 | Codec::VlenBytes | Codec::Custom(_) => numcodecs(codec)?,
        _ => return extensions::write(codec, data_type),
    }))
}

fn index_codecs(index: IndexFormat) -> Result<Json> {
    let mut codecs = vec![Codec::Bytes(if index.big_endian() { Endian::Big } else { Endian::Little })];
    codecs.extend(index.checksum().then_some(Codec::Crc32c));
    write_v3(&codecs, &DataType::UInt64)
}

fn location(at_start: bool) -> &'static str {
    if at_start { "start" } else { "end" }
}

fn unwritable(codec: &dyn std::fmt::Debug) -> Error {
    unsupported!("the codec {codec:?} has no spelling at this place in this format")
}

fn numcodecs(codec: &Codec) -> Result<(&str, Attributes)> {
    Ok(match codec {
        Codec::VlenUtf8 => ("vlen-utf8", Attributes::new()),
        Codec::VlenBytes => ("vlen-bytes", Attributes::new()),
        Codec::Crc32c => ("crc32c", Attributes::new()),
        // Old readers refuse the checksum key, even when it is false.
        Codec::Zstd { level, checksum: false } => ("zstd", object! {"level": *level}),
        Codec::Zstd { level, checksum: true } => ("zstd", object! {"level": *level, "checksum": true}),
        Codec::Gzip { level } => ("gzip", object! {"level": *level}),
        Codec::Zlib { level } => ("zlib", object! {"level": *level}),
        Codec::Bz2 { level } => ("bz2", object! {"level": *level}),
        Codec::Lz4 { acceleration } => ("lz4", object! {"acceleration": *acceleration}),
        Codec::Shuffle { element_size } => ("shuffle", object! {"elementsize": (*element_size).max(1)}),
        Codec::Blosc { compressor, level, shuffle, block_size, .. } => {
            let shuffle = SHUFFLES.iter().find(|known| known.0 == *shuffle).map(|known| known.2);
            (
                "blosc",
                object! {"cname": compressor.name(), "clevel": *level, "shuffle": shuffle, "blocksize": *block_size},
            )
        }
        Codec::Checksum { kind, at_start } => match CHECKSUMS.iter().find(|known| known.0 == *kind) {
            Some((_, id, default)) if default == at_start => (id, Attributes::new()),
            Some((_, id, _)) => (id, object! {"location": location(*at_start)}),
            None => return Err(unwritable(codec)),
        },
        Codec::Lzma { format, check, preset, filters } => {
            let format = LZMA_FORMATS.iter().find(|known| known.0 == *format).map(|known| known.1);
            let filters = (!filters.is_empty()).then(|| Json::array(filters.iter().map(lzma_filter)));
            ("lzma", object! {"format": format, "check": *check, "preset": *preset, "filters": filters})
        }
        Codec::Pcodec { level, mode, delta, page_len } => {
            ("pcodec", pcodec(*level, *mode, *delta, *page_len)?)
        }
        Codec::Base64 => ("base64", Attributes::new()),
        Codec::JenkinsLookup3 { seed } => {
            ("jenkins_lookup3", object! {"initval": *seed, "prefix": Json::Null})
        }
        Codec::Categorize { labels, decoded, encoded } => (
            "categorize",
            object! {"labels": labels.clone(), "dtype": spell(decoded)?, "astype": spell(encoded)?},
        ),
        Codec::Zfp(mode) => ("zfpy", zfp(*mode)?),
        Codec::Filter(filter) => write_filter(filter)?,
        Codec::Custom(custom) => {
            let configuration = Json::parse(custom.configuration()).and_then(Json::into_object);
            (custom.name(), configuration.map_err(|error| error.within(custom.name().escape_debug()))?)
        }
        _ => return Err(unwritable(codec)),
    })
}

fn lzma_filter((id, settings): &LzmaFilter) -> Attributes {
    let mut members = object! {"id": *id};
    members.extend(settings.iter().map(|(key, value)| (key.clone(), Json::from(*value))));
    members
}

fn pcodec(level: usize, mode: PcodecMode, delta: PcodecDelta, page_len: usize) -> Result<Attributes> {
    let (delta_spec, order) = match delta {
        PcodecDelta::Auto => ("auto", None),
        PcodecDelta::None => ("none", None),
        PcodecDelta::Consecutive(order) => ("try_consecutive", Some(order)),
        PcodecDelta::Lookback => ("try_lookback", None),
        _ => return Err(unwritable(&delta)),
    };
    Ok(object! {
        "level": level,
        "mode_spec": if mode == PcodecMode::Auto { "auto" } else { "classic" },
        "delta_spec": delta_spec,
        "paging_spec": "equal_pages_up_to",
        "delta_encoding_order": order,
        "equal_pages_up_to": page_len,
    })
}

fn zfp(mode: ZfpMode) -> Result<Attributes> {
    Ok(match mode {
        ZfpMode::Rate(rate) => object! {"mode": 2, "rate": rate},
        ZfpMode::Precision(planes) => object! {"mode": 3, "precision": planes},
        ZfpMode::Accuracy(tolerance) => object! {"mode": 4, "tolerance": tolerance},
        // numcodecs cannot write with mode 5; its lossless default is this.
        ZfpMode::Reversible => object! {"mode": 4, "tolerance": -1},
        _ => return Err(unwritable(&mode)),
    })
}

fn spell((data_type, order): &StoredType) -> Result<Json> {
    dtype_to_json(data_type, *order)
}

fn write_filter(filter: &Filter) -> Result<(&'static str, Attributes)> {
    // With an integer, NumPy keeps integer data in its own type.
    let number = |value: f64| Json::from(value).as_i64().map_or(value.into(), Json::from);
    Ok(match filter {
        Filter::Delta { decoded, encoded } => {
            ("delta", object! {"dtype": spell(decoded)?, "astype": spell(encoded)?})
        }
        Filter::FixedScaleOffset { offset, scale, decoded, encoded } => (
            "fixedscaleoffset",
            object! {"scale": number(*scale), "offset": number(*offset), "dtype": spell(decoded)?, "astype": spell(encoded)?},
        ),
        Filter::Quantize { digits, decoded, encoded } => {
            ("quantize", object! {"digits": *digits, "dtype": spell(decoded)?, "astype": spell(encoded)?})
        }
        Filter::PackBits => ("packbits", Attributes::new()),
        Filter::BitRound { keep_bits } => ("bitround", object! {"keepbits": *keep_bits}),
        Filter::AsType { decoded, encoded } => {
            ("astype", object! {"encode_dtype": spell(encoded)?, "decode_dtype": spell(decoded)?})
        }
        _ => return Err(unwritable(filter)),
    })
}
