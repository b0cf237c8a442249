//! What each row stores, times and checks.

use std::ops::Range;

use anyhow::Result;

use super::engine::{Create, Engine};
use crate::data::{Layout, Region, check};
use crate::setup::Setup;
use crate::timing::{median, timed};

#[derive(Clone, Copy)]
pub enum Kind {
    /// Read each region of a full array.
    Read,
    /// Write each region of a full array.
    Update,
    /// Write the whole of an empty array.
    Store,
}

pub struct Workload {
    pub name: &'static str,
    pub kind: Kind,
    pub layout: Layout,
    regions: Vec<Region>,
    /// One of zarr-python's sharding benchmarks: in memory, and with no Morton table cached.
    zarr_python: bool,
}

pub fn all(setup: &Setup) -> Vec<Workload> {
    let sharding = |name, kind, shard: u64, chunk, edge| Workload {
        name,
        kind,
        layout: Layout::tiny([2 * shard; 3], [shard; 3], chunk),
        regions: vec![[0..edge, 0..edge, 0..edge]],
        zarr_python: true,
    };
    let on_files = |name, kind, layout, regions| Workload { name, kind, layout, regions, zarr_python: false };
    let zstd = Layout::noisy(setup.scaled([256, 1024, 1024], 64));
    let raw = Layout { zstd: false, ..zstd };
    let count = |full: f64| (full * setup.scale).ceil() as usize;
    vec![
        sharding("read-shard-16", Kind::Read, 16, 2, 16),
        sharding("read-shard-32", Kind::Read, 32, 2, 32),
        sharding("read-shard-of-32768", Kind::Read, 32, 1, 32),
        sharding("read-one-of-32768", Kind::Read, 32, 1, 1),
        sharding("write-one-of-32768", Kind::Update, 32, 1, 1),
        on_files("scan-zstd", Kind::Read, zstd, vec![zstd.whole()]),
        on_files("scan-raw", Kind::Read, raw, vec![raw.whole()]),
        on_files("store-zstd", Kind::Store, zstd, Vec::new()),
        on_files("store-raw", Kind::Store, raw, Vec::new()),
        on_files("random-chunks-zstd", Kind::Read, zstd, cubes(&zstd, count(1000.0), 32, 32)),
        on_files("random-chunks-raw", Kind::Read, raw, cubes(&raw, count(1000.0), 32, 32)),
        on_files("random-crops", Kind::Read, zstd, cubes(&zstd, count(256.0), 48, 1)),
    ]
}

impl Workload {
    /// The median seconds of one pass over the regions.
    pub fn measure(&self, setup: &Setup, values: &[u8], create: &Create) -> Result<f64> {
        let whole = self.layout.whole();
        // The folder is removed when the pair is dropped.
        let empty = || -> Result<_> {
            let folder = (!self.zarr_python).then(|| setup.folder()).transpose()?;
            Ok((create(&self.layout, folder.as_ref().map(|folder| folder.path()))?, folder))
        };
        let full = || empty().and_then(|array| array.0.write(&whole, values).map(|()| array));
        match self.kind {
            Kind::Read => self.read(&*full()?.0, values),
            Kind::Update => self.update(&*full()?.0, values.to_vec()),
            Kind::Store => median(|| {
                let (engine, _folder) = empty()?;
                let ((), seconds) = timed(|| engine.write(&whole, values))?;
                check(engine.read(&whole)?.bytes(), values).map(|()| seconds)
            }),
        }
    }

    fn read(&self, engine: &dyn Engine, values: &[u8]) -> Result<f64> {
        let expected: Vec<_> = self.regions.iter().map(|region| self.part(values, region)).collect();
        median(|| {
            let (results, seconds) = self.pass(|n| engine.read(&self.regions[n]))?;
            results.iter().zip(&expected).try_for_each(|(found, expected)| check(found.bytes(), expected))?;
            Ok(seconds)
        })
    }

    fn update(&self, engine: &dyn Engine, mut values: Vec<u8>) -> Result<f64> {
        let seconds = median(|| {
            for row in self.regions.iter().flat_map(|region| self.rows(region)) {
                values[row].iter_mut().for_each(|byte| *byte = *byte % 255 + 1);
            }
            let parts: Vec<_> = self.regions.iter().map(|region| self.part(&values, region)).collect();
            Ok(self.pass(|n| engine.write(&self.regions[n], &parts[n]))?.1)
        })?;
        check(engine.read(&self.layout.whole())?.bytes(), &values).map(|()| seconds)
    }

    /// Times one call for each region.
    fn pass<R>(&self, call: impl Fn(usize) -> Result<R>) -> Result<(Vec<R>, f64)> {
        if self.zarr_python {
            morton::clear_cache();
        }
        timed(|| (0..self.regions.len()).map(call).collect())
    }

    fn part(&self, values: &[u8], region: &Region) -> Vec<u8> {
        self.rows(region).map(|row| &values[row]).collect::<Vec<_>>().concat()
    }

    /// Where the rows of a region lie among the bytes of the whole volume.
    fn rows(&self, [planes, lines, columns]: &Region) -> impl Iterator<Item = Range<usize>> {
        let [_, height, width] = self.layout.shape;
        let at = move |z, y, x| ((z * height + y) * width + x) as usize * self.layout.item_size;
        planes
            .clone()
            .flat_map(move |z| lines.clone().map(move |y| at(z, y, columns.start)..at(z, y, columns.end)))
    }
}

/// Cubes at random corners that are multiples of `align`.
fn cubes(layout: &Layout, count: usize, edge: u64, align: u64) -> Vec<Region> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut side = |length: u64| {
        let start = random.u64(..=(length - edge) / align) * align;
        start..start + edge
    };
    (0..count).map(|_| layout.shape.map(&mut side)).collect()
}
