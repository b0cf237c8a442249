//! What writers without locks tell each other in the white space after an array's metadata.
//!
//! There it changes atomically with the shape, on any store, and every JSON parser passes over it. It is two lines
//! of bits, a space for 0 and a tab for 1: the [`Notes`], and a stamp that keeps the document's ETag from repeating.
//! With neither there is no trailer.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use zarr_store::protocol::{Stamp, white_space};

/// Begins the notes, so that white space from an editor is not taken for them.
const MAGIC: u64 = u64::from_be_bytes(*b"zshard:1");

/// The longest that a request is taken to be on its way. S3 and Azure refuse a signature after a quarter of this.
const REQUEST_LIFETIME: Duration = Duration::from_secs(3600);

/// One writer's turn to work past the array's edge.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Claim {
    /// Never 0.
    pub(crate) id: u64,
    /// How long others wait before they take the turn away.
    pub(crate) term: Duration,
    /// The shape that it means to store.
    pub(crate) reach: Vec<u64>,
    pub(crate) work: Work,
}

/// What a writer does past the edge.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Work {
    /// It only resets elements to the fill value, so its late requests do no harm.
    Clearing,
    /// It stores values.
    Writing,
}

/// Where requests of appends that never finished may still arrive: inside `reach`, and outside `start`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Stragglers {
    /// In seconds since 1970.
    until: u64,
    pub(crate) start: Vec<u64>,
    pub(crate) reach: Vec<u64>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Notes {
    pub(crate) claim: Option<Claim>,
    pub(crate) stragglers: Option<Stragglers>,
}

impl Notes {
    /// Those after `document`, which describes an array of `rank` axes.
    pub(super) fn parse(document: &[u8], rank: usize) -> Self {
        let word = |bits: &[u8]| bits.iter().fold(0, |word, &bit| word << 1 | u64::from(bit == b'\t'));
        let words: Vec<u64> = notes_line(document).chunks_exact(64).map(word).collect();
        let [MAGIC, id, term, work, until, ref shapes @ ..] = words[..] else { return Self::default() };
        if shapes.len() != 3 * rank {
            return Self::default();
        }
        let shape = |number: usize| shapes[number * rank..][..rank].to_vec();
        let (term, work) =
            (Duration::from_millis(term), if work == 0 { Work::Clearing } else { Work::Writing });
        Self {
            claim: (id != 0).then(|| Claim { id, term: term.min(REQUEST_LIFETIME), reach: shape(0), work }),
            stragglers: (until > now()).then(|| Stragglers { until, start: shape(1), reach: shape(2) }),
        }
    }

    pub(super) fn to_line(&self, rank: usize) -> Vec<u8> {
        if *self == Self::default() {
            return Vec::new();
        }
        let (claim, stragglers, zeros) = (self.claim.as_ref(), self.stragglers.as_ref(), vec![0; rank]);
        let head = [
            MAGIC,
            claim.map_or(0, |claim| claim.id),
            claim.map_or(0, |claim| claim.term.as_millis() as u64),
            claim.map_or(0, |claim| u64::from(claim.work == Work::Writing)),
            stragglers.map_or(0, |stragglers| stragglers.until),
        ];
        let shapes = [claim.map(|c| &c.reach), stragglers.map(|s| &s.start), stragglers.map(|s| &s.reach)];
        let shapes = shapes.into_iter().flat_map(|shape| shape.unwrap_or(&zeros)).copied();
        head.into_iter().chain(shapes).flat_map(white_space).collect()
    }

    /// Ends the claim on an array of `shape`, whose holder may have requests on their way.
    pub(crate) fn revoke(&mut self, shape: &[u64]) {
        let Some(claim) = self.claim.take().filter(|claim| claim.work == Work::Writing) else { return };
        let (mut start, mut reach) = (shape.to_vec(), claim.reach);
        if let Some(earlier) = &self.stragglers {
            start.iter_mut().zip(&earlier.start).for_each(|(new, &old)| *new = old.min(*new));
            reach.iter_mut().zip(&earlier.reach).for_each(|(new, &old)| *new = old.max(*new));
        }
        self.stragglers = Some(Stragglers { until: now() + REQUEST_LIFETIME.as_secs(), start, reach });
    }
}

/// The notes after `document`, unparsed.
pub(super) fn notes_line(document: &[u8]) -> &[u8] {
    let trailer = &document[document.trim_ascii_end().len()..];
    let line = trailer.split(|&byte| byte == b'\n').nth(1).unwrap_or_default();
    if line.iter().copied().take(64).eq(white_space(MAGIC)) { line } else { &[] }
}

/// What follows a document that has these `notes`.
pub(super) fn trailer(notes: &[u8], stamp: Option<Stamp>) -> Vec<u8> {
    if notes.is_empty() && stamp.is_none() {
        return Vec::new();
    }
    let stamp = stamp.into_iter().map(u64::from_be_bytes).flat_map(white_space);
    [b"\n", notes, b"\n"].concat().into_iter().chain(stamp).collect()
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |now| now.as_secs())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(notes: &Notes) -> Vec<u8> {
        [&b"{}"[..], &trailer(&notes.to_line(2), Some([0xA5; 8]))].concat()
    }

    #[test]
    fn notes_come_back_from_a_document_that_is_still_json() {
        let claim =
            Claim { id: 7, term: Duration::from_secs(2), reach: vec![u64::MAX, 3], work: Work::Writing };
        let mut notes = Notes { claim: Some(claim.clone()), stragglers: None };
        notes.revoke(&[5, 3]);
        notes.claim = Some(claim);
        assert_eq!(Notes::parse(&stored(&notes), 2), notes);
        assert!(zarr_meta::Json::parse(stored(&notes)).is_ok());
        assert_eq!(Notes::parse(&stored(&notes), 1), Notes::default());

        notes.stragglers.as_mut().unwrap().until = now() - 1;
        assert_eq!(Notes::parse(&stored(&notes), 2).stragglers, None);
    }

    #[test]
    fn other_white_space_is_no_note() {
        for document in [b"{}".to_vec(), stored(&Notes::default()), [&b"{}\n"[..], &[b'\t'; 704]].concat()] {
            assert_eq!(Notes::parse(&document, 2), Notes::default());
        }
    }
}
