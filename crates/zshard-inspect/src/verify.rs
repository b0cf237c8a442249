//! Decoding all that is stored, and saying what is damaged.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use zshard_engine::call::tasks::Use;
use zshard_engine::read::fetch::{Decoder, Entry, Fetch};

use super::Inspector;
use super::damage::{Damage, cause};
use super::walk::Walk;
use zshard_engine::call::{Access, Call, Extent, redo};
use zshard_engine::layout::ShardAddress;
use zshard_engine::schedule::{lock, sized};
use zshard_engine::{Error, Result, node};
use zshard_source::chunks::{Cells, Chunks};
use zshard_source::grid;

/// The outcome of [`Inspector::verify`].
#[derive(Debug, Clone, PartialEq, Eq, Default)]
#[non_exhaustive]
pub struct Verification {
    /// The arrays that were decoded.
    pub arrays: u64,
    /// The stored chunks that decoded well.
    pub chunks: u64,
    /// One entry for each damaged key, sorted.
    pub damage: Vec<Damage>,
    /// The paths of arrays whose codecs have no checksum, so that a changed value may pass.
    pub without_checksum: Vec<String>,
}

impl Inspector {
    /// Decodes every stored chunk, and compares OME-Zarr metadata with the arrays. Damage does not stop it.
    ///
    /// # Errors
    /// If there is no node, the store cannot be listed, or the monitor stops it.
    pub fn verify(&self) -> Result<Verification> {
        self.verify_with(|_| {})
    }

    /// As [`verify`](Self::verify). Before it decodes, it tells `planned` about how many bytes
    /// the monitor will hear of.
    ///
    /// # Errors
    /// As [`verify`](Self::verify).
    pub fn verify_with(&self, planned: impl FnOnce(u64)) -> Result<Verification> {
        let Walk { arrays, damage, .. } = Walk::run(self)?;
        let work = arrays.iter().map(|(_, array, cells)| cells.len().saturating_mul(shard_bytes(array)));
        planned(work.fold(0, u64::saturating_add));

        let mut outcome = Verification { arrays: arrays.len() as u64, damage, ..Verification::default() };
        for (path, array, cells) in arrays {
            self.verify_array(&array, &cells, &mut outcome)?;
            outcome
                .without_checksum
                .extend((!array.layout.pipeline.has_checksum() && !cells.is_empty()).then_some(path));
        }
        outcome.damage.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(outcome)
    }

    fn verify_array(&self, array: &Chunks, cells: &Cells, outcome: &mut Verification) -> Result<()> {
        let call = array.call(self.monitor.as_ref(), Access::Read);
        let (sound, damage) = (AtomicU64::new(0), Mutex::new(Vec::new()));
        cells.for_each(&call, |address| {
            let key = self.relative(&address.key).to_owned();
            match redo(&call.workers, || check(array, &call, address)) {
                Ok((good, faults)) => {
                    sound.fetch_add(good, Relaxed);
                    lock(&damage).extend(summarize(array, address, key, faults));
                }
                Err(error) => {
                    let region =
                        grid::cell_region(&array.layout.shards, &address.coords, &array.whole()).to_vec();
                    lock(&damage).push((
                        Damage { key, cause: cause(error)?, region: Some(region), chunks: None },
                        None,
                    ));
                }
            }
            Ok(())
        })?;
        let (sound, damage) = (sound.into_inner(), std::mem::take(&mut *lock(&damage)));
        // Accidents do not hit every chunk alike. A wrong type, shape or codec does.
        let lost: u64 = damage.iter().filter_map(|(damage, _)| damage.chunks).sum();
        if let Some((_, Some(shared))) = damage.first().filter(|_| sound == 0 && lost > 1)
            && damage.iter().all(|(_, cause)| cause.as_ref() == Some(shared))
        {
            let key = self.relative(&node::array_key(&array.folder, array.metadata())).to_owned();
            let cause = format!("it may be wrong, since every chunk fails alike: {shared}");
            outcome.damage.push(Damage { key, cause, region: None, chunks: None });
        }
        outcome.chunks += sound;
        outcome.damage.extend(damage.into_iter().map(|(damage, _)| damage));
        Ok(())
    }
}

fn shard_bytes(array: &Chunks) -> u64 {
    let edges = grid::largest_shard(array.metadata()).into_iter().zip(array.layout.shape());
    grid::product(edges.map(|(edge, &length)| edge.min(length)))
        .saturating_mul(array.layout.fill.len() as u64)
}

/// A slot, and what is wrong with it.
type Fault = (usize, String);

/// The damage to one key, and the cause if all its faults have the same.
fn summarize(
    array: &Chunks,
    address: &ShardAddress,
    key: String,
    mut faults: Vec<Fault>,
) -> Option<(Damage, Option<String>)> {
    faults.sort_unstable();
    let (slot, first) = faults.first()?;
    let regions = faults
        .iter()
        .map(|(slot, _)| grid::cell_region(&array.layout.chunks, &address.chunk(*slot), &array.whole()));
    let region = regions
        .reduce(|a, b| a.iter().zip(&b).map(|(a, b)| a.start.min(b.start)..a.end.max(b.end)).collect())?;
    let cause = if address.format.is_some() {
        format!("chunk {:?}: {first}", address.chunk(*slot))
    } else {
        first.clone()
    };
    let shared = faults.iter().all(|(_, cause)| cause == first).then(|| first.clone());
    Some((Damage { key, cause, region: Some(region.to_vec()), chunks: Some(faults.len() as u64) }, shared))
}

/// Gives how many chunks of a shard are sound, and the faults of the others.
fn check(array: &Chunks, call: &Call<'_>, address: &ShardAddress) -> Result<(u64, Vec<Fault>)> {
    let Some(shard) = call.open(address, Extent::Part)? else { return Ok((0, Vec::new())) };
    let fetch = Fetch::new(call, address, &shard);
    let (mut wants, mut faults) = (Vec::new(), Vec::new());
    for slot in 0..address.slots() {
        match fetch.entry(Use::of(slot)) {
            Ok(Entry::Missing) => {}
            Ok(Entry::Stored(want)) => wants.push(want),
            Ok(Entry::TooLong(_)) => {
                faults.push((
                    slot,
                    format!("it has too many stored bytes for a chunk of {}", address.chunk_bytes),
                ));
            }
            Err(error) => faults.push((slot, cause(error)?)),
        }
    }
    let (entries, faults) = (wants.len() + faults.len(), Mutex::new(faults));
    fetch.run(&mut wants, |wants, window, Decoder { decoded, scratch }| {
        let chunk = sized(decoded, address.chunk_bytes)?;
        for want in wants {
            let (stored, heap) = (window.bytes(want.range())?, array.heap());
            let outcome =
                array.layout.pipeline.decode(&address.chunk_shape, stored, chunk, scratch, heap.as_ref());
            if let Err(error) = outcome {
                lock(&faults).push((want.used.slot as usize, cause(Error::codec(&address.key, error))?));
            }
        }
        Ok(())
    })?;
    call.workers.report((shard_bytes(array) as usize).saturating_sub(wants.len() * address.chunk_bytes))?;
    let faults = std::mem::take(&mut *lock(&faults));
    Ok(((entries - faults.len()) as u64, faults))
}
