//! Finds the end of an object without parsing it.

use wide::u8x16;

const BLOCK: usize = 64;

/// The length of the object that `text` starts with, if it ends there. Broken JSON is left to the parser.
pub fn object_length(text: &[u8]) -> Option<usize> {
    let mut state = State::default();
    let (blocks, rest) = text.as_chunks::<BLOCK>();
    for (index, block) in blocks.iter().enumerate() {
        let lanes = block.as_chunks::<16>().0;
        let mask = |byte: u8| {
            let of = |(lane, bytes): (usize, &[u8; 16])| {
                u64::from(u8x16::from(*bytes).simd_eq(u8x16::splat(byte)).to_bitmask()) << (16 * lane)
            };
            lanes.iter().enumerate().map(of).fold(0, |all, part| all | part)
        };
        let end = match state.is_escaped || mask(b'\\') != 0 {
            true => state.walk(block),
            false => state.jump(mask(b'"'), mask(b'{'), mask(b'}')),
        };
        if let Some(end) = end {
            return Some(index * BLOCK + end);
        }
    }
    state.walk(rest).map(|end| text.len() - rest.len() + end)
}

#[derive(Default)]
struct State {
    depth: isize,
    is_quoted: bool,
    is_escaped: bool,
}

impl State {
    /// Takes a block without backslashes, by the masks of its quotes and braces.
    #[inline(always)]
    fn jump(&mut self, quotes: u64, opens: u64, closes: u64) -> Option<usize> {
        let quoted = [1, 2, 4, 8, 16, 32].into_iter().fold(quotes, |parity, shift| parity ^ parity << shift);
        let quoted = if self.is_quoted { !quoted } else { quoted };
        self.is_quoted = quoted >> 63 == 1;
        let mut braces = (opens | closes) & !quoted;
        while braces != 0 {
            let at = braces.trailing_zeros();
            self.depth += if opens >> at & 1 == 1 { 1 } else { -1 };
            if self.depth == 0 {
                return Some(at as usize + 1);
            }
            braces &= braces - 1;
        }
        None
    }

    fn walk(&mut self, bytes: &[u8]) -> Option<usize> {
        let ends = |byte: &u8| {
            match (std::mem::take(&mut self.is_escaped), self.is_quoted, byte) {
                (true, ..) => {}
                (_, true, b'\\') => self.is_escaped = true,
                (_, _, b'"') => self.is_quoted = !self.is_quoted,
                (_, false, b'{') => self.depth += 1,
                (_, false, b'}') => self.depth -= 1,
                _ => {}
            }
            self.depth == 0
        };
        bytes.iter().position(ends).map(|at| at + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_agree_with_a_walk_over_each_byte() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..20_000 {
            let letters = &b"{}\"aaaaaaaaaaaaaaaaaaaa\\"[..23 + usize::from(random.bool())];
            let text: Vec<_> = b"{{{"
                .iter()
                .copied()
                .chain((0..random.usize(..400)).map(|_| letters[random.usize(..letters.len())]))
                .collect();
            assert_eq!(object_length(&text), State::default().walk(&text));
        }
    }
}
