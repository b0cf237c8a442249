//! Adds a byte codec, run-length encoding, from outside the library.
//!
//! `cargo run --example custom_codec`

use std::sync::Arc;

use zshard::codecs::{self, ByteCodec};
use zshard::ndarray::Array2;
use zshard::{Array, ArrayBuilder, Codec, DataType, Location, Options};

const NAME: &str = "example.run_length";

/// Stores pairs of a count and a byte.
#[derive(Debug)]
struct RunLength;

impl ByteCodec for RunLength {
    fn name(&self) -> &str {
        NAME
    }

    fn encode(&self, decoded: &[u8], out: &mut Vec<u8>) -> codecs::Result<()> {
        for run in decoded.chunk_by(|a, b| a == b).flat_map(|run| run.chunks(255)) {
            out.extend([run.len() as u8, run[0]]);
        }
        Ok(())
    }

    fn decode(&self, encoded: &[u8], limit: usize, out: &mut Vec<u8>) -> codecs::Result<()> {
        let corrupt = |cause| Err(codecs::Error::Corrupt(format!("{NAME}: {cause}")));
        let (pairs, []) = encoded.as_chunks() else { return corrupt("the last pair is cut short") };
        for &[count, byte] in pairs {
            // The limit keeps a damaged chunk from taking more memory than a sound one.
            let len = out.len() + usize::from(count);
            if len > limit {
                return corrupt("the runs are longer than the chunk");
            }
            out.resize(len, byte);
        }
        Ok(())
    }

    fn max_encoded_len(&self, decoded_len: u64) -> Option<u64> {
        decoded_len.checked_mul(2)
    }
}

fn main() -> zshard::Result<()> {
    // The factory gets the codec's configuration from the metadata. This codec has none.
    let options = Options::new().codec(NAME, |_configuration| Ok(Arc::new(RunLength)));
    let location = Location::memory();

    let labels = Array2::from_shape_fn((128, 128), |(y, x)| (y / 16 + x / 48) as u8);
    let builder = ArrayBuilder::new(&[128, 128], DataType::UInt8)
        .chunks(&[32, 32])
        .shards(&[64, 128])
        .codecs(vec![Codec::Custom(Arc::new(RunLength))]);
    builder.create(location.clone(), &options)?.write(.., &labels)?;

    assert_eq!(Array::open(location.clone(), &options)?.read::<u8>(..)?, labels.into_dyn());
    println!("Wrote and read back 128 × 128 labels through {NAME}.");

    let refusal = Array::open(location, &Options::new()).expect_err("the codec is not built in");
    println!("Without the codec: {refusal}");
    Ok(())
}
