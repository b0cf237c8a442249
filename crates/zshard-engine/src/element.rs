//! The Rust types of elements.

use half::{bf16, f16};
use ndarray::{ArrayRef, Dimension};
use ndslice::View;
use num_complex::{Complex32, Complex64};
use zarr_codecs::{DataType, Heap};
use zarr_meta::ArrayMetadata;

use crate::{Error, Result};

/// A Rust type that an array's elements can be read and written as.
///
/// | Type | Arrays |
/// |---|---|
/// | `bool`, integers, `f32`, `f64`, `half::f16`, `half::bf16`, `num_complex::Complex` | of that type |
/// | `i64` | also dates and durations, as counts of their unit |
/// | `String` | of variable-length text |
/// | `Vec<u8>` | of variable-length bytes or text |
///
/// Every fixed-size type, records included, can be read as bytes with
/// [`Array::read_into`](crate::Array::read_into).
pub trait Element: sealed::Element {}

mod sealed {
    use super::*;

    pub trait Element: Sized {
        /// The element as chunks and views hold it.
        type Stored: bytemuck::Pod;

        fn fits(data_type: &DataType) -> bool;

        fn from_stored(stored: Vec<Self::Stored>, heap: Option<&Heap>) -> Result<Vec<Self>>;

        fn with_view<D: Dimension, R>(
            values: &ArrayRef<Self, D>,
            heap: Option<&Heap>,
            use_view: impl FnOnce(View<'_>) -> Result<R>,
        ) -> Result<R>;
    }
}

/// Checks `T` against the array, and gives a heap if its elements need one.
pub(crate) fn heap_for<T: Element>(metadata: &ArrayMetadata) -> Result<Option<Heap>> {
    let data_type = metadata.data_type();
    if !T::fits(data_type) {
        let given = std::any::type_name::<T>();
        return Err(Error::InvalidArgument(format!("the array holds {data_type}, not {given}")));
    }
    Ok(heap(metadata))
}

/// A heap, if the elements need one.
pub fn heap(metadata: &ArrayMetadata) -> Option<Heap> {
    metadata.data_type().is_variable().then(|| Heap::new(metadata.fill_bytes()))
}

macro_rules! fixed {
    ($($type:ty: [$data_type:pat] $(stored as $stored:ty, $convert:expr)?;)*) => {$(
        impl Element for $type {}

        impl sealed::Element for $type {
            type Stored = fixed!(@first $({$stored})? {$type});

            fn fits(data_type: &DataType) -> bool {
                matches!(data_type, $data_type)
            }

            fn from_stored(stored: Vec<Self::Stored>, _: Option<&Heap>) -> Result<Vec<Self>> {
                Ok(stored $(.into_iter().map($convert).collect())?)
            }

            fn with_view<D: Dimension, R>(
                values: &ArrayRef<Self, D>,
                _: Option<&Heap>,
                use_view: impl FnOnce(View<'_>) -> Result<R>,
            ) -> Result<R> {
                use_view(View::from_ndarray(values))
            }
        }
    )*};
    (@first {$first:ty} $($rest:tt)*) => { $first };
}

fixed! {
    bool: [DataType::Bool] stored as u8, |byte| byte != 0;
    i8: [DataType::Int8];
    i16: [DataType::Int16];
    i32: [DataType::Int32];
    i64: [DataType::Int64 | DataType::DateTime { .. } | DataType::TimeDelta { .. }];
    u8: [DataType::UInt8];
    u16: [DataType::UInt16];
    u32: [DataType::UInt32];
    u64: [DataType::UInt64];
    f16: [DataType::Float16];
    bf16: [DataType::BFloat16];
    f32: [DataType::Float32];
    f64: [DataType::Float64];
    Complex32: [DataType::Complex64];
    Complex64: [DataType::Complex128];
}

macro_rules! variable {
    ($($type:ty: $data_type:pat, $convert:expr;)*) => {$(
        impl Element for $type {}

        impl sealed::Element for $type {
            type Stored = u64;

            fn fits(data_type: &DataType) -> bool {
                matches!(data_type, $data_type)
            }

            fn from_stored(handles: Vec<u64>, heap: Option<&Heap>) -> Result<Vec<Self>> {
                let heap = heap.expect("a variable-length array has a heap");
                let mut elements = Vec::new();
                elements.try_reserve_exact(handles.len()).map_err(|_| ndslice::Error::TooLarge)?;
                elements.extend(handles.into_iter().map(|handle| heap.with(handle, $convert)));
                Ok(elements)
            }

            fn with_view<D: Dimension, R>(
                values: &ArrayRef<Self, D>,
                heap: Option<&Heap>,
                use_view: impl FnOnce(View<'_>) -> Result<R>,
            ) -> Result<R> {
                let heap = heap.expect("a variable-length array has a heap");
                use_view(View::from_ndarray(&values.map(|value| heap.insert(value.as_ref()))))
            }
        }
    )*};
}

variable! {
    // Nothing is lost: the codec has checked the text.
    String: DataType::String, |bytes| String::from_utf8_lossy(bytes).into_owned();
    Vec<u8>: DataType::Bytes | DataType::String, <[u8]>::to_vec;
}
