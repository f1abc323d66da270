//! Stable orders of integers and of byte strings, as indexes.

/// The indexes of `keys` in ascending order.
pub fn order_of_integers(keys: &[u64]) -> Vec<u32> {
    let (least, most) =
        keys.iter().fold((u64::MAX, 0), |(least, most), key| (least.min(*key), most.max(*key)));
    // An entry is the top of a key above its index, so that plain integers are sorted.
    let index_bits = u64::BITS - (keys.len() as u64).leading_zeros();
    let dropped_bits = index_bits.saturating_sub(most.saturating_sub(least).leading_zeros());
    let mut entries: Vec<u64> = keys
        .iter()
        .zip(0..)
        .map(|(key, index)| (key - least) >> dropped_bits << index_bits | index)
        .collect();
    entries.sort_unstable();
    let index_of = |entry: &u64| (entry & ((1 << index_bits) - 1)) as u32;
    if dropped_bits > 0 {
        let ties =
            entries.chunk_by_mut(|a, b| a >> index_bits == b >> index_bits).filter(|tied| tied.len() > 1);
        ties.for_each(|tied| tied.sort_by_key(|entry| keys[index_of(entry) as usize]));
    }
    entries.iter().map(index_of).collect()
}

/// The indexes of `keys` in ascending order.
pub fn order_of_bytes(keys: &[&[u8]]) -> Vec<u32> {
    let mut order: Vec<u32> = (0..keys.len() as u32).collect();
    sort_from(0, &mut order, keys, MOST_ROUNDS);
    order
}

/// Keys are compared whole once this few are tied, or after this many rounds.
const FEW_KEYS: usize = 24;
const MOST_ROUNDS: usize = 4;

/// Sorts keys that agree up to `known` by the eight bytes after those that all share, and then the ties.
fn sort_from(known: usize, order: &mut [u32], keys: &[&[u8]], rounds: usize) {
    let rest = |index: &u32| keys[*index as usize].get(known..).unwrap_or_default();
    if order.len() <= FEW_KEYS || rounds == 0 {
        return order.sort_by_key(|index| keys[*index as usize]);
    }
    let common = |shared: &'_ [u8], key: &[u8]| {
        if key.starts_with(shared) {
            shared.len()
        } else {
            shared.iter().zip(key).take_while(|(a, b)| a == b).count()
        }
    };
    let shared =
        order.iter().map(rest).reduce(|shared, key| &shared[..common(shared, key)]).map_or(0, <[u8]>::len);
    let head = |index: &u32| u64::from_be_bytes(crate::intern::window(rest(index), shared as i32));
    let heads: Vec<_> = order.iter().map(head).collect();
    let (by_head, unsorted, mut start) = (order_of_integers(&heads), order.to_vec(), 0);
    order.iter_mut().zip(&by_head).for_each(|(index, place)| *index = unsorted[*place as usize]);
    for tied in by_head.chunk_by(|a, b| heads[*a as usize] == heads[*b as usize]) {
        let tied = &mut order[start..start + tied.len()];
        start += tied.len();
        if tied.iter().skip(1).any(|index| keys[*index as usize] != keys[tied[0] as usize]) {
            sort_from(known + shared + 8, tied, keys, rounds - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reference<T: Ord>(keys: &[T]) -> Vec<u32> {
        let mut order: Vec<u32> = (0..keys.len() as u32).collect();
        order.sort_by_key(|index| &keys[*index as usize]);
        order
    }

    #[test]
    fn orders_equal_a_plain_stable_sort() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..300 {
            let (count, mask) =
                (random.usize(0..400), random.u64(..) & random.u64(..) & random.u64(..) | 1 << 63);
            let integers: Vec<_> = (0..count).map(|_| random.u64(..) & mask).collect();
            assert_eq!(order_of_integers(&integers), reference(&integers));
            let mut text = || (0..random.usize(0..60)).map(|_| u8::from(random.u8(0..40) == 0)).collect();
            let texts: Vec<Vec<u8>> = (0..count).map(|_| text()).collect();
            assert_eq!(
                order_of_bytes(&texts.iter().map(Vec::as_slice).collect::<Vec<_>>()),
                reference(&texts)
            );
        }
    }
}
