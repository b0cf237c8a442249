use proptest::prelude::*;
use shard_index::merge_ranges;

proptest! {
    #[test]
    fn merged_ranges_cover_their_inputs_within_the_limits(
        mut spans in prop::collection::vec((0..200u64, 1..20u64), 0..30), max_gap in 0..10u64, max_len in 0..60u64,
    ) {
        spans.sort_unstable();
        let inputs: Vec<_> = spans.iter().map(|&(start, len)| start..start + len).collect();
        let mut rest = &inputs[..];
        for (merged, count) in merge_ranges(inputs.clone(), max_gap, max_len) {
            let group = rest.split_off(..count).unwrap();
            let mut end = group[0].end;
            for input in group {
                prop_assert!(input.start <= end + max_gap);
                end = end.max(input.end);
            }
            prop_assert_eq!(&merged, &(group[0].start..end));
            prop_assert!(end - merged.start <= max_len || merged == group[0]);
            let could_join = |next: &std::ops::Range<u64>| next.start <= end + max_gap && next.end - merged.start <= max_len;
            prop_assert!(!rest.first().is_some_and(could_join));
        }
        prop_assert!(rest.is_empty());
    }
}

#[test]
fn a_repeated_long_range_is_read_once() {
    assert!(merge_ranges([0..100, 0..100, 100..101], 0, 10).eq([(0..100, 2), (100..101, 1)]));
}

#[test]
fn the_widest_limits_do_not_overflow() {
    assert!(merge_ranges([5..6, 9..u64::MAX], u64::MAX, u64::MAX).eq([(5..u64::MAX, 2)]));
}
