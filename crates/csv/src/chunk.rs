//! Cuts a stream of UTF-8 into chunks of whole records.
//!
//! A record whose quoting is broken ends with the line on which the bad quote opens, and reading goes on from
//! the next line. One stray quote therefore costs one line, wherever the chunks happen to end.

use std::io::Read;
use std::ops::Range;

use marquet_flow::{Position, Result, Share, with_wide_registers};
use memchr::{memchr, memchr2};

use crate::scan::{Dialect, PADDING, Scanner, count_lines};

/// Offsets within a chunk are 32 bits wide.
const LARGEST_RECORD: usize = 1 << 30;
/// A smaller file never pays for a buffer of a chunk's size.
const FIRST_READ: usize = 32 << 10;

/// Whole records. `text` is followed by [`PADDING`], and `pieces` cover the rest of it in order.
pub struct Chunk {
    pub text: Vec<u8>,
    pub pieces: Vec<Piece>,
}

/// A run of well-formed records, or one broken record. It ends with a line break.
pub struct Piece {
    pub range: Range<usize>,
    pub first_line: u64,
    pub lines: u64,
    pub flaw: Option<Flaw>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    NeverCloses,
    /// The quote has not closed after this many bytes, which is all that memory allows.
    StaysOpen(usize),
    TextAfterQuote,
}

pub struct Chunker {
    stream: Box<dyn Read + Send>,
    dialect: Dialect,
    share: Share,
    /// Text that no chunk has taken, in `buffer[..filled]`. It starts at a record's start, on `line`.
    buffer: Vec<u8>,
    filled: usize,
    line: u64,
    at_end: bool,
}

/// What follows a record's start.
enum Ahead {
    /// Good records up to this offset, which is at or past the target.
    Cut(usize),
    /// Good records up to `start`, then one in which the quote at `open` is broken.
    Broken { start: usize, open: usize, flaw: Flaw },
    /// Good records up to `start`, then the end of the buffer, with the quote at `open` still open.
    Unfinished { start: usize, open: Option<usize> },
}

impl Chunker {
    /// A record may take a quarter of `share`.
    pub fn new(stream: Box<dyn Read + Send>, dialect: Dialect, share: &Share) -> Self {
        Self { stream, dialect, share: share.clone(), buffer: Vec::new(), filled: 0, line: 1, at_end: false }
    }

    pub fn skip_lines(&mut self, lines: u64) -> Result<()> {
        let quote = self.dialect.quote.take();
        while self.line <= lines && self.next(1)?.is_some() {}
        self.dialect.quote = quote;
        Ok(())
    }

    /// The records up to the first that ends at or after `target` bytes.
    pub fn next(&mut self, target: usize) -> Result<Option<Chunk>> {
        self.fill(target + target / 64 + 1)?;
        let (mut pieces, mut cut) = (Vec::new(), 0);
        while cut < target && (cut < self.filled || !self.at_end) {
            let (start, open, flaw) = match self.look_ahead(cut, target) {
                Ahead::Cut(end) => (end, None, None),
                Ahead::Broken { start, open, flaw } => (start, Some(open), Some(flaw)),
                Ahead::Unfinished { start, open } if self.at_end => {
                    (start, open, open.map(|_| Flaw::NeverCloses))
                }
                Ahead::Unfinished { start, open } if self.filled - start > self.largest_record() => {
                    (start, open.or(Some(start)), Some(Flaw::StaysOpen(self.largest_record())))
                }
                Ahead::Unfinished { start, .. } => {
                    cut = self.add_piece(&mut pieces, cut..start, None);
                    self.fill_more(start)?;
                    continue;
                }
            };
            cut = self.add_piece(&mut pieces, cut..start, None);
            if let Some(open) = open {
                let end = self.end_of_line(start, open)?;
                cut = self.add_piece(&mut pieces, start..end, flaw);
            }
        }
        Ok((cut > 0).then(|| Chunk { text: self.take(cut), pieces }))
    }

    fn largest_record(&self) -> usize {
        (self.share.capacity() / 4).min(LARGEST_RECORD)
    }

    /// Leaves out a last CR, which may be half of a CRLF.
    fn settled(&self) -> usize {
        self.filled - usize::from(!self.at_end && self.buffer[..self.filled].ends_with(b"\r"))
    }

    /// The offset after the line break at `offset`.
    fn after_break(&self, offset: usize) -> usize {
        offset + if self.buffer[offset..self.filled].starts_with(b"\r\n") { 2 } else { 1 }
    }

    fn find_break(&self, from: usize) -> Option<usize> {
        memchr2(b'\n', b'\r', self.buffer.get(from..self.settled())?)
            .map(|found| self.after_break(from + found))
    }

    fn look_ahead(&self, from: usize, target: usize) -> Ahead {
        let has_quote = |end: usize| {
            self.dialect.quote.is_some_and(|quote| memchr(quote, &self.buffer[from..end]).is_some())
        };
        if let Some(end) = self.find_break(target - 1).filter(|end| from == 0 && !has_quote(*end)) {
            return Ahead::Cut(end);
        }
        with_wide_registers(
            #[inline(always)]
            || self.scan_ahead(from, target),
        )
    }

    #[inline(always)]
    fn scan_ahead(&self, from: usize, target: usize) -> Ahead {
        let (mut start, mut open) = (from, from);
        let mut scanner = Scanner::new(&self.buffer, from..self.settled(), self.dialect);
        for block in &mut scanner {
            let last = |bits: u64, otherwise: usize| {
                if bits == 0 { otherwise } else { block.offset + 64 - bits.leading_zeros() as usize }
            };
            let sound = (block.malformed & block.malformed.wrapping_neg()).wrapping_sub(1);
            let breaks = block.breaks & sound;
            if block.offset + 64 >= target {
                let late = breaks & u64::MAX << (target - 1).saturating_sub(block.offset);
                if late != 0 {
                    return Ahead::Cut(self.after_break(block.offset + late.trailing_zeros() as usize));
                }
            }
            (start, open) = (last(breaks, start), last(block.opens & sound, open));
            if block.malformed != 0 {
                return Ahead::Broken { start, open, flaw: Flaw::TextAfterQuote };
            }
        }
        Ahead::Unfinished { start, open: scanner.is_inside_quotes().then_some(open) }
    }

    fn end_of_line(&mut self, record: usize, from: usize) -> Result<usize> {
        loop {
            if let Some(end) = self.find_break(from) {
                return Ok(end);
            }
            if self.filled - record > self.largest_record() {
                let refusal = self.share.refusal(8 * self.largest_record(), "parsing a record this long");
                return Err(refusal.at(Position::Line(self.line)));
            }
            self.fill_more(record)?;
        }
    }

    fn add_piece(&mut self, pieces: &mut Vec<Piece>, range: Range<usize>, flaw: Option<Flaw>) -> usize {
        if !range.is_empty() {
            let lines = count_lines(&self.buffer[range.clone()]);
            pieces.push(Piece { range: range.clone(), first_line: self.line, lines, flaw });
            self.line += lines;
        }
        range.end
    }

    /// Doubles what is held of the record that starts at `record`, so that rescanning it stays linear.
    fn fill_more(&mut self, record: usize) -> Result<()> {
        self.fill(record + (2 * (self.filled - record) + 16).min(self.largest_record() + 1))
    }

    fn fill(&mut self, wanted: usize) -> Result<()> {
        if self.line == 1 && self.filled == 0 && wanted > FIRST_READ {
            self.fill(FIRST_READ)?;
        }
        // The one byte more is for a last line break that the file lacks.
        if self.buffer.len() < wanted + PADDING + 1 && !self.at_end {
            let mut larger = vec![0; wanted + PADDING + 1];
            larger[..self.filled].copy_from_slice(&self.buffer[..self.filled]);
            self.buffer = larger;
        }
        while self.filled < wanted && !self.at_end {
            let length = self.stream.read(&mut self.buffer[self.filled..wanted])?;
            self.filled += length;
            self.at_end = length == 0;
            if self.at_end && self.buffer[..self.filled].last().is_some_and(|last| !b"\r\n".contains(last)) {
                self.buffer[self.filled] = b'\n';
                self.filled += 1;
            }
        }
        Ok(())
    }

    /// Removes the first `cut` bytes, copying whichever side is smaller.
    fn take(&mut self, cut: usize) -> Vec<u8> {
        let rest = cut..self.filled;
        self.filled -= cut;
        if rest.len() > cut {
            let text = self.buffer[..cut + PADDING].to_vec();
            self.buffer.copy_within(rest, 0);
            return text;
        }
        let next = self.buffer[rest.start..rest.end + PADDING].to_vec();
        let mut text = std::mem::replace(&mut self.buffer, next);
        text.truncate(cut + PADDING);
        text
    }
}
