//! numcodecs' `zfpy`: a ZFP stream with a full header.

use std::fmt::Debug;
use std::marker::PhantomData;

use zfp_rs::{
    ZFP_HEADER_MAX_BITS, ZfpBitStream, ZfpConfig, ZfpDimensionality, ZfpField, ZfpFieldMetadata, ZfpFieldMut,
    ZfpHeaderMask, ZfpScalar, ZfpStreamAlignment,
};

use super::{Context, Size, Step, corrupt, invalid, typed};
use crate::buffer::append;
use crate::{DataType, Endian, Error, Result, StoredType, ZfpMode};

/// The most bytes of one block, which is 4 elements along each axis.
const MAX_BLOCK_BYTES: u64 = 4096;

/// `axes` are the array's as they lie in the buffer, or `None` if a filter has flattened it.
pub(crate) fn step(
    (data_type, endian): &StoredType,
    mode: ZfpMode,
    axes: Option<&[usize]>,
) -> Result<Box<dyn Step>> {
    let make = match data_type {
        DataType::Int32 => Zfp::<i32>::boxed,
        DataType::Int64 => Zfp::<i64>::boxed,
        DataType::Float32 => Zfp::<f32>::boxed,
        DataType::Float64 => Zfp::<f64>::boxed,
        _ => return Err(Error::Unsupported(format!("zfp cannot compress {data_type}"))),
    };
    Ok(make(mode, axes.unwrap_or_default().to_vec(), *endian))
}

#[derive(Debug)]
struct Zfp<T> {
    mode: ZfpMode,
    /// Empty for a flat buffer.
    axes: Vec<usize>,
    endian: Endian,
    number: PhantomData<fn() -> T>,
}

impl<T: ZfpScalar + Debug> Zfp<T> {
    fn boxed(mode: ZfpMode, axes: Vec<usize>, endian: Endian) -> Box<dyn Step> {
        Box::new(Self { mode, axes, endian, number: PhantomData })
    }

    /// ZFP's lengths: fastest first, with 0 for an unused one. Axes beyond four join the slowest.
    fn dims(&self, shape: &[usize], count: usize) -> [usize; 4] {
        let mut dims = [count, 0, 0, 0];
        for (i, &axis) in self.axes.iter().rev().enumerate() {
            dims[i.min(3)] = if i > 3 { dims[3].saturating_mul(shape[axis]) } else { shape[axis] };
        }
        dims
    }

    fn config(&self) -> Result<ZfpConfig> {
        use ZfpDimensionality::*;
        Ok(match self.mode {
            ZfpMode::Reversible => ZfpConfig::reversible(),
            ZfpMode::Accuracy(tolerance) => ZfpConfig::fixed_accuracy(tolerance),
            ZfpMode::Precision(planes) => ZfpConfig::fixed_precision(planes),
            ZfpMode::Rate(rate) => {
                let rank = [D1, D1, D2, D3, D4][self.axes.len().min(4)];
                let config = ZfpConfig::fixed_rate(rate, T::SCALAR_TYPE, rank, ZfpStreamAlignment::Unaligned);
                config.map_err(|error| invalid("zfp", error))?
            }
        })
    }
}

impl<T: ZfpScalar + Debug> Step for Zfp<T> {
    fn name(&self) -> &str {
        "zfp"
    }

    fn encoded_size(&self, shape: &[usize], decoded: Size) -> Size {
        decoded.compressed().map(|len| {
            let blocks = self.dims(shape, len as usize).map(|edge| edge.div_ceil(4).max(1) as u64);
            blocks.into_iter().fold(MAX_BLOCK_BYTES, u64::saturating_mul).saturating_add(len)
        })
    }

    fn encode(&self, input: &[u8], out: &mut Vec<u8>, context: &mut Context) -> Result<()> {
        let numbers = typed::from_bytes::<T>("zfp", input, self.endian)?;
        let (config, dims) = (self.config()?, self.dims(context.shape, numbers.len()));
        let field = ZfpField::new(&numbers, dims).map_err(|error| invalid("zfp", error))?;
        let bound = config.maximum_size(T::SCALAR_TYPE, dims).unwrap_or(usize::MAX);
        let bound = bound.saturating_add(ZFP_HEADER_MAX_BITS as usize);
        let mut stream = ZfpBitStream::new(bound).map_err(|_| Error::OutOfMemory(bound))?;
        let metadata = ZfpFieldMetadata { scalar_type: T::SCALAR_TYPE, dims };
        stream
            .write_header(&config, &metadata, ZfpHeaderMask::FULL)
            .map_err(|error| invalid("zfp", error))?;
        stream.compress(&config, &field).map_err(|error| invalid("zfp", error))?;
        append(out, stream.as_bytes())
    }

    fn decode(&self, input: &[u8], out: &mut [u8], _: &mut Context) -> Result<Option<usize>> {
        // Streams are whole 64-bit words. The rest of a cut one would read as zeros, unnoticed.
        if !input.len().is_multiple_of(8) {
            return Err(corrupt("zfp", "the stream is cut short"));
        }
        let mut stream = ZfpBitStream::from_bytes(input).map_err(|_| Error::OutOfMemory(input.len()))?;
        let header = stream.read_header(ZfpHeaderMask::FULL).map_err(|error| corrupt("zfp", error))?;
        let (metadata, config) =
            header.metadata.zip(header.config).ok_or_else(|| corrupt("zfp", "no header"))?;
        if metadata.scalar_type != T::SCALAR_TYPE {
            return Err(corrupt("zfp", format_args!("the stream holds {:?}", metadata.scalar_type)));
        }
        let count = metadata.dims.iter().fold(1usize, |count, &edge| count.saturating_mul(edge.max(1)));
        // A block has at most 256 elements and takes at least a bit.
        if count / (256 * 8) > input.len() {
            return Err(corrupt("zfp", format_args!("{} bytes cannot hold {count} elements", input.len())));
        }
        if count > out.len() / size_of::<T>() {
            return Ok(None);
        }
        let mut numbers = typed::zeros::<T>(count)?;
        let mut field =
            ZfpFieldMut::new(&mut numbers, metadata.dims).map_err(|error| corrupt("zfp", error))?;
        stream.decompress(&config, &mut field).map_err(|error| corrupt("zfp", error))?;
        Ok(Some(typed::to_bytes(&numbers, out, self.endian)))
    }
}
