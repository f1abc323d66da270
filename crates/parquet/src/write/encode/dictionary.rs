//! Guesses whether a dictionary will pay.

use std::hash::Hash;

use marquet_table::intern::Interner;

const SAMPLE_SIZES: (usize, usize) = (256, 1024);

/// About how many distinct keys `rows` rows hold, from a sample of the first `available`.
///
/// Chao's estimator: keys seen once, against keys seen twice, tell how many were not seen at all.
pub fn estimate_distinct<K: Copy + Eq + Hash>(
    available: usize,
    rows: usize,
    key: impl Fn(usize) -> K,
) -> f64 {
    let size = (rows / 16).clamp(SAMPLE_SIZES.0, SAMPLE_SIZES.1).min(available);
    let (mut interner, mut counts) = (Interner::with_capacity(size), vec![0u32; size]);
    for index in 0..size {
        // An uneven step, so that data which repeats with some period is not always met in the same phase.
        let (from, to) = (index * available / size, (index + 1) * available / size);
        let row = from + (index.wrapping_mul(0x9e37_79b9) >> 12) % (to - from);
        counts[interner.intern(key(row), |_| true) as usize] += 1;
    }
    let seen = |times| counts.iter().filter(|count| **count == times).count() as f64;
    let unseen = seen(1) * (seen(1) - 1.0) / (2.0 * (seen(2) + 1.0));
    interner.keys.len() as f64 + unseen.min(seen(1) * (rows.saturating_sub(size) as f64 / size.max(1) as f64))
}
