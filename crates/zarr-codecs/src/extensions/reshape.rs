//! `reshape`. No element moves: the rest of the chain is a pipeline of its own, which is told another shape.

use crate::steps::transpose::{Axes, permuted};
use crate::steps::{Context, Size, Step, invalid};
use crate::{Pipeline, ReshapeAxis, Result};

const NAME: &str = "reshape";

#[derive(Debug)]
pub(crate) struct Reshape {
    /// The array's axes in the buffer, slowest first. The settings count axes in this order.
    axes: Vec<usize>,
    shape: Vec<ReshapeAxis>,
    inner: Pipeline,
}

impl Reshape {
    pub(crate) fn new(axes: &[usize], shape: &[ReshapeAxis], inner: Pipeline) -> Result<Self> {
        let merged = || shape.iter().flat_map(merged_axes);
        let cause = if shape.iter().filter(|axis| **axis == ReshapeAxis::Rest).count() > 1 {
            "only one length may be -1"
        } else if shape.contains(&ReshapeAxis::Length(0)) {
            "a length is 0"
        } else if !merged().is_sorted_by(|a, b| a < b) || merged().any(|&axis| axis >= axes.len()) {
            "the axes that it names must exist, and be in increasing order"
        } else {
            return Ok(Self { axes: axes.to_vec(), shape: shape.to_vec(), inner });
        };
        Err(invalid(NAME, cause))
    }

    fn apply(&self, shape: &[usize]) -> Result<Axes<usize>> {
        let old = permuted(shape, &self.axes);
        let stated = |axis: &ReshapeAxis| match axis {
            ReshapeAxis::Length(len) => *len,
            other => product(&permuted(&old, merged_axes(other))),
        };
        let mut new: Axes<usize> = self.shape.iter().map(stated).collect();
        if let Some(rest) = self.shape.iter().position(|axis| *axis == ReshapeAxis::Rest) {
            new[rest] = product(&old) / product(&new).max(1);
        }
        let stays_in_place = |(i, axis)| match merged_axes(axis) {
            [] => true,
            merged @ [first, ..] => {
                product(&new[..i]) == product(&old[..*first])
                    && product(&new[i + 1..]) == product(&old[merged[merged.len() - 1] + 1..])
            }
        };
        if product(&new) != product(&old) || !self.shape.iter().enumerate().all(stays_in_place) {
            return Err(invalid(NAME, format_args!("a chunk of {old:?} cannot become {new:?}")));
        }
        Ok(new)
    }
}

fn merged_axes(axis: &ReshapeAxis) -> &[usize] {
    if let ReshapeAxis::Merged(axes) = axis { axes } else { &[] }
}

fn product(lengths: &[usize]) -> usize {
    lengths.iter().copied().fold(1, usize::saturating_mul)
}

impl Step for Reshape {
    fn name(&self) -> &str {
        NAME
    }

    fn check(&self, shape: &[usize], _: Size) -> Result<()> {
        self.inner.check_shape(&self.apply(shape)?)
    }

    fn encoded_size(&self, shape: &[usize], _: Size) -> Size {
        let bound = self.apply(shape).ok().and_then(|shape| self.inner.max_encoded_len(&shape));
        bound.map_or(Size::Unbounded, Size::AtMost)
    }

    fn has_checksum(&self) -> bool {
        self.inner.has_checksum()
    }

    fn encode(&self, input: &[u8], out: &mut Vec<u8>, context: &mut Context) -> Result<()> {
        self.inner.encode(&self.apply(context.shape)?, input, out, context.scratch, context.heap)
    }

    fn decode(&self, input: &[u8], out: &mut [u8], context: &mut Context) -> Result<Option<usize>> {
        self.inner.decode(&self.apply(context.shape)?, input, out, context.scratch, context.heap)?;
        Ok(Some(out.len()))
    }
}
