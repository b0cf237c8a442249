//! Each command calls the library, and words the result for people and as JSON.

mod compact;
mod convert;
mod diff;
mod info;
mod pyramid;
mod shard;
mod stats;
mod verify;
mod view;

use zshard::Json;

use crate::args::{Args, Command};
use crate::failure::Failure;
use crate::import::Importer;

pub(crate) struct Report {
    /// Not yet escaped.
    pub(crate) lines: Vec<String>,
    pub(crate) json: Json,
    /// `false` for damage or a difference.
    pub(crate) is_good: bool,
}

type Outcome = Result<Report, Failure>;

pub(crate) fn run(Args { command, common }: &Args, importer: Importer) -> Outcome {
    match command {
        Command::Info { path, storage: false } => info::run(common, path, info::Depth::Metadata),
        Command::Info { path, storage: true } => info::run(common, path, info::Depth::Storage),
        Command::Shard { path, key } => shard::run(common, path, key),
        Command::Verify { path } => verify::run(common, path),
        Command::Convert(args) => convert::run(common, args, importer),
        Command::Diff { a, b, reading } => diff::run(common, [a, b], reading, importer),
        Command::Compact { path } => compact::run(common, path),
        Command::Pyramid(args) => pyramid::run(common, args),
        Command::Stats(args) => stats::run(common, args),
        Command::View(args) => view::run(common, args),
    }
}
