//! Shapes, and regular and rectilinear chunk grids.

use crate::error::{Error, Result, invalid, unsupported};
use crate::json::{Json, brief, object};

/// The most axes that an array may have.
const MAX_RANK: usize = 32;
const MAX_LENGTH: u64 = i64::MAX as u64;

pub(crate) fn check_shape(shape: &[u64]) -> Result<()> {
    if shape.len() > MAX_RANK {
        return Err(Error::Limit(format!("{} axes are more than the limit of {MAX_RANK}", shape.len())));
    }
    match shape.iter().find(|&&len| len > MAX_LENGTH) {
        Some(len) => Err(Error::Limit(format!("the length {len} is past the limit of 2^63 - 1"))),
        None => Ok(()),
    }
}

pub(crate) fn read_shape(json: &Json) -> Result<Vec<u64>> {
    let shape = json.integers()?;
    check_shape(&shape)?;
    Ok(shape)
}

/// How one axis of an array is cut into the cells that are each stored under one key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GridAxis {
    runs: Vec<(u64, u64)>,
    /// Whether metadata lists the edges, as against giving one that repeats for ever.
    listed: bool,
}

impl GridAxis {
    /// Cells that all have the length `edge`.
    pub fn regular(edge: u64) -> Self {
        Self { runs: vec![(edge, 0)], listed: false }
    }

    /// Cells of the given lengths, which must add up to at least the length of the axis.
    pub fn from_edges(edges: impl IntoIterator<Item = u64>) -> Self {
        Self::from_runs(edges.into_iter().map(|edge| (edge, 1)))
    }

    /// As [`from_edges`](Self::from_edges), from pairs of a length and how often it repeats.
    pub fn from_runs(pairs: impl IntoIterator<Item = (u64, u64)>) -> Self {
        let mut runs: Vec<(u64, u64)> = Vec::new();
        for (edge, count) in pairs {
            match runs.last_mut() {
                Some(last) if last.0 == edge => last.1 = last.1.saturating_add(count),
                _ => runs.push((edge, count)),
            }
        }
        Self { runs, listed: true }
    }

    /// Pairs of a cell's length and how often it repeats. In an array's grid they cover the axis.
    pub fn runs(&self) -> &[(u64, u64)] {
        &self.runs
    }

    /// The length of a cell, if all have the same.
    pub fn edge(&self) -> Option<u64> {
        if let [(edge, _)] = self.runs[..] { Some(edge) } else { None }
    }

    fn extent(&self) -> u64 {
        self.runs.iter().fold(0, |sum, &(edge, count)| sum.saturating_add(edge.saturating_mul(count)))
    }

    /// Makes the cells cover `len`. Repeating the last edge keeps it a multiple of a shard's chunks.
    pub(crate) fn cover(&mut self, len: u64) {
        let missing = len.saturating_sub(self.extent());
        match self.runs.last_mut() {
            Some((edge, count)) if self.listed => *count += missing.div_ceil((*edge).max(1)),
            Some((edge, count)) => *count = len.div_ceil((*edge).max(1)),
            None => {}
        }
    }

    fn from_json(json: &Json) -> Result<Self> {
        let run = |item: &Json| match item.as_array() {
            Some([edge, count]) => Ok((edge.integer()?, count.integer()?)),
            Some(_) => Err(item.expected("a length, or a pair of a length and a count")),
            None => Ok((item.integer()?, 1)),
        };
        Ok(if json.as_array().is_some() {
            Self::from_runs(json.list(run)?)
        } else {
            Self::regular(json.integer()?)
        })
    }

    fn to_json(&self) -> Json {
        let run =
            |&(edge, count): &(u64, u64)| if count == 1 { Json::from(edge) } else { [edge, count].into() };
        if self.listed { Json::array(self.runs.iter().map(run)) } else { self.edge().into() }
    }

    fn fitted(mut self, len: u64) -> Result<Self> {
        self.runs.retain(|&(_, count)| count > 0 || !self.listed);
        // Some writers give an empty axis a chunk length of 0, or no chunks.
        if len == 0 && (self.runs.is_empty() || self.edge() == Some(0)) {
            self = Self::regular(1);
        }
        if self.runs.iter().any(|&(edge, _)| edge == 0) {
            return Err(invalid!("a chunk length is 0"));
        }
        if self.runs.iter().any(|&(edge, _)| edge > MAX_LENGTH) || self.extent() == u64::MAX {
            return Err(Error::Limit("the chunk lengths are past the limit of 2^63 - 1".to_owned()));
        }
        if self.listed && self.extent() < len {
            return Err(invalid!("the chunks cover {} of its {len} elements", self.extent()));
        }
        self.cover(len);
        Ok(self)
    }
}

fn fit(axes: Vec<GridAxis>, shape: &[u64]) -> Result<Vec<GridAxis>> {
    if axes.len() != shape.len() {
        return Err(invalid!("the chunks have {} axes, but the array has {}", axes.len(), shape.len()));
    }
    let fitted = axes.into_iter().zip(shape).map(|(axis, &len)| axis.fitted(len));
    fitted.enumerate().map(|(i, axis)| axis.map_err(|error| error.within(format_args!("axis {i}")))).collect()
}

/// From a list of chunk lengths.
pub(crate) fn read_regular(json: &Json, shape: &[u64]) -> Result<Vec<GridAxis>> {
    fit(json.list(|edge| edge.integer().map(GridAxis::regular))?, shape)
}

pub(crate) fn read_v3(json: &Json, shape: &[u64]) -> Result<Vec<GridAxis>> {
    let (name, configuration) = json.named()?;
    match name {
        "regular" => configuration.need("chunk_shape", |json| read_regular(json, shape)),
        "rectilinear" => match configuration.or("kind", "inline", Json::text)? {
            "inline" => {
                configuration.need("chunk_shapes", |json| fit(json.list(GridAxis::from_json)?, shape))
            }
            kind => {
                Err(unsupported!("rectilinear grids of the kind {} are not supported", brief(&kind.into())))
            }
        },
        _ => Err(unsupported!("the grid {} is not supported", brief(&name.into()))),
    }
}

pub(crate) fn write_v2(grid: &[GridAxis]) -> Result<Json> {
    let edges: Option<Vec<u64>> = grid.iter().map(GridAxis::edge).collect();
    edges
        .map(Json::from)
        .ok_or_else(|| invalid!("Zarr v2 has no rectilinear grids; give a regular chunk shape"))
}

pub(crate) fn write_v3(grid: &[GridAxis]) -> Json {
    let axes = Json::array(grid.iter().map(GridAxis::to_json));
    if grid.iter().any(|axis| axis.listed) {
        object! {"name": "rectilinear", "configuration": object! {"kind": "inline", "chunk_shapes": axes}}
            .into()
    } else {
        object! {"name": "regular", "configuration": object! {"chunk_shape": axes}}.into()
    }
}
