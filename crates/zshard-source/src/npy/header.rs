//! The header of a `.npy` file.

use zarr_codecs::{DataType, Endian};
use zarr_meta::Json;
use zarr_store::Object;

use super::literal::{self, MAX_NESTING, TooDeep};
use zshard_engine::{Error, Result};

const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER_BYTES: u64 = 1 << 20;
/// NumPy pads the header to a multiple of this.
const ALIGNMENT: usize = 64;

pub(super) struct Header {
    pub(super) shape: Vec<u64>,
    pub(super) data_type: DataType,
    pub(super) orders: Vec<Endian>,
    pub(super) layout: Layout,
    /// Where the values begin.
    pub(super) offset: u64,
}

impl Header {
    pub(super) fn read(file: &dyn Object, key: &str) -> Result<Self> {
        let invalid = |cause: &str| Error::metadata(key.to_owned(), cause.to_owned());
        let unsupported = |cause: &str| Error::unsupported(key.to_owned(), cause.to_owned());
        let mut start = Vec::new();
        file.read_append(0..file.size().min(12), &mut start)?;
        let (version, begin, length) = match start.strip_prefix(MAGIC) {
            Some(&[1, _, a, b, ..]) => (1, 10, u64::from(u16::from_le_bytes([a, b]))),
            Some(&[version @ (2 | 3), _, a, b, c, d]) => {
                (version, 12, u64::from(u32::from_le_bytes([a, b, c, d])))
            }
            Some(&[4..=255, ..]) => {
                return Err(unsupported("only versions 1 to 3 of the .npy format are known"));
            }
            _ => return Err(invalid("this is not a .npy file")),
        };
        if length > MAX_HEADER_BYTES {
            return Err(unsupported("the header is longer than the limit of 1 MiB"));
        }
        if begin + length > file.size() {
            return Err(invalid("the file ends inside its header"));
        }
        let mut bytes = Vec::new();
        file.read_append(begin..begin + length, &mut bytes)?;
        let text = if version == 3 {
            String::from_utf8(bytes).ok()
        } else {
            Some(bytes.into_iter().map(char::from).collect())
        };
        let too_deep =
            |TooDeep| unsupported(&format!("the header nests deeper than the limit of {MAX_NESTING}"));
        let fields = text.map_or(Ok(None), |text| literal::parse(&text)).map_err(too_deep)?;
        let (descr, fortran, shape) = fields
            .as_ref()
            .and_then(members)
            .ok_or_else(|| invalid("the header is not a dictionary of descr, fortran_order and shape"))?;
        if descr.as_str().is_some_and(|descr| descr.ends_with('O')) {
            return Err(unsupported("the file holds pickled objects, which are never read"));
        }
        let (data_type, orders) =
            zarr_meta::parse_dtype(descr).map_err(|error| unsupported(&error.to_string()))?;
        let layout = if fortran { Layout::Fortran } else { Layout::C };
        Ok(Self { shape, data_type, orders, layout, offset: begin + length })
    }
}

fn members(fields: &Json) -> Option<(&Json, bool, Vec<u64>)> {
    let shape = fields.get("shape")?.as_array()?.iter().map(Json::as_u64).collect::<Option<_>>()?;
    Some((fields.get("descr")?, fields.get("fortran_order")?.as_bool()?, shape))
}

/// The header of a little-endian array in C order.
pub(super) fn write(shape: &[u64], data_type: &DataType) -> Result<Vec<u8>> {
    let has_name = !data_type.is_variable() && !matches!(data_type, DataType::BFloat16 | DataType::Narrow(_));
    let descr = zarr_meta::dtype_to_json(data_type, Endian::Little).ok().filter(|_| has_name);
    let descr =
        descr.ok_or_else(|| Error::InvalidArgument(format!("a .npy file cannot hold {data_type}")))?;
    let mut text = "{'descr': ".to_owned();
    literal::write_dtype(&descr, &mut text);
    text.push_str(", 'fortran_order': False, 'shape': ");
    literal::write_tuple(shape, &mut text);
    text.push_str(", }");

    let (version, width) = if text.len() + ALIGNMENT < usize::from(u16::MAX) { (1, 2) } else { (2, 4) };
    let begin = MAGIC.len() + 2 + width;
    let end = (begin + text.len() + 1).next_multiple_of(ALIGNMENT);
    let mut header = [MAGIC, &[version, 0], &(end - begin).to_le_bytes()[..width], text.as_bytes()].concat();
    header.resize(end - 1, b' ');
    header.push(b'\n');
    Ok(header)
}

/// Which axis runs fastest in the file: the last, or the first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Layout {
    C,
    Fortran,
}
