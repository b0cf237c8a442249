//! `zshard convert`: its flags as options, and hints for its refusals.

use zshard::{Conversion, ConvertOptions, Error, Json, Location};

use super::{Outcome, Report};
use crate::args::{Common, Convert};
use crate::failure::Failure;
use crate::import::{self, Imported, Importer, Request};
use crate::parse::{Chunks, Shards};
use crate::progress::Progress;
use crate::text;

pub(super) fn run(common: &Common, args: &Convert, importer: Importer) -> Outcome {
    let progress = Progress::new("planning");
    let options = options(common, args).monitor(progress.monitor());
    let sources = args.sources();
    let request = Request { memory: args.memory, ..args.reading.request(common, &sources, args.target()) };
    let (begun, remarks) = match (importer(&request)?, &sources[..]) {
        (Some(Imported { source, left_out, notes }), _) => {
            (Conversion::begin_from(source, args.target(), &options), Some((left_out, notes)))
        }
        (None, [source]) => {
            args.reading.require_none()?;
            (Conversion::begin(source, args.target(), &options), None)
        }
        (None, sources) => {
            let cause = format!(
                "{} sources are given, but only TIFF, HDF5 and NetCDF files are joined",
                sources.len()
            );
            return Err(Failure::wrong_call(cause).hint("write a shape without spaces, as in 64,64,64"));
        }
    };
    let conversion = begun.map_err(|error| match error {
        Error::NotFound { .. } if import::is_remote_file(&sources[0]) => Failure::from(error)
            .hint("TIFF, HDF5 and NetCDF are read from local files only: download the source, or mount it"),
        // Only Zarr can be verified.
        Error::Corrupt { .. } if remarks.is_some() => Failure::failed(error.to_string()),
        Error::AlreadyExists { .. } if args.overwrite => {
            Failure::from(error).hint("--overwrite replaces only an array or a group: choose another target")
        }
        Error::AlreadyExists { .. } => {
            Failure::from(error).hint("choose another target, or add --overwrite to replace it")
        }
        error => error.into(),
    })?;
    progress.start(if conversion.is_resumed() { "resuming" } else { "converting" }, conversion.work());
    conversion.complete().map_err(|error| match error {
        Error::Corrupt { .. } if remarks.is_some() => Failure::failed(error.to_string()),
        Error::Corrupt { .. } => Failure::from(error),
        error => Failure::failed(error.to_string()).hint("the same command resumes the conversion"),
    })?;

    let (arrays, target) = (conversion.arrays(), Location::from(args.target()).to_string());
    let mut lines: Vec<_> = arrays
        .iter()
        .map(|(path, method)| format!("{:9}  {}", method.to_string(), text::node(path)))
        .collect();
    if let Some((left_out, notes)) = &remarks {
        lines.extend(notes.iter().map(|note| format!("note       {note}")));
        lines.extend(left_out.iter().map(|item| format!("left out   {item}")));
    }
    let resumed = if conversion.is_resumed() { ", resuming an earlier run" } else { "" };
    lines.push(format!("wrote {} to {target}{resumed}", text::count(arrays.len() as u64, "array")));
    let arrays = arrays.iter().map(|(path, method)| {
        Json::object([("path", path.as_str().into()), ("method", method.to_string().into())])
    });
    let fields = [
        ("target", target.into()),
        ("resumed", conversion.is_resumed().into()),
        ("arrays", Json::array(arrays)),
    ];
    let remarks = remarks.map(|(left_out, notes)| [("left_out", left_out.into()), ("notes", notes.into())]);
    let json = Json::object(fields.into_iter().chain(remarks.into_iter().flatten()));
    Ok(Report { lines, json, is_good: true })
}

fn options(common: &Common, args: &Convert) -> ConvertOptions {
    let target = match &args.target_storage_option[..] {
        [] => common.options(args.target()),
        own => common.options_with(args.target(), own),
    };
    let options = ConvertOptions::new().overwrite(args.overwrite);
    let options =
        options.source_options(common.options(&args.sources()[0])).target_options(target.sync(!args.no_sync));
    let options = match &args.chunks {
        Some(Chunks::Shape(shape)) => options.chunks(shape),
        Some(Chunks::Named(lengths)) => options.named_chunks(lengths.clone()),
        None => options,
    };
    let options = match &args.shards {
        Some(Shards::Shape(shape)) => options.shards(shape),
        Some(Shards::Named(lengths)) => options.named_shards(lengths.clone()),
        Some(Shards::Bytes(bytes)) => options.shard_bytes(*bytes),
        Some(Shards::None) => options.unsharded(),
        None => options,
    };
    let options = args.compressor.as_deref().into_iter().fold(options, ConvertOptions::compressor);
    let options = args.zarr_format.into_iter().fold(options, ConvertOptions::format);
    let options = args.keepbits.into_iter().fold(options, ConvertOptions::keepbits);
    args.memory.into_iter().fold(options, ConvertOptions::memory)
}
