//! Finds the structure of 64 bytes at a time, as bit masks.
//!
//! A quote opens a field only at the field's start; elsewhere in an unquoted field it is data (`5" pipe`).

use marquet_flow::with_wide_registers;
use wide::u8x16;

/// Text is followed by this many spare bytes, so that wide loads may run past its end.
pub const PADDING: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
}

/// Bit `i` of each mask stands for the byte at `offset + i`.
pub struct Block {
    pub offset: usize,
    /// Delimiters and line-break bytes outside quotes.
    pub separators: u64,
    /// The line-break bytes among them. CRLF has two.
    pub breaks: u64,
    /// Quotes that open a field.
    pub opens: u64,
    /// The second quote of each doubled pair.
    pub escapes: u64,
    /// Bytes that follow a closing quote and do not end the field.
    pub malformed: u64,
}

/// The blocks of a range of padded text that starts at a record's start.
pub struct Scanner<'a> {
    text: &'a [u8],
    offset: usize,
    end: usize,
    dialect: Dialect,
    /// All ones if the next block starts inside quotes.
    inside: u64,
    /// 1 if the byte before the next block is a delimiter or line break.
    after_boundary: u64,
    /// 1 if the byte before the next block is a closing quote.
    after_close: u64,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a [u8], range: std::ops::Range<usize>, dialect: Dialect) -> Self {
        Self {
            text,
            offset: range.start,
            end: range.end,
            dialect,
            inside: 0,
            after_boundary: 1,
            after_close: 0,
        }
    }

    pub fn is_inside_quotes(&self) -> bool {
        self.inside != 0
    }
}

impl Iterator for Scanner<'_> {
    type Item = Block;

    #[inline(always)]
    fn next(&mut self) -> Option<Block> {
        let (offset, left) = (self.offset, self.end.checked_sub(self.offset).filter(|left| *left > 0)?);
        let (lanes, valid) = (load(self.text, offset), u64::MAX >> 64usize.saturating_sub(left));
        self.offset += 64;
        let breaks = mask(lanes, [b'\n', b'\r']) & valid;
        let boundaries = breaks | mask(lanes, [self.dialect.delimiter]) & valid;
        let mut quotes = match self.dialect.quote {
            Some(quote) => mask(lanes, [quote]) & valid,
            None => 0,
        };
        let after_boundary = boundaries << 1 | std::mem::replace(&mut self.after_boundary, boundaries >> 63);
        if quotes | self.after_close == 0 {
            let outside = !self.inside;
            return Some(Block {
                offset,
                separators: boundaries & outside,
                breaks: breaks & outside,
                opens: 0,
                escapes: 0,
                malformed: 0,
            });
        }
        loop {
            let inside = prefix_xor(quotes) ^ self.inside;
            let (opens, closes) = (quotes & inside, quotes & !inside);
            let after_close = closes << 1 | self.after_close;
            let literal = opens & !(after_boundary | after_close);
            if literal == 0 {
                (self.inside, self.after_close) = ((inside as i64 >> 63) as u64, closes >> 63);
                return Some(Block {
                    offset,
                    separators: boundaries & !inside,
                    breaks: breaks & !inside,
                    opens: opens & after_boundary,
                    escapes: opens & after_close,
                    malformed: after_close & !(boundaries | opens) & valid,
                });
            }
            // Only the first is certain, since removing it changes the parity of all after it.
            quotes ^= literal & literal.wrapping_neg();
        }
    }
}

#[inline(always)]
fn load(text: &[u8], offset: usize) -> [u8x16; 4] {
    let (lanes, _) = text[offset..offset + 64].as_chunks::<16>();
    [
        u8x16::from_array(lanes[0]),
        u8x16::from_array(lanes[1]),
        u8x16::from_array(lanes[2]),
        u8x16::from_array(lanes[3]),
    ]
}

/// The bytes that equal any of `wanted`.
#[inline(always)]
fn mask<const N: usize>(lanes: [u8x16; 4], wanted: [u8; N]) -> u64 {
    let mut mask = 0;
    for (index, lane) in lanes.into_iter().enumerate() {
        let mut equal = u8x16::splat(0);
        for byte in wanted {
            equal |= lane.simd_eq(u8x16::splat(byte));
        }
        mask |= u64::from(equal.to_bitmask()) << (16 * index);
    }
    mask
}

/// Sets each bit that has an odd number of set bits at or below it.
#[inline(always)]
fn prefix_xor(mut bits: u64) -> u64 {
    for shift in [1, 2, 4, 8, 16, 32] {
        bits ^= bits << shift;
    }
    bits
}

/// Counts LF, CRLF and lone CR, quoted or not.
pub fn count_lines(text: &[u8]) -> u64 {
    let Some((last, rest)) = text.split_last() else { return 0 };
    let count = with_wide_registers(
        #[inline(always)]
        || {
            let mut count = 0;
            // A byte-wide sum vectorises best, and 128 of them cannot overflow it.
            for (bytes, next) in rest.chunks(128).zip(text[1..].chunks(128)) {
                let ends = bytes
                    .iter()
                    .zip(next)
                    .map(|(&byte, &next)| u8::from((byte == b'\n') | (byte == b'\r') & (next != b'\n')));
                count += u64::from(ends.fold(0, u8::wrapping_add));
            }
            count
        },
    );
    count + u64::from(matches!(last, b'\n' | b'\r'))
}
