//! numcodecs' `lzma`, which passes its settings to Python's `lzma` module.

use liblzma::stream::{self, Action, Check, Filters, LzmaOptions, MatchFinder, Mode, Status, Stream};

use super::{Context, Step, corrupt, drain, in_range, invalid};
use crate::buffer::reserve;
use crate::{Error, LzmaFilter, LzmaFormat, Result};

/// A header chooses the decoder's dictionary. The largest preset needs 65 MiB.
const MAX_DICTIONARY: u32 = 256 << 20;
const MAX_DECODER_MEMORY: u64 = MAX_DICTIONARY as u64 + (1 << 20);
const DEFAULT_PRESET: u32 = 6;

const LZMA1: u64 = 0x4000_0000_0000_0001;
const LZMA2: u64 = 0x21;
const DELTA: u64 = 3;

#[derive(Debug)]
pub(crate) struct Lzma {
    format: LzmaFormat,
    check: i32,
    /// Never empty: a preset is a chain of one.
    filters: Vec<LzmaFilter>,
}

impl Lzma {
    pub(crate) fn new(
        format: LzmaFormat,
        check: i32,
        preset: Option<u32>,
        filters: &[LzmaFilter],
    ) -> Result<Self> {
        let options = || vec![("preset".to_owned(), preset.unwrap_or(DEFAULT_PRESET))];
        let filters = match (format, filters) {
            (LzmaFormat::Xz, []) => vec![(LZMA2, options())],
            (LzmaFormat::Alone, []) => vec![(LZMA1, options())],
            (LzmaFormat::Alone, [(LZMA1, _)]) | (LzmaFormat::Xz | LzmaFormat::Raw, [_, ..]) => {
                filters.to_vec()
            }
            (LzmaFormat::Alone, _) => return Err(invalid("lzma", "format 2 takes one LZMA1 filter")),
            (LzmaFormat::Raw, []) => return Err(invalid("lzma", "format 3 needs filters")),
        };
        in_range("lzma", "the number of filters", filters.len(), 1..=4)?;
        let codec = Self { format, check, filters };
        codec.check()?;
        codec.chain()?;
        Ok(codec)
    }

    fn check(&self) -> Result<Check> {
        match self.check {
            0 => Ok(Check::None),
            1 => Ok(Check::Crc32),
            -1 | 4 => Ok(Check::Crc64),
            10 => Ok(Check::Sha256),
            other => Err(invalid("lzma", format_args!("{other} is not a check"))),
        }
    }

    fn chain(&self) -> Result<Filters> {
        let mut chain = Filters::new();
        for (id, settings) in &self.filters {
            let offset = setting(settings, "start_offset").unwrap_or(0).to_le_bytes();
            let added = match *id {
                LZMA1 => Ok(chain.lzma1(&options(settings)?)),
                LZMA2 => Ok(chain.lzma2(&options(settings)?)),
                DELTA => {
                    let distance = in_range("lzma", "dist", setting(settings, "dist").unwrap_or(1), 1..=256)?;
                    chain.delta_properties(&[(distance - 1) as u8])
                }
                4 => chain.x86_properties(&offset),
                5 => chain.powerpc_properties(&offset),
                6 => chain.ia64_properties(&offset),
                7 => chain.arm_properties(&offset),
                8 => chain.arm_thumb_properties(&offset),
                9 => chain.sparc_properties(&offset),
                _ => return Err(Error::Unsupported(format!("lzma: filter {id} is not known"))),
            };
            added.map_err(setup_error)?;
        }
        Ok(chain)
    }

    fn encoder(&self) -> Result<Stream> {
        match self.format {
            LzmaFormat::Xz => Stream::new_stream_encoder(&self.chain()?, self.check()?),
            LzmaFormat::Alone => Stream::new_lzma_encoder(&options(&self.filters[0].1)?),
            LzmaFormat::Raw => Stream::new_raw_encoder(&self.chain()?),
        }
        .map_err(setup_error)
    }

    fn decoder(&self) -> Result<Stream> {
        match self.format {
            LzmaFormat::Xz => Stream::new_stream_decoder(MAX_DECODER_MEMORY, 0),
            LzmaFormat::Alone => Stream::new_lzma_decoder(MAX_DECODER_MEMORY),
            LzmaFormat::Raw => Stream::new_raw_decoder(&self.chain()?),
        }
        .map_err(setup_error)
    }
}

fn setting(settings: &[(String, u32)], name: &str) -> Option<u32> {
    settings.iter().find(|(key, _)| key == name).map(|(_, value)| *value)
}

fn options(settings: &[(String, u32)]) -> Result<LzmaOptions> {
    let preset = setting(settings, "preset").unwrap_or(DEFAULT_PRESET);
    let mut options = LzmaOptions::new_preset(preset)
        .map_err(|_| invalid("lzma", format_args!("{preset} is not a preset")))?;
    for (key, value) in settings {
        match (key.as_str(), *value) {
            ("preset", _) => continue,
            ("dict_size", size) => options.dict_size(in_range("lzma", key, size, 4096..=MAX_DICTIONARY)?),
            ("lc", bits) => options.literal_context_bits(bits),
            ("lp", bits) => options.literal_position_bits(bits),
            ("pb", bits) => options.position_bits(bits),
            ("nice_len", len) => options.nice_len(len),
            ("depth", depth) => options.depth(depth),
            ("mode", 1) => options.mode(Mode::Fast),
            ("mode", 2) => options.mode(Mode::Normal),
            ("mf", 0x03) => options.match_finder(MatchFinder::HashChain3),
            ("mf", 0x04) => options.match_finder(MatchFinder::HashChain4),
            ("mf", 0x12) => options.match_finder(MatchFinder::BinaryTree2),
            ("mf", 0x13) => options.match_finder(MatchFinder::BinaryTree3),
            ("mf", 0x14) => options.match_finder(MatchFinder::BinaryTree4),
            _ => return Err(invalid("lzma", format_args!("{key:?} = {value} is not a filter setting"))),
        };
    }
    Ok(options)
}

fn setup_error(error: stream::Error) -> Error {
    match error {
        stream::Error::Mem => Error::OutOfMemory(MAX_DICTIONARY as usize),
        other => invalid("lzma", other),
    }
}

impl Step for Lzma {
    fn name(&self) -> &str {
        "lzma"
    }

    fn has_checksum(&self) -> bool {
        self.format == LzmaFormat::Xz && self.check != 0
    }

    fn encode(&self, input: &[u8], out: &mut Vec<u8>, _: &mut Context) -> Result<()> {
        let mut stream = self.encoder()?;
        loop {
            reserve(out, input.len() / 4 + 1024)?;
            let status = stream.process_vec(&input[stream.total_in() as usize..], out, Action::Finish);
            if status.map_err(setup_error)? == Status::StreamEnd {
                return Ok(());
            }
        }
    }

    fn decode(&self, input: &[u8], out: &mut [u8], _: &mut Context) -> Result<Option<usize>> {
        let advance = |stream: &mut Stream, input: &[u8], out: &mut [u8]| {
            let status = stream.process(input, out, Action::Run).map_err(|error| match error {
                stream::Error::MemLimit => {
                    Error::Limit("lzma: the dictionary is past the limit of 256 MiB".to_owned())
                }
                stream::Error::Mem => setup_error(error),
                other => corrupt("lzma", other),
            })?;
            Ok(drain::Totals {
                read: stream.total_in(),
                written: stream.total_out(),
                ended: status == Status::StreamEnd,
            })
        };
        drain::streams("lzma", input, out, || self.decoder(), advance)
    }
}
