//! Finding out whether a server honours conditions. Some accept the headers and ignore them.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::sync::{Arc, Mutex};

use object_store::{PutMode, PutPayload, UpdateVersion};

use super::bucket::{Address, parse_path};
use super::failure::Failure;
use crate::backoff::random;
use crate::key::LOCK_SUFFIX;
use crate::process::lock;
use crate::{Error, PerProcess, Result, patience};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Condition {
    Put,
    Delete,
}

type Verdict = Arc<Mutex<Option<bool>>>;

/// Whether the server of `address` honours `condition`. Each process tries each bucket once.
pub(super) fn honours(address: &Address, condition: Condition) -> Result<bool> {
    static VERDICTS: PerProcess<Mutex<HashMap<(String, Condition), Verdict>>> = PerProcess::new();
    let name = (address.bucket.name(), condition);
    let verdict = Arc::clone(lock(VERDICTS.get()).entry(name).or_default());
    let mut verdict = lock(&verdict);
    if verdict.is_none() {
        *verdict = Some(try_out(address, condition)?);
    }
    Ok(*verdict == Some(true))
}

/// Fails unless the server [`honours`] `condition`.
pub(super) fn require(address: &Address, condition: Condition) -> Result<()> {
    if honours(address, condition)? {
        return Ok(());
    }
    let what = if condition == Condition::Put { "puts" } else { "deletes" };
    let cause = format!(
        "the server does not honour conditional {what}, so this could erase another writer's update; \
         if there is no other writer, set the storage option single_writer=true"
    );
    Err(Error::unsupported(&address.key, cause))
}

/// Breaks the condition on a scratch key, which lies beside the real one and so has its permissions.
fn try_out(address: &Address, condition: Condition) -> Result<bool> {
    let folder = address.path.as_ref().trim_end_matches(|c| c != '/');
    let scratch = Address {
        path: parse_path(&format!("{folder}probe-{:x}{LOCK_SUFFIX}", random()))?,
        ..address.clone()
    };
    let put = |mode: PutMode| scratch.put(&PutPayload::from_static(b"0"), mode.into()).map(drop);
    put(PutMode::Overwrite).map_err(|failure| address.error(failure))?;
    let wrong = UpdateVersion { e_tag: Some(format!("\"{:032}\"", 0)), version: Some("1".to_owned()) };
    let honoured = match condition {
        Condition::Put => is_refused(put(PutMode::Create))
            .and_then(|refused| Ok(refused && is_refused(put(PutMode::Update(wrong)))?)),
        Condition::Delete => is_refused(delete_patiently(&scratch, &wrong)),
    };
    // A writer may lack the right to delete. Listings hide the key, and a sweep removes it.
    let _ = scratch.delete(None);
    honoured.map_err(|failure| address.error(failure))
}

/// The transport sends a delete with a condition only once.
fn delete_patiently(scratch: &Address, version: &UpdateVersion) -> Result<(), Failure> {
    let mut spent = 0;
    loop {
        let outcome = scratch.delete(Some(version));
        let passing = outcome.as_ref().err().and_then(|failure| failure.report.passing);
        let Some(pause) = passing.and_then(|kind| scratch.bucket.settings.patience.pause(&mut spent, kind))
        else {
            return outcome;
        };
        patience::sleep(pause).map_err(|error| Failure::new(ErrorKind::Interrupted, error))?;
    }
}

fn is_refused(result: Result<(), Failure>) -> Result<bool, Failure> {
    match result {
        Err(failure) if failure.is_conflict() => Ok(true),
        Err(failure) if failure.status() != 501 && failure.report.code != "NotImplemented" => Err(failure),
        _ => Ok(false),
    }
}
