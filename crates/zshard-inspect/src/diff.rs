//! Comparing two hierarchies, whatever their layouts.

use std::collections::BTreeMap;

use zarr_codecs::Heap;
use zarr_meta::{ArrayMetadata, Attributes, Document, Json, NodeKind};

use super::Inspector;
use zshard_engine::call::Access;
use zshard_engine::{Error, Result};
use zshard_image::ome::Neutral;
use zshard_source::blocks::{Blocks, Sizing};
use zshard_source::chunks::{Chunks, read_regions, touched};
use zshard_source::grid::{self, Block, Coords, Region};
use zshard_source::source::Detail;

/// The most that is read of each side at once, and what is enough unless their chunks cross.
const MOST_BYTES: u64 = 256 << 20;
const ENOUGH_BYTES: u64 = 32 << 20;

/// How many of an array's differing elements are given.
const SHOWN: usize = 10;

/// One way in which two hierarchies differ. In each pair, the first is this side's.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Difference {
    /// A node, or a fact about it, differs. `None` is absent.
    #[non_exhaustive]
    Metadata {
        /// The node's path.
        path: String,
        /// `node`, `shape`, `data_type`, `fill_value`, `dimension_names`, or `attributes.` and a name.
        field: String,
        /// What each side has.
        values: [Option<Json>; 2],
    },
    /// Elements differ, in their bits.
    #[non_exhaustive]
    Values {
        /// The array's path.
        path: String,
        /// How many do.
        count: u64,
        /// The first ten, in C order.
        first: Vec<Mismatch>,
    },
}

/// An element that differs.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Mismatch {
    /// Its position in the array.
    pub index: Vec<u64>,
    /// What each side holds, spelled as a fill value would be.
    pub values: [Json; 2],
}

impl Inspector {
    /// Compares values, shapes, types, fill values, dimension names and attributes with `other`'s.
    /// Chunks, shards, codecs and the versions of Zarr and OME-Zarr play no part.
    /// A `.npy` file has only the first three.
    ///
    /// # Errors
    /// If either side is missing or damaged, or has keys that look like chunks but that its metadata does not
    /// account for.
    pub fn diff(&self, other: &Self) -> Result<Vec<Difference>> {
        let mut nodes = BTreeMap::<String, [Option<Document>; 2]>::new();
        let mut images = [Neutral::default(), Neutral::default()];
        for (side, inspector) in [self, other].into_iter().enumerate() {
            let own = inspector.source.all_nodes()?;
            images[side] = Neutral::new(&own);
            own.into_iter().for_each(|(path, node)| nodes.entry(path).or_default()[side] = Some(node));
        }
        let mut differences = Vec::new();
        for (path, nodes) in &nodes {
            let mut facts = Facts { path, differences: &mut differences };
            let kinds = nodes.each_ref().map(|node| node.as_ref().map(Document::kind));
            let name = |kind| Json::from(if kind == NodeKind::Array { "array" } else { "group" });
            let (true, [Some(a), Some(b)]) = (facts.compare("node", kinds.map(|kind| kind.map(name))), nodes)
            else {
                continue;
            };
            if a.kind() == NodeKind::Group {
                match images.each_ref().map(|side| side.groups.get(path)) {
                    [Some(own), Some(other)] => facts.attributes(own, other),
                    _ => facts.attributes(a.attributes(), b.attributes()),
                }
                continue;
            }
            let sides = [self.source.array(path, a)?, other.source.array(path, b)?];
            let mut described = sides.each_ref().map(|side| side.metadata().clone());
            // The names of a level's axes are its image's, which only one version repeats in the array.
            if images.iter().all(|side| side.levels.contains(path)) {
                let names = described.each_ref().map(|side| side.dimension_names().map(Json::from));
                if names.iter().all(Option::is_some) {
                    facts.compare("dimension_names", names);
                }
                described.iter_mut().for_each(|side| _ = side.set_dimension_names(&[]));
            }
            if facts.arrays(described.each_ref(), self.source.detail().min(other.source.detail())) {
                differences.extend(self.compare_values(path, &sides)?);
            }
        }
        Ok(differences)
    }

    fn compare_values(&self, path: &str, sides: &[Chunks; 2]) -> Result<Option<Difference>> {
        let [a, b] = sides;
        let same_fill = a.metadata().fill_bytes() == b.metadata().fill_bytes();
        let stored = [a.all_cells()?, b.all_cells()?];
        let cells = if same_fill { stored } else { [a.every_cell(), b.every_cell()] };
        let element = a.element_bytes(&cells[0])?.max(b.element_bytes(&cells[1])?);
        let (unit, other) = (grid::largest_chunk(&a.layout), grid::largest_chunk(&b.layout));
        let sizing = Sizing { shape: a.layout.shape(), most: MOST_BYTES / element };
        let blocks = Blocks::new(
            &a.layout.chunks,
            &unit,
            &sizing.block(&unit, &other, ENOUGH_BYTES / element),
            sizing.shape,
        );

        let mut tally =
            Tally { sides, count: 0, first: BTreeMap::new(), buffers: Default::default(), inspector: self };
        let (mut left, mut right) =
            (blocks.holding(a, &cells[0])?.peekable(), blocks.holding(b, &cells[1])?.peekable());
        while let Some(next) =
            left.peek().into_iter().chain(right.peek()).map(|(coords, _)| coords).min().cloned()
        {
            let held = [&mut left, &mut right]
                .map(|side| side.next_if(|(coords, _)| *coords == next).map(|(_, block)| block));
            let region = blocks.region(&next);
            let sparse = if same_fill { self.stored_regions(sides, &held, &region)? } else { None };
            tally.compare(&sparse.unwrap_or_else(|| vec![region]))?;
        }
        let Tally { count, first, .. } = tally;
        let first =
            first.into_iter().map(|(index, values)| Mismatch { index: index.to_vec(), values }).collect();
        Ok((count > 0).then(|| Difference::Values { path: path.to_owned(), count, first }))
    }

    /// The chunks of a block in which either side stores anything; `None` if that is much of it.
    fn stored_regions(
        &self,
        sides: &[Chunks; 2],
        held: &[Option<Block>; 2],
        region: &Region,
    ) -> Result<Option<Vec<Region>>> {
        let (grid, mut chunks) = (&sides[0].layout.chunks, std::collections::BTreeSet::new());
        for (side, block) in sides.iter().zip(held) {
            let Some(block) = block else { continue };
            let Some(more) = touched(&side.call(self.monitor.as_ref(), Access::Read), block, grid)
                .map_err(|error| on_side(side, error))?
            else {
                return Ok(None);
            };
            chunks.extend(more);
        }
        Ok(Some(chunks.iter().map(|chunk| grid::cell_region(grid, chunk, region)).collect()))
    }
}

/// The comparison of one node's metadata.
struct Facts<'a> {
    path: &'a str,
    differences: &'a mut Vec<Difference>,
}

impl Facts<'_> {
    /// Says whether they agree.
    fn compare(&mut self, field: &str, values: [Option<Json>; 2]) -> bool {
        let agree = values[0] == values[1];
        self.differences.extend((!agree).then(|| Difference::Metadata {
            path: self.path.to_owned(),
            field: field.to_owned(),
            values,
        }));
        agree
    }

    fn attributes(&mut self, a: &Attributes, b: &Attributes) {
        for name in a.keys().chain(b.keys().filter(|name| !a.contains_key(*name))) {
            self.compare(&format!("attributes.{name}"), [a.get(name).cloned(), b.get(name).cloned()]);
        }
    }

    /// Says whether the values can be compared.
    fn arrays(&mut self, sides: [&ArrayMetadata; 2], detail: Detail) -> bool {
        let comparable = self.compare("shape", sides.map(|side| Some(side.shape().to_vec().into())))
            & self.compare("data_type", sides.map(|side| Some(side.data_type().to_string().into())));
        if detail > Detail::Values {
            let [a, b] = ArrayMetadata::describe_pair(sides);
            self.compare("dimension_names", [a.dimension_names, b.dimension_names]);
            self.compare("fill_value", [a.fill_value, b.fill_value]);
            self.attributes(&a.attributes, &b.attributes);
        }
        comparable
    }
}

/// The comparison of one array's values.
struct Tally<'a> {
    inspector: &'a Inspector,
    sides: &'a [Chunks; 2],
    count: u64,
    first: BTreeMap<Coords, [Json; 2]>,
    buffers: [Vec<u8>; 2],
}

impl Tally<'_> {
    fn compare(&mut self, regions: &[Region]) -> Result<()> {
        let (monitor, [left, right]) = (self.inspector.monitor.as_ref(), self.sides);
        let ([a, b], heaps) = (&mut self.buffers, self.sides.each_ref().map(Chunks::heap));
        let read = |side: &Chunks, heap: &Option<Heap>, buffer| {
            let call = side.call(monitor, Access::Read).with_heap(heap.as_ref())?;
            read_regions(&call, regions, buffer).map_err(|error| on_side(side, error))
        };
        let (mut a, mut b) = (read(left, &heaps[0], a)?, read(right, &heaps[1], b)?);
        if heaps[0].is_none() && a == b {
            return Ok(());
        }
        let size = left.layout.fill.len();
        for region in regions {
            let (length, counted) = (grid::volume(region) as usize * size, self.count);
            for (number, (x, y)) in a[..length].chunks_exact(size).zip(b.chunks_exact(size)).enumerate() {
                resolve(x, heaps[0].as_ref(), |x| {
                    resolve(y, heaps[1].as_ref(), |y| {
                        self.count += u64::from(x != y);
                        if x != y && self.count - counted <= SHOWN as u64 {
                            let values = [x, y].map(|element| left.metadata().spell(element));
                            self.first.insert(grid::point(region, number as u64), values);
                        }
                    })
                });
            }
            while self.first.len() > SHOWN {
                self.first.pop_last();
            }
            (a, b) = (&a[length..], &b[length..]);
        }
        Ok(())
    }
}

/// Calls `visit` with an element's own bytes.
#[inline]
fn resolve(element: &[u8], heap: Option<&Heap>, visit: impl FnOnce(&[u8])) {
    match heap.zip(element.first_chunk()) {
        Some((heap, &handle)) => heap.with(u64::from_ne_bytes(handle), visit),
        None => visit(element),
    }
}

/// Says which side a damaged key is on.
fn on_side(side: &Chunks, error: Error) -> Error {
    let Error::Corrupt { key, cause, .. } = error else { return error };
    let own = key.strip_prefix(&side.folder.prefix).unwrap_or(&key);
    Error::corrupt(side.folder.location.join(own).to_string(), cause)
}
