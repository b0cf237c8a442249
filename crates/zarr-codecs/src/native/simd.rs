//! Byte swaps and shuffles, with AVX2 where the processor has it.
#![allow(unsafe_code)]

/// Runs `work`, compiled for AVX2 if it is there. `work` must be inlined to gain anything.
#[inline(always)]
fn vectorised(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return unsafe { avx2::run(work) };
    }
    work();
}

macro_rules! map_words {
    ($bytes:expr, $word:ty, $map:expr) => {
        vectorised(
            #[inline(always)]
            || {
                for word in $bytes.as_chunks_mut().0 {
                    *word = $map(<$word>::from_le_bytes(*word)).to_le_bytes();
                }
            },
        )
    };
}

/// Reverses each word of `width` bytes.
pub(crate) fn swap_words(bytes: &mut [u8], width: usize) {
    match width {
        2 => map_words!(bytes, u16, u16::swap_bytes),
        4 => map_words!(bytes, u32, u32::swap_bytes),
        8 => map_words!(bytes, u64, u64::swap_bytes),
        _ => bytes.chunks_exact_mut(width).for_each(<[u8]>::reverse),
    }
}

/// Transposes each 8 bytes as a square of bits: bit `j` of byte `i` becomes bit `i` of byte `j`.
pub(crate) fn transpose_bits(bytes: &mut [u8]) {
    #[inline(always)]
    fn exchange(word: u64, distance: u32, mask: u64) -> u64 {
        let differing = (word ^ (word >> distance)) & mask;
        word ^ differing ^ (differing << distance)
    }
    #[inline(always)]
    fn transpose(word: u64) -> u64 {
        let word = exchange(word, 7, 0x00AA_00AA_00AA_00AA);
        let word = exchange(word, 14, 0x0000_CCCC_0000_CCCC);
        exchange(word, 28, 0x0000_0000_F0F0_F0F0)
    }
    map_words!(bytes, u64, transpose);
}

/// Splits elements of `width` bytes into `width` planes. Bytes past the last whole element are copied.
pub(crate) fn shuffle(input: &[u8], out: &mut [u8], width: usize) {
    rearrange::<true>(input, out, width);
}

/// The inverse of [`shuffle`].
pub(crate) fn unshuffle(input: &[u8], out: &mut [u8], width: usize) {
    rearrange::<false>(input, out, width);
}

fn rearrange<const SPLIT: bool>(input: &[u8], out: &mut [u8], width: usize) {
    let whole = if width > 1 { input.len() / width * width } else { 0 };
    out[whole..].copy_from_slice(&input[whole..]);
    let (input, out) = (&input[..whole], &mut out[..whole]);
    match width {
        _ if whole == 0 => {}
        2 => rearrange_fixed::<SPLIT, 2>(input, out),
        4 => rearrange_fixed::<SPLIT, 4>(input, out),
        8 => rearrange_fixed::<SPLIT, 8>(input, out),
        16 => rearrange_fixed::<SPLIT, 16>(input, out),
        _ => rearrange_from::<SPLIT>(0, input, out, width),
    }
}

fn rearrange_fixed<const SPLIT: bool, const WIDTH: usize>(input: &[u8], out: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        let done =
            unsafe { if SPLIT { avx2::split::<WIDTH>(input, out) } else { avx2::join::<WIDTH>(input, out) } };
        return rearrange_from::<SPLIT>(done, input, out, WIDTH);
    }
    rearrange_from::<SPLIT>(0, input, out, WIDTH);
}

/// The portable path, from element `first` on. It is inlined so that a constant width unrolls.
#[inline(always)]
fn rearrange_from<const SPLIT: bool>(first: usize, input: &[u8], out: &mut [u8], width: usize) {
    let count = input.len() / width;
    for element in first..count {
        for byte in 0..width {
            let (joined, split) = (element * width + byte, byte * count + element);
            if SPLIT {
                out[split] = input[joined];
            } else {
                out[joined] = input[split];
            }
        }
    }
}

/// Interleaving `WIDTH` vectors pairwise, log₂ `WIDTH` times, turns planes into elements, and
/// separating even and odd bytes as often undoes it. The instructions stay within 128-bit lanes, so
/// the low lanes hold a group's first 16 elements, and the high lanes its last 16.
#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    const GROUP: usize = 32;

    #[target_feature(enable = "avx2")]
    pub(super) fn run(work: impl FnOnce()) {
        work();
    }

    /// Splits whole groups of elements into planes, and returns how many elements that was.
    #[target_feature(enable = "avx2")]
    pub(super) fn split<const WIDTH: usize>(input: &[u8], out: &mut [u8]) -> usize {
        let count = input.len() / WIDTH;
        let low_bytes = _mm256_set1_epi16(0xFF);
        for (group, elements) in input.chunks_exact(GROUP * WIDTH).enumerate() {
            let halves = elements.as_chunks::<16>().0;
            let mut vectors = [_mm256_setzero_si256(); WIDTH];
            for (i, vector) in vectors.iter_mut().enumerate() {
                // SAFETY: each pointer is to 16 readable bytes; the loads need no alignment.
                *vector = unsafe {
                    _mm256_loadu2_m128i(halves[WIDTH + i].as_ptr().cast(), halves[i].as_ptr().cast())
                };
            }
            for _ in 0..WIDTH.ilog2() {
                let old = vectors;
                for i in 0..WIDTH / 2 {
                    let (a, b) = (old[2 * i], old[2 * i + 1]);
                    vectors[i] =
                        _mm256_packus_epi16(_mm256_and_si256(a, low_bytes), _mm256_and_si256(b, low_bytes));
                    vectors[WIDTH / 2 + i] =
                        _mm256_packus_epi16(_mm256_srli_epi16::<8>(a), _mm256_srli_epi16::<8>(b));
                }
            }
            for (plane, &vector) in vectors.iter().enumerate() {
                let target = &mut out[plane * count + group * GROUP..][..GROUP];
                // SAFETY: `target` is 32 writable bytes; the store needs no alignment.
                unsafe { _mm256_storeu_si256(target.as_mut_ptr().cast(), vector) };
            }
        }
        count / GROUP * GROUP
    }

    /// Joins planes into whole groups of elements, and returns how many elements that was.
    #[target_feature(enable = "avx2")]
    pub(super) fn join<const WIDTH: usize>(input: &[u8], out: &mut [u8]) -> usize {
        let count = input.len() / WIDTH;
        for (group, elements) in out.chunks_exact_mut(GROUP * WIDTH).enumerate() {
            let mut vectors = [_mm256_setzero_si256(); WIDTH];
            for (plane, vector) in vectors.iter_mut().enumerate() {
                let source = &input[plane * count + group * GROUP..][..GROUP];
                // SAFETY: `source` is 32 readable bytes; the load needs no alignment.
                *vector = unsafe { _mm256_loadu_si256(source.as_ptr().cast()) };
            }
            for _ in 0..WIDTH.ilog2() {
                let old = vectors;
                for i in 0..WIDTH / 2 {
                    vectors[2 * i] = _mm256_unpacklo_epi8(old[i], old[WIDTH / 2 + i]);
                    vectors[2 * i + 1] = _mm256_unpackhi_epi8(old[i], old[WIDTH / 2 + i]);
                }
            }
            let (low, high) = elements.as_chunks_mut::<16>().0.split_at_mut(WIDTH);
            for (i, &vector) in vectors.iter().enumerate() {
                // SAFETY: each pointer is to 16 writable bytes; the stores need no alignment.
                unsafe {
                    _mm256_storeu2_m128i(high[i].as_mut_ptr().cast(), low[i].as_mut_ptr().cast(), vector)
                };
            }
        }
        count / GROUP * GROUP
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(len: usize) -> Vec<u8> {
        (0..len as u32).map(|i| (i.wrapping_mul(0x9E37_79B9) >> 24) as u8).collect()
    }

    #[test]
    fn vector_shuffles_equal_the_portable_ones() {
        for width in [2, 3, 4, 8, 16] {
            for count in [0, 1, 31, 32, 33, 64, 101] {
                let input = bytes(count * width);
                let [mut fast, mut plain, mut back] = [(); 3].map(|()| vec![0; input.len()]);
                shuffle(&input, &mut fast, width);
                rearrange_from::<true>(0, &input, &mut plain, width);
                assert_eq!(fast, plain, "{count} elements of {width}");
                unshuffle(&fast, &mut back, width);
                assert_eq!(back, input, "{count} elements of {width}");
            }
        }
    }

    #[test]
    fn swaps_reverse_each_word() {
        for width in [2, 4, 8] {
            let (mut fast, mut plain) = (bytes(width * 77), bytes(width * 77));
            swap_words(&mut fast, width);
            plain.chunks_mut(width).for_each(<[u8]>::reverse);
            assert_eq!(fast, plain);
        }
    }

    #[test]
    fn bit_squares_are_transposed() {
        for bit in 0..64 {
            let mut square = (1u64 << bit).to_le_bytes();
            transpose_bits(&mut square);
            assert_eq!(u64::from_le_bytes(square), 1 << (bit % 8 * 8 + bit / 8));
        }
    }
}
