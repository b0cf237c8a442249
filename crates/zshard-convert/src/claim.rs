//! Taking a target for a new conversion, or taking up the unfinished one that is there.
//!
//! A target that opens is never touched here: it goes only once its replacement is whole.

use zshard_engine::node::{self, Existing, Room};
use zshard_engine::{Error, Result};

use super::journal::{Phase, State};
use super::target::{Kind, Target};

pub(super) enum Claim {
    /// The journal has this state, and nothing else.
    Fresh(State),
    Resumed(State),
}

pub(super) fn claim(target: &Target, mut fresh: State, existing: Existing) -> Result<Claim> {
    let earlier = match target.journal().state() {
        Err(Error::Corrupt { .. }) if existing == Existing::Replace => Some(fresh.clone()),
        earlier => earlier?,
    };
    let opens = || Ok::<_, Error>(target.kind == Kind::Zarr && node::is_node(&target.folder)?);
    let obstacle = match &earlier {
        None | Some(State { phase: Phase::Claimed, .. }) => None,
        Some(state) if state.settings != fresh.settings => {
            Some("another source, other settings or another name for the target")
        }
        Some(_) if fresh.contents.is_none() => {
            Some("a source whose store cannot tell whether it has changed")
        }
        Some(state) if state.contents != fresh.contents => Some("a source that has changed since"),
        Some(state) => {
            let is_old = state.room == Room::Taken && state.phase < Phase::Vacated;
            if is_old && existing == Existing::Refuse && opens()? {
                return Err(Error::already_exists(target.location()));
            }
            // Once its own file may be in place, that is no obstacle.
            target.check_file(if state.phase > Phase::Running { Existing::Replace } else { existing })?;
            return Ok(Claim::Resumed(state.clone()));
        }
    };
    if let Some(obstacle) = obstacle.filter(|_| existing == Existing::Refuse) {
        return Err(Error::occupied(target.location(), format!("an unfinished conversion, with {obstacle}")));
    }
    target.check_file(existing)?;
    if earlier.is_none() || opens()? {
        // A file's work folder is never someone's array.
        let existing = if target.kind == Kind::Zarr { existing } else { Existing::Refuse };
        fresh.room = node::find_room(&target.folder, existing)?;
    }
    target.journal().set_state(&fresh)?;
    match fresh.room {
        Room::Taken => target.journal().remove_work()?,
        Room::Vacant if earlier.is_some() => target.journal().discard_rest()?,
        Room::Vacant => {}
    }
    Ok(Claim::Fresh(fresh))
}
