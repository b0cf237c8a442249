//! numcodecs' `pcodec`: Pco's standalone format.

use std::marker::PhantomData;

use bytemuck::Pod;
use pco::data_types::Number;
use pco::standalone::{DecompressorItem, FileDecompressor, simple_compress};
use pco::{ChunkConfig, DeltaSpec, ModeSpec, PagingSpec};

use super::{Context, Size, Step, corrupt, in_range, invalid, typed};
use crate::buffer::append;
use crate::{DataType, Endian, Error, PcodecDelta, PcodecMode, Result, StoredType};

pub(crate) fn step(
    (data_type, endian): &StoredType,
    level: usize,
    mode: PcodecMode,
    delta: PcodecDelta,
    page_len: usize,
) -> Result<Box<dyn Step>> {
    let delta = match delta {
        PcodecDelta::Auto => DeltaSpec::Auto,
        PcodecDelta::None => DeltaSpec::NoOp,
        PcodecDelta::Lookback => DeltaSpec::TryLookback,
        PcodecDelta::Consecutive(order) => {
            DeltaSpec::TryConsecutive(in_range("pcodec", "delta_encoding_order", order, 0..=7)?)
        }
    };
    let page_len = in_range("pcodec", "equal_pages_up_to", page_len, 1..=usize::MAX)?;
    let config = ChunkConfig::default()
        .with_compression_level(in_range("pcodec", "level", level, 0..=12)?)
        .with_mode_spec(if mode == PcodecMode::Auto { ModeSpec::Auto } else { ModeSpec::Classic })
        .with_delta_spec(delta)
        .with_paging_spec(PagingSpec::EqualPagesUpTo(page_len))
        .with_enable_8_bit(true);
    let make = match data_type {
        DataType::Int8 => Pcodec::<i8>::boxed,
        DataType::Int16 => Pcodec::<i16>::boxed,
        DataType::Int32 => Pcodec::<i32>::boxed,
        DataType::Int64 | DataType::DateTime { .. } | DataType::TimeDelta { .. } => Pcodec::<i64>::boxed,
        DataType::UInt8 => Pcodec::<u8>::boxed,
        DataType::UInt16 => Pcodec::<u16>::boxed,
        DataType::UInt32 => Pcodec::<u32>::boxed,
        DataType::UInt64 => Pcodec::<u64>::boxed,
        DataType::Float16 => Pcodec::<half::f16>::boxed,
        DataType::Float32 => Pcodec::<f32>::boxed,
        DataType::Float64 => Pcodec::<f64>::boxed,
        _ => return Err(Error::Unsupported(format!("pcodec cannot compress {data_type}"))),
    };
    Ok(make(config, page_len, *endian))
}

#[derive(Debug)]
struct Pcodec<T> {
    config: ChunkConfig,
    page_len: usize,
    endian: Endian,
    number: PhantomData<fn() -> T>,
}

impl<T: Number + Pod> Pcodec<T> {
    fn boxed(config: ChunkConfig, page_len: usize, endian: Endian) -> Box<dyn Step> {
        Box::new(Self { config, page_len, endian, number: PhantomData })
    }
}

impl<T: Number + Pod> Step for Pcodec<T> {
    fn name(&self) -> &str {
        "pcodec"
    }

    /// Each page has tables of its own, which can outweigh a short one.
    fn encoded_size(&self, _: &[usize], decoded: Size) -> Size {
        let pages = decoded.bound().unwrap_or(0).div_ceil(self.page_len as u64);
        decoded.compressed().map(|len| len.saturating_mul(2).saturating_add(pages.saturating_mul(256)))
    }

    fn encode(&self, input: &[u8], out: &mut Vec<u8>, _: &mut Context) -> Result<()> {
        let numbers = typed::from_bytes::<T>("pcodec", input, self.endian)?;
        append(out, &simple_compress(&numbers, &self.config).map_err(|error| invalid("pcodec", error))?)
    }

    fn decode(&self, input: &[u8], out: &mut [u8], _: &mut Context) -> Result<Option<usize>> {
        let damaged = |error| corrupt("pcodec", error);
        let (file, mut rest) = FileDecompressor::new(input).map_err(damaged)?;
        let mut len = 0;
        while let DecompressorItem::Chunk(mut page) =
            file.chunk_decompressor::<T, _>(rest).map_err(damaged)?
        {
            if page.n() > (out.len() - len) / size_of::<T>() {
                return Ok(None);
            }
            let mut numbers = typed::zeros(page.n())?;
            page.read(&mut numbers).map_err(damaged)?;
            len += typed::to_bytes(&numbers, &mut out[len..], self.endian);
            rest = page.into_src();
        }
        Ok(Some(len))
    }
}
