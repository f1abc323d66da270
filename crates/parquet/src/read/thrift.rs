//! Looks ahead in Thrift's compact encoding, for sizes that the parquet crate would act on without a limit.

const BOOLEANS: [u8; 2] = [1, 2];
const BYTE: u8 = 3;
const INTEGERS: std::ops::RangeInclusive<u8> = 4..=6;
const BINARY: u8 = 8;
const STRUCT: u8 = 12;
/// The ids of `FileMetaData.schema`, `SchemaElement.num_children` and `PageHeader.uncompressed_page_size`.
const SCHEMA: i64 = 2;
const CHILDREN: i64 = 5;
const PAGE_SIZE: i64 = 2;
/// Of the structs in a logical type.
const MOST_DEPTH: usize = 8;

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn unsigned(&mut self) -> Option<u64> {
        let length = self.0.iter().take(10).position(|byte| *byte < 0x80)? + 1;
        Some(self.0.split_off(..length)?.iter().rfold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
    }

    fn signed(&mut self) -> Option<i64> {
        self.unsigned().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// Passes over a struct's fields up to the one with this id, and returns true, or else over all of them.
    fn seek(&mut self, id: &mut i64, wanted: Option<i64>, depth: usize) -> Option<bool> {
        while let header @ 1.. = self.byte()? {
            *id = if header < 16 { self.signed()? } else { id.wrapping_add((header >> 4).into()) };
            match header & 15 {
                _ if Some(*id) == wanted => return Some(true),
                kind if BOOLEANS.contains(&kind) => {}
                BYTE => _ = self.byte()?,
                kind if INTEGERS.contains(&kind) => _ = self.unsigned()?,
                BINARY => _ = self.unsigned().and_then(|length| self.0.split_off(..length as usize))?,
                STRUCT if depth < MOST_DEPTH => _ = self.seek(&mut 0, None, depth + 1)?,
                _ => return None,
            }
        }
        Some(false)
    }
}

/// What the page with this header decompresses to.
pub fn page_size(header: &[u8]) -> Option<usize> {
    let mut reader = Reader(header);
    reader.seek(&mut 0, Some(PAGE_SIZE), 0).filter(|found| *found)?;
    reader.signed()?.try_into().ok()
}

/// How many groups lie within each other in a footer's schema. `None` leaves a damaged one to the crate.
pub fn schema_depth(footer: &[u8]) -> Option<usize> {
    let mut reader = Reader(footer);
    reader.seek(&mut 0, Some(SCHEMA), 0).filter(|found| *found)?;
    let short = reader.byte()? >> 4;
    let (mut children_left, mut deepest) = (Vec::new(), 0);
    for _ in 0..if short == 15 { reader.unsigned()? } else { short.into() } {
        while children_left.pop_if(|left| *left == 0).is_some() {}
        children_left.last_mut().into_iter().for_each(|left| *left -= 1);
        let mut id = 0;
        if reader.seek(&mut id, Some(CHILDREN), 0)? {
            children_left.extend(Some(reader.signed()?).filter(|children| *children > 0));
            reader.seek(&mut id, None, 0)?;
        }
        deepest = deepest.max(children_left.len());
    }
    Some(deepest)
}
