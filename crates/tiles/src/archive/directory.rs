use bytemuck::{Pod, Zeroable};
use marquet_table::varint::{put, take};

#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Entry {
    pub id: u64,
    pub offset: u64,
    pub length: u32,
    /// How many tiles from `id` on have these bytes; 0 if they are a leaf directory.
    pub run: u32,
}

impl Entry {
    pub fn end(&self) -> u64 {
        self.offset.saturating_add(self.length.into())
    }
}

pub fn encode(entries: &[Entry]) -> Vec<u8> {
    let (mut out, before) = (Vec::new(), |index: usize| index.checked_sub(1).map(|index| entries[index]));
    put(entries.len() as u64, &mut out);
    for (index, entry) in entries.iter().enumerate() {
        put(entry.id - before(index).map_or(0, |before| before.id), &mut out);
    }
    entries.iter().for_each(|entry| put(entry.run.into(), &mut out));
    entries.iter().for_each(|entry| put(entry.length.into(), &mut out));
    for (index, entry) in entries.iter().enumerate() {
        let follows = before(index).is_some_and(|before| before.end() == entry.offset);
        put(if follows { 0 } else { entry.offset + 1 }, &mut out);
    }
    out
}

/// `None` if it is damaged.
pub fn decode(mut bytes: &[u8]) -> Option<Vec<Entry>> {
    let count = take(&mut bytes).filter(|count| *count <= bytes.len() as u64 / 4)?;
    let (mut entries, mut id, mut end) = (vec![Entry::default(); count as usize], 0u64, None);
    for entry in &mut entries {
        id = id.checked_add(take(&mut bytes)?)?;
        entry.id = id;
    }
    for entry in &mut entries {
        entry.run = take(&mut bytes)?.try_into().ok()?;
    }
    for entry in &mut entries {
        entry.length = take(&mut bytes)?.try_into().ok()?;
    }
    for entry in &mut entries {
        entry.offset = take(&mut bytes)?.checked_sub(1).or(end)?;
        end = Some(entry.end());
    }
    Some(entries)
}
