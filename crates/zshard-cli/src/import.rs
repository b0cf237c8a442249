//! Sources in other formats. Their libraries are Python's, so only the Python package's command reads them.

use std::path::{Path, PathBuf};

use zshard::source::source::Source;
use zshard::{Location, Options};

/// What the user asked to read.
pub struct Request<'a> {
    /// Files or patterns, each perhaps followed by `:/` and a member.
    pub paths: &'a [PathBuf],
    /// What it is converted to or compared with.
    pub counterpart: &'a Path,
    pub concat: Option<&'a str>,
    pub variables: Option<&'a [String]>,
    pub allow_gaps: bool,
    pub memory: Option<u64>,
    pub options: Options,
}

pub struct Imported {
    pub source: Box<dyn Source>,
    /// What a copy lacks, and why.
    pub left_out: Vec<String>,
    /// What a copy stores in another form.
    pub notes: Vec<String>,
}

/// Why a source cannot be read.
pub enum Refusal {
    WrongCall(String),
    Failed(String),
}

/// Opens a source, or gives `None` if it is one that the engine opens itself.
pub type Importer = fn(&Request<'_>) -> Result<Option<Imported>, Refusal>;

/// The formats, with the extras that read them and the endings of their files.
const FORMATS: [(&str, &str, &[&str]); 3] = [
    ("TIFF", "tiff", &["tif", "tiff", "btf", "tf2", "tf8", "lsm", "svs"]),
    ("HDF5", "hdf5", &["h5", "hdf5", "hdf", "he5", "nxs", "ims"]),
    ("NetCDF", "netcdf", &["nc", "nc3", "nc4", "cdf"]),
];

/// The format that the name of `location` suggests, and its extra.
fn format(location: &Location) -> Option<(&'static str, &'static str)> {
    let name = location.to_string().to_ascii_lowercase();
    let has = |ending: &&str| name.ends_with(&format!(".{ending}")) || name.contains(&format!(".{ending}:"));
    FORMATS.iter().find(|(.., endings)| endings.iter().any(has)).map(|&(format, extra, _)| (format, extra))
}

/// The importer of the plain command, which can only say what to install.
pub(crate) fn lacking(request: &Request<'_>) -> Result<Option<Imported>, Refusal> {
    for location in request.paths.iter().map(Location::from) {
        let is_file = location.local_path().is_some_and(|path| !path.is_dir());
        if let Some((format, extra)) = format(&location).filter(|_| is_file) {
            return Err(Refusal::WrongCall(format!(
                "{location}: {format} is read by the zshard command of the Python package: pip install 'zshard[{extra}]'"
            )));
        }
    }
    Ok(None)
}

/// Whether `path` is a URL with the name of a file in another format.
pub(crate) fn is_remote_file(path: &Path) -> bool {
    let location = Location::from(path);
    location.local_path().is_none() && format(&location).is_some()
}
