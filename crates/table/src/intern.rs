//! Numbers distinct values in the order of their first appearance.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::{FixedState, RandomState};

const VACANT: u32 = u32::MAX;
/// Probes rarely collide at this load, which spares mispredicted branches.
const SLOTS_PER_KEY: usize = 4;
/// A shorter value is its own key, with its length in the top byte. A longer one's key is a digest.
pub const DIGESTED_FROM: usize = 16;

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

/// The first `N` bytes from `start`, whatever they belong to; zeros past the buffer's end.
#[inline(always)]
pub fn window<const N: usize>(bytes: &[u8], start: i32) -> [u8; N] {
    let rest = &bytes[start as usize..];
    rest.first_chunk()
        .copied()
        .unwrap_or_else(|| std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0)))
}

/// The key under which `bytes[start..end]` is interned.
#[inline(always)]
pub fn text_key(bytes: &[u8], start: i32, end: i32) -> u128 {
    const MASKS: [u128; DIGESTED_FROM] = {
        let (mut masks, mut length) = ([0; DIGESTED_FROM], 0);
        while length < DIGESTED_FROM {
            masks[length] = (1 << (8 * length)) - 1;
            length += 1;
        }
        masks
    };
    let length = (end - start) as usize;
    match MASKS.get(length) {
        Some(mask) => u128::from_le_bytes(window(bytes, start)) & mask | (length as u128) << 120,
        None => {
            u128::from(FixedState::default().hash_one(&bytes[start as usize..end as usize])) | 0xff << 120
        }
    }
}
