//! The statements about time. Each compares two medians.

use std::ops::RangeBounds;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use zshard::{Array, Options, Selection};

use super::Report;
use crate::data::{Layout, Region, check, read, read_into, write};
use crate::setup::{Setup, options};
use crate::timing::{median, show, timed};

const SAME: f64 = 1.25;

/// The index of a file that has only just changed is not cached.
const SETTLE: Duration = Duration::from_millis(100);

impl Report {
    fn ratio(&mut self, what: &str, [base, other]: [f64; 2], bound: impl RangeBounds<f64>) {
        let figure = format!("{} / {} = {:.2}x", show(other), show(base), other / base);
        self.row(what, &figure, bound.contains(&(other / base)));
    }
}

pub fn tenfold(setup: &Setup, report: &mut Report) -> Result<()> {
    let [height, width] = setup.scaled([512, 512], 32);
    let array = |times: u64| Layout { shard: [64, 256, 256], ..Layout::noisy([64 * times, height, width]) };
    let [rows, columns] = setup.scaled([16, 16], 1);
    let shards = |times: u64| Layout::tiny([16 * times, 16 * rows, 16 * columns], [16; 3], 8);
    let chunks = |times: u64| {
        let shape = [128 * times, 8 * rows, 8 * columns];
        Layout::tiny(shape, shape, 4)
    };
    let layouts: [(_, &dyn Fn(u64) -> Layout); 3] =
        [("the array", &array), ("the shards", &shards), ("the chunks in a shard", &chunks)];
    for (what, layout) in layouts {
        let (small, large) = (bulk(setup, &layout(1), &options())?, bulk(setup, &layout(10), &options())?);
        report.ratio(&format!("{what}, store"), [small.store, large.store], ..=11.0);
        report.ratio(&format!("{what}, scan"), [small.scan, large.scan], ..=11.0);
    }
    report.ratio("the points, 5,000 and 50,000", points(setup, [5_000, 50_000])?, ..=11.0);
    Ok(())
}

pub fn one_chunk(setup: &Setup, report: &mut Report) -> Result<()> {
    let measure = |edge: u64| {
        let (layout, folder) = (Layout::tiny([edge; 3], [edge; 3], 2), setup.folder()?);
        let array = layout.builder().create(folder.path(), &options())?;
        write(&array, &layout.whole(), &layout.values())?;
        let region = [8..10, 8..10, 8..10];
        small_reads(&array, &region, |buffer| read_into(&array, &region, buffer))
    };
    report.ratio("512 and 262,144 chunks", [measure(16)?, measure(128)?], ..=SAME);
    Ok(())
}

pub fn open(setup: &Setup, report: &mut Report) -> Result<()> {
    let measure = |chunks_an_axis: u64| {
        let (edge, folder) = (2 * chunks_an_axis, setup.folder()?);
        let array = Layout::tiny([edge; 3], [4; 3], 2).builder().create(folder.path(), &options())?;
        let last = [edge - 2..edge, edge - 2..edge, edge - 2..edge];
        small_reads(&array, &last, |buffer| {
            read_into(&Array::open(folder.path(), &options())?, &last, buffer)
        })
    };
    report.ratio("8 and 10^12 chunks", [measure(2)?, measure(10_000)?], ..=SAME);
    Ok(())
}

pub fn threads(setup: &Setup, report: &mut Report) -> Result<()> {
    let layout = Layout::noisy(setup.scaled([256, 1024, 1024], 32));
    let (one, two) =
        (bulk(setup, &layout, &options().threads(1))?, bulk(setup, &layout, &options().threads(2))?);
    report.ratio("scan-noisy", [two.scan, one.scan], 1.8..);
    report.ratio("store-noisy", [two.store, one.store], 1.8..);
    Ok(())
}

/// Seconds to write all of an array, and to open it and read it back.
struct Bulk {
    store: f64,
    scan: f64,
}

fn bulk(setup: &Setup, layout: &Layout, options: &Options) -> Result<Bulk> {
    let (folder, values, whole) = (setup.folder()?, layout.values(), layout.whole());
    let store = median(|| {
        let array = layout.builder().create(folder.path(), options)?;
        Ok(timed(|| write(&array, &whole, &values))?.1)
    })?;
    let scan = median(|| {
        let (found, seconds) = timed(|| read(&Array::open(folder.path(), options)?, &whole))?;
        check(found.bytes(), &values).map(|()| seconds)
    })?;
    Ok(Bulk { store, scan })
}

/// The chunks outnumber the points, so that ten times the points also touch nearly ten times the chunks.
fn points(setup: &Setup, counts: [usize; 2]) -> Result<[f64; 2]> {
    let layout = Layout { zstd: true, ..Layout::tiny(setup.scaled([512; 3], 32), [256; 3], 8) };
    let (folder, values) = (setup.folder()?, layout.values());
    let array = layout.builder().create(folder.path(), &options())?;
    write(&array, &layout.whole(), &values)?;
    let mut random = fastrand::Rng::with_seed(2);
    let mut measure = |count: usize| {
        let lengths = layout.shape.map(|length| length as i64);
        let coords = lengths.map(|length| (0..count).map(|_| random.i64(0..length)).collect::<Vec<_>>());
        let at = |n: usize| (coords[0][n] * lengths[1] + coords[1][n]) * lengths[2] + coords[2][n];
        let expected: Vec<_> = (0..count).map(|n| values[at(n) as usize]).collect();
        let selection = Selection::all().points(&[0, 1, 2], coords.into());
        median(|| {
            let (found, seconds) = timed(|| Ok(array.read::<u8>(&selection)?))?;
            check(&found.into_raw_vec_and_offset().0, &expected).map(|()| seconds)
        })
    };
    Ok([measure(counts[0])?, measure(counts[1])?])
}

/// Writes a chunk of eight bytes, and times `read` of it.
fn small_reads(array: &Array, chunk: &Region, read: impl Fn(&mut [u8]) -> Result<()>) -> Result<f64> {
    let values = [1, 2, 3, 4, 5, 6, 7, 8];
    write(array, chunk, &values)?;
    sleep(SETTLE);
    median(|| {
        let mut buffer = [0; 8];
        let ((), seconds) = timed(|| read(&mut buffer))?;
        check(&buffer, &values).map(|()| seconds)
    })
}
