//! Scatters into outputs of 32 MiB and more, which bypass the cache where they are aligned.

use ndslice::{Cuts, Selection, ViewMut};

const UNTOUCHED: u8 = 0;
const CHUNKS_IN_A_ROW: usize = 8;

/// Scatters the first and last row of chunks of 4 × `width` bytes into an output that begins `skew` bytes past a
/// cache line.
fn check(width: usize, skew: usize) {
    let line = CHUNKS_IN_A_ROW * width;
    let shape = [(32usize << 20).div_ceil(line).next_multiple_of(4), line];
    let mut memory = vec![UNTOUCHED; shape[0] * line + 256];
    let start = 64 + memory.as_ptr().align_offset(64) + skew;
    let end = start + shape[0] * line;

    let grid = [4, width as u64].map(|edge| Cuts::regular(edge).unwrap());
    let plan = Selection::all().plan(&shape.map(|length| length as u64), &[&grid]).unwrap();
    let split = plan.whole().split(&grid).unwrap();
    let chunks: Vec<u8> = (1..=251).cycle().take(4 * line).collect();
    let mut view = ViewMut::new(&mut memory[start..end], 1, &shape).unwrap();
    split.piece(0).scatter(&chunks, &[0, 1], &mut view);
    for (number, chunk) in (split.len() - CHUNKS_IN_A_ROW..).zip(chunks.chunks(4 * width)) {
        split.piece(number).scatter(chunk, &[0, 1], &mut view);
    }

    let lines =
        (0..4).flat_map(|y| chunks.chunks(4 * width).flat_map(move |chunk| &chunk[y * width..][..width]));
    let rows: Vec<u8> = lines.copied().collect();
    let mut expected = vec![UNTOUCHED; memory.len()];
    expected[start..start + rows.len()].copy_from_slice(&rows);
    expected[end - rows.len()..end].copy_from_slice(&rows);
    assert!(memory == expected, "rows of {width} bytes, {skew} past a cache line");
}

#[test]
fn a_large_output_gets_its_rows_and_nothing_else_however_it_is_aligned() {
    for width in [32, 64, 128, 400, 401] {
        for skew in [0, 1, 16] {
            check(width, skew);
        }
    }
}
