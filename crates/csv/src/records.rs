//! Where each field of a chunk starts.

use std::borrow::Cow;
use std::ops::{Range, RangeInclusive};

use marquet_flow::with_wide_registers;
use marquet_table::RowNumbers;
use memchr::memchr;

use crate::chunk::{Chunk, Flaw, Piece};
use crate::scan::{Dialect, Scanner, count_lines};

/// The fields of a chunk. Field `i` is `text[starts[i]..starts[i + 1] - 1]`, quotes included.
pub struct Records<'a> {
    pub text: &'a [u8],
    pub starts: Vec<u32>,
    /// The first field of each record that has the expected width.
    pub rows: Vec<u32>,
    pub lines: RowNumbers,
    /// The records that are not in `rows`, other than blank lines.
    pub odd: Vec<OddRecord>,
    /// The quote, if any field has one.
    pub quote: Option<u8>,
    pub has_escapes: bool,
    /// Records of nothing but delimiters and spaces, which are left out.
    pub empty_rows: u64,
}

pub struct OddRecord {
    pub bytes: Range<usize>,
    pub line: u64,
    pub oddity: Oddity,
}

pub enum Oddity {
    /// The indexes of its fields.
    Width(Range<usize>),
    Quoting(Flaw),
    Encoding,
}

impl<'a> Records<'a> {
    /// A row may have any of `widths`, if its fields beyond the least are blank.
    pub fn new(chunk: &'a Chunk, dialect: Dialect, widths: RangeInclusive<usize>) -> Self {
        let (starts, lines) = (Vec::with_capacity(chunk.text.len() / 6), RowNumbers::Listed(Vec::new()));
        let mut records = Self {
            text: &chunk.text,
            starts,
            rows: Vec::new(),
            lines,
            odd: Vec::new(),
            quote: None,
            has_escapes: false,
            empty_rows: 0,
        };
        for piece in &chunk.pieces {
            if let Some(flaw) = piece.flaw {
                let length = chunk.text[piece.range.clone()]
                    .iter()
                    .rposition(|byte| !b"\r\n".contains(byte))
                    .map_or(0, |last| last + 1);
                let bytes = piece.range.start..piece.range.start + length;
                records.odd.push(OddRecord { bytes, line: piece.first_line, oddity: Oddity::Quoting(flaw) });
                continue;
            }
            let firsts = with_wide_registers(
                #[inline(always)]
                || records.find_fields(piece, dialect),
            );
            records.sort_records(piece, &firsts, &widths, dialect.delimiter, chunk.pieces.len() == 1);
        }
        records
    }

    /// Returns the first field of each record, and one more after the last. CRLF gives an empty record.
    #[inline(always)]
    fn find_fields(&mut self, piece: &Piece, dialect: Dialect) -> Vec<u32> {
        let mut firsts = Vec::with_capacity(piece.lines as usize + 1);
        firsts.push(self.starts.len() as u32);
        self.starts.push(piece.range.start as u32);
        let (mut opens, mut escapes) = (0, 0);
        for block in Scanner::new(self.text, piece.range.clone(), dialect) {
            let (known, mut separators, mut breaks) = (self.starts.len(), block.separators, block.breaks);
            // Eight at a time, wanted or not, spares a mispredicted branch for each field.
            loop {
                let mut eight = [0; 8];
                for start in &mut eight {
                    *start = block.offset as u32 + separators.trailing_zeros() + 1;
                    separators &= separators.wrapping_sub(1);
                }
                self.starts.extend_from_slice(&eight);
                if separators == 0 {
                    break;
                }
            }
            self.starts.truncate(known + block.separators.count_ones() as usize);
            while breaks != 0 {
                let before_break = (breaks - 1) & !breaks;
                firsts.push(known as u32 + (block.separators & before_break).count_ones());
                breaks &= breaks - 1;
            }
            (opens, escapes) = (opens | block.opens, escapes | block.escapes);
        }
        self.quote = self.quote.or(dialect.quote.filter(|_| opens != 0));
        self.has_escapes |= escapes != 0;
        firsts
    }

    fn sort_records(
        &mut self,
        piece: &Piece,
        firsts: &[u32],
        widths: &RangeInclusive<usize>,
        delimiter: u8,
        is_only_piece: bool,
    ) {
        let (width, text) = (*widths.start(), self.text);
        let is_blank =
            |bytes: Range<usize>| text[bytes].iter().all(|byte| *byte == delimiter || *byte == b' ');
        let (known_rows, known_odd) = (self.rows.len(), self.odd.len());
        let is_utf8 = |bytes: Range<usize>| simdutf8::basic::from_utf8(&self.text[bytes]).is_ok();
        let is_all_utf8 = is_utf8(piece.range.clone());
        self.rows.reserve(piece.lines as usize);
        for pair in firsts.windows(2) {
            let fields = pair[0] as usize..pair[1] as usize;
            let first = text[self.starts[fields.start] as usize];
            if (fields.len() == width) & (width > 1) & is_all_utf8 & (first != delimiter) & (first != b' ') {
                self.rows.push(pair[0]);
                continue;
            }
            let bytes = self.starts[fields.start] as usize..self.starts[fields.end] as usize - 1;
            // In a file of one column, a blank line is a null.
            if bytes.is_empty()
                && (width != 1 || bytes.start > 0 && self.text[bytes.start - 1..].starts_with(b"\r\n"))
            {
                continue;
            }
            let fits = || {
                let is_empty =
                    |field| matches!(&text[self.field(field)], b"\"\"") || is_blank(self.field(field));
                widths.contains(&fields.len()) && fields.clone().skip(width).all(is_empty)
            };
            if width != 1 && is_blank(bytes.clone()) {
                self.empty_rows += 1;
            } else if !is_all_utf8 && !is_utf8(bytes.clone()) {
                self.odd.push(OddRecord { bytes, line: 0, oddity: Oddity::Encoding });
            } else if !fits() {
                self.odd.push(OddRecord { bytes, line: 0, oddity: Oddity::Width(fields) });
            } else {
                self.rows.push(pair[0]);
            }
        }
        if is_only_piece && self.rows.len() as u64 == piece.lines {
            self.lines = RowNumbers::From(piece.first_line);
        } else if let RowNumbers::Listed(lines) = &mut self.lines {
            let mut line_at = line_counter(self.text, piece);
            lines.extend(
                self.rows[known_rows..].iter().map(|first| line_at(self.starts[*first as usize] as usize)),
            );
            let mut line_at = line_counter(self.text, piece);
            self.odd[known_odd..].iter_mut().for_each(|odd| odd.line = line_at(odd.bytes.start));
        }
    }

    /// The bytes of consecutive fields, with the delimiters between them.
    #[inline(always)]
    pub fn span(&self, fields: Range<usize>) -> Range<usize> {
        self.starts[fields.start] as usize..self.starts[fields.end] as usize - 1
    }

    #[inline(always)]
    pub fn field(&self, index: usize) -> Range<usize> {
        self.span(index..index + 1)
    }

    /// What is between a field's quotes, if it has them.
    #[inline(always)]
    pub fn inside_quotes(&self, field: &Range<usize>) -> Option<Range<usize>> {
        (Some(self.text[field.start]) == self.quote).then(|| field.start + 1..field.end - 1)
    }

    /// Appends what is between a field's quotes, with each doubled quote made single.
    pub fn unescape(&self, inside: Range<usize>, out: &mut Vec<u8>) {
        let mut rest = &self.text[inside];
        while let Some(quote) = self.quote.and_then(|quote| memchr(quote, rest)) {
            out.extend_from_slice(&rest[..=quote]);
            rest = &rest[quote + 2..];
        }
        out.extend_from_slice(rest);
    }

    pub fn value(&self, index: usize) -> Cow<'a, str> {
        let Some(inside) = self.inside_quotes(&self.field(index)) else {
            return String::from_utf8_lossy(&self.text[self.field(index)]);
        };
        let mut value = Vec::new();
        self.unescape(inside, &mut value);
        String::from_utf8_lossy(&value).into_owned().into()
    }

    /// The bytes as they are in the file, with `\xNN` for those that are not UTF-8.
    pub fn raw(&self, bytes: Range<usize>) -> String {
        self.text[bytes]
            .utf8_chunks()
            .map(|run| format!("{}{}", run.valid(), run.invalid().escape_ascii()))
            .collect()
    }
}

/// Gives the line of each of an ascending series of offsets.
fn line_counter<'a>(text: &'a [u8], piece: &Piece) -> impl FnMut(usize) -> u64 + use<'a> {
    let (mut counted, mut line) = (piece.range.start, piece.first_line);
    move |offset| {
        line += count_lines(&text[std::mem::replace(&mut counted, offset)..offset]);
        line
    }
}
