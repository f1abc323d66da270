//! Numbers distinct values in the order of their first appearance, and guesses whether that will pay.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::RandomState;

const VACANT: u32 = u32::MAX;
/// Probes rarely collide at this load, which spares mispredicted branches.
const SLOTS_PER_KEY: usize = 4;
const SAMPLE_SIZES: (usize, usize) = (256, 1024);

/// Open addressing. `slots` has a power-of-two length and holds indexes into `keys`. The random seed
/// changes only where keys sit, never their numbers.
pub struct Interner<K> {
    slots: Vec<u32>,
    pub keys: Vec<K>,
    hasher: RandomState,
}

impl<K: Copy + Eq + Hash> Interner<K> {
    pub fn with_capacity(keys: usize) -> Self {
        let slots = vec![VACANT; (keys * SLOTS_PER_KEY).next_power_of_two().max(1024)];
        Self { slots, keys: Vec::with_capacity(keys), hasher: RandomState::default() }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.slots[..]) + size_of_val(&self.keys[..])
    }

    /// The number of `key`. `confirm` is asked about an equal key's number, for keys that are only a digest.
    #[inline(always)]
    pub fn intern(&mut self, key: K, confirm: impl Fn(u32) -> bool) -> u32 {
        let mut slot = self.hasher.hash_one(key) as usize;
        loop {
            slot &= self.slots.len() - 1;
            let number = self.slots[slot];
            match self.keys.get(number as usize) {
                Some(known) if *known == key && confirm(number) => return number,
                Some(_) => slot += 1,
                None => return self.insert(slot, key),
            }
        }
    }

    #[inline(never)]
    fn insert(&mut self, slot: usize, key: K) -> u32 {
        let number = self.keys.len() as u32;
        self.slots[slot] = number;
        self.keys.push(key);
        if self.keys.len() * SLOTS_PER_KEY > self.slots.len() {
            let mut larger = Self::with_capacity(self.keys.len() * 2);
            for key in &self.keys {
                larger.intern(*key, |_| false);
            }
            *self = larger;
        }
        number
    }
}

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
