//! Codecs in metadata: v3's names, and numcodecs' identifiers with or without the `numcodecs.` prefix.

mod arrange;
mod extensions;
mod levels;
mod read;
mod registry;
mod write;

pub use arrange::translate_codecs;
pub(crate) use arrange::with_serializer;
pub(crate) use levels::clamp_levels;
pub use read::parse_codecs;
pub(crate) use read::{Reader, read_order, read_v3};
pub use registry::Registry;
pub(crate) use write::{write_v2, write_v3};
use zarr_codecs::{BloscShuffle, ChecksumKind, Codec, DataType, Endian, Filter, LzmaFormat, StoredType};

/// v3's name and v2's number.
const SHUFFLES: [(BloscShuffle, &str, i64); 4] = [
    (BloscShuffle::None, "noshuffle", 0),
    (BloscShuffle::Byte, "shuffle", 1),
    (BloscShuffle::Bit, "bitshuffle", 2),
    (BloscShuffle::Auto, "autoshuffle", -1),
];

/// numcodecs' identifier, and whether it puts the sum first unless told otherwise.
const CHECKSUMS: [(ChecksumKind, &str, bool); 4] = [
    (ChecksumKind::Crc32, "crc32", true),
    (ChecksumKind::Crc32c, "crc32c", false),
    (ChecksumKind::Adler32, "adler32", true),
    (ChecksumKind::Fletcher32, "fletcher32", false),
];

const LZMA_FORMATS: [(LzmaFormat, i64); 3] =
    [(LzmaFormat::Xz, 1), (LzmaFormat::Alone, 2), (LzmaFormat::Raw, 3)];

/// Whether the codec can be the one that turns a chain's elements into bytes.
fn is_serializer(codec: &Codec) -> bool {
    use Codec as C;
    matches!(
        codec,
        C::Bytes(_)
            | C::RecordBytes(_)
            | C::VlenUtf8
            | C::VlenBytes
            | C::Sharding { .. }
            | C::Pcodec { .. }
            | C::Zfp(_)
            | C::BareZfp(_)
            | C::PackBits { .. }
            | C::Reshape { .. }
            | C::Categorize { decoded: (DataType::String, _), .. }
    )
}

/// The decoded and the encoded type of a filter that states them.
fn filter_types(filter: &Filter) -> Option<(&StoredType, &StoredType)> {
    match filter {
        Filter::Delta { decoded, encoded }
        | Filter::FixedScaleOffset { decoded, encoded, .. }
        | Filter::Quantize { decoded, encoded, .. }
        | Filter::AsType { decoded, encoded } => Some((decoded, encoded)),
        _ => None,
    }
}

/// The type of the elements that leave `codec`.
fn type_after(codec: &Codec, before: DataType) -> DataType {
    match codec {
        Codec::Filter(Filter::PackBits) => DataType::UInt8,
        Codec::Filter(Filter::CastValue(cast)) => cast.data_type.clone(),
        Codec::Categorize { encoded, .. } => encoded.0.clone(),
        Codec::Filter(filter) => filter_types(filter).map_or(before, |(_, encoded)| encoded.0.clone()),
        _ => before,
    }
}

/// The stored byte order of each leaf of the type.
pub(crate) fn byte_orders(codecs: &[Codec], data_type: &DataType) -> Vec<Endian> {
    let all = |order| vec![order; crate::dtype::leaves(data_type).len()];
    match codecs.iter().find(|codec| is_serializer(codec)) {
        Some(Codec::Bytes(order)) => all(*order),
        Some(Codec::RecordBytes(orders)) => orders.clone(),
        Some(Codec::Sharding { codecs, .. } | Codec::Reshape { codecs, .. }) => {
            byte_orders(codecs, data_type)
        }
        _ => all(Endian::Little),
    }
}
