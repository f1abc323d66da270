//! The `.dbf`: rows of fixed width, with every value as text.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;

use arrow_schema::DataType;
use encoding_rs::{Encoding, UTF_8};
use marquet_flow::{Context, Error, Result};
use marquet_table::excerpt;

use super::code_page;
use crate::column::Cell;
use crate::layer::cut_short;
use crate::table::Table;

const DESCRIPTOR_BYTES: usize = 32;
const NAME_BYTES: usize = 10;
const END_OF_FIELDS: u8 = 0x0d;

pub struct Attributes {
    pub rows: u64,
    header_bytes: u64,
    row_bytes: usize,
    fields: Vec<Field>,
    encoding: Option<&'static Encoding>,
}

struct Field {
    name: String,
    kind: u8,
    /// In the row.
    place: Range<usize>,
    has_decimals: bool,
}

pub fn is_deleted(row: &[u8]) -> bool {
    row[0] == b'*'
}

/// Without spaces and NULs round it. Most of a text field is padding, so that goes eight bytes at a time.
#[inline]
fn trimmed(mut bytes: &[u8]) -> &[u8] {
    while let Some((rest, last)) = bytes.split_last_chunk::<8>()
        && u64::from_ne_bytes(*last) & !u64::from_ne_bytes([b' '; 8]) == 0
    {
        bytes = rest;
    }
    while let [rest @ .., b' ' | 0] | [b' ', rest @ ..] = bytes {
        bytes = rest;
    }
    bytes
}

impl Attributes {
    pub fn read(
        stream: &mut dyn Read,
        encoding: Option<&str>,
        cpg: Option<&str>,
        context: &Context,
    ) -> Result<Self> {
        let mut header = Vec::new();
        stream.take(u16::MAX.into()).read_to_end(&mut header)?;
        let start = header.first_chunk::<DESCRIPTOR_BYTES>().ok_or_else(cut_short)?;
        let short = |at: usize| usize::from(u16::from_le_bytes([start[at], start[at + 1]]));
        let mut attributes = Self {
            rows: (short(4) + (short(6) << 16)) as u64,
            header_bytes: short(8) as u64,
            row_bytes: short(10),
            fields: Vec::new(),
            encoding: code_page::declared(encoding, cpg, start[29])?,
        };
        let (descriptors, mut end) = (header.get(DESCRIPTOR_BYTES..short(8)).ok_or_else(cut_short)?, 1);
        for descriptor in
            descriptors.chunks_exact(DESCRIPTOR_BYTES).take_while(|descriptor| descriptor[0] != END_OF_FIELDS)
        {
            let (name, kind) =
                (descriptor[..11].split(|byte| *byte == 0).next().unwrap_or_default(), descriptor[11]);
            let name = attributes.text(trimmed(name), NAME_BYTES, context)?.into_owned();
            if !b"CNFDLM".contains(&kind) {
                let cause = format!("its type {:?} is not one of dBASE III", char::from(kind));
                return Err(Error::data(cause)
                    .in_column(name)
                    .with_hint("ogr2ogr may be able to convert it"));
            } else if kind == b'M' {
                context.progress.warn(
                    "memo_field",
                    format!("column {name:?} holds places in a memo file, which is not read"),
                );
            }
            let place = end..end + usize::from(descriptor[16]);
            end = place.end;
            attributes.fields.push(Field { name, kind, place, has_decimals: descriptor[17] > 0 });
        }
        if end > attributes.row_bytes { Err(Error::data("its header is damaged")) } else { Ok(attributes) }
    }

    pub fn columns(&self) -> Vec<(String, DataType)> {
        let data_type = |field: &Field| match field.kind {
            b'N' | b'F' if field.has_decimals => DataType::Float64,
            b'N' | b'F' if field.place.len() < 10 => DataType::Int32,
            b'N' | b'F' => DataType::Int64,
            b'D' => DataType::Date32,
            b'L' => DataType::Boolean,
            _ => DataType::Utf8,
        };
        self.fields.iter().map(|field| (field.name.clone(), data_type(field))).collect()
    }

    pub fn row_bytes(&self) -> usize {
        self.row_bytes
    }

    /// Where these rows lie in the file.
    pub fn range(&self, rows: Range<u64>) -> Range<u64> {
        let offset = |row: u64| self.header_bytes + row * self.row_bytes as u64;
        offset(rows.start)..offset(rows.end)
    }

    #[inline]
    fn text<'a>(&self, bytes: &'a [u8], width: usize, context: &Context) -> Result<Cow<'a, str>> {
        let decoded = match (str::from_utf8(bytes), self.encoding) {
            (Ok(text), _) if text.is_ascii() => Some(text.into()),
            // Writers cut text to the field's width, even inside a character.
            (Err(error), Some(encoding))
                if encoding == UTF_8 && error.error_len().is_none() && bytes.len() >= width =>
            {
                context.progress.tally(
                    "cut_characters",
                    "texts whose last character was cut in half, and is left out",
                    1,
                );
                str::from_utf8(&bytes[..error.valid_up_to()]).ok().map(Cow::from)
            }
            (_, encoding) => encoding
                .and_then(|encoding| encoding.decode_without_bom_handling_and_without_replacement(bytes)),
        };
        decoded.ok_or_else(|| {
            let cause = self.encoding.map_or("is in a code page that cannot be decoded".into(), |encoding| {
                format!("is not valid {}", encoding.name())
            });
            Error::data(format!("{} {cause}", excerpt(&String::from_utf8_lossy(bytes))))
                .with_hint("Name the encoding with --encoding, such as --encoding latin-1")
        })
    }

    #[inline]
    pub fn decode(&self, row: &[u8], wanted: &[bool], table: &mut Table, context: &Context) {
        for (column, field) in self.fields.iter().enumerate().filter(|(column, _)| wanted[*column]) {
            let (bytes, date) = (trimmed(&row[field.place.clone()]), &mut [b'-'; 10]);
            let cell = match (field.kind, bytes) {
                (_, []) | (b'N' | b'F', [b'*', ..]) | (b'L', b"?") | (b'D', b"00000000" | b"0") => {
                    Some(Cell::Null)
                }
                (b'N' | b'F', _) => number(bytes, field.has_decimals),
                (b'L', [b'T' | b't' | b'Y' | b'y' | b'1']) => Some(Cell::Integer(1)),
                (b'L', [b'F' | b'f' | b'N' | b'n' | b'0']) => Some(Cell::Integer(0)),
                (b'D', [y0, y1, y2, y3, m0, m1, d0, d1]) => {
                    *date = [*y0, *y1, *y2, *y3, b'-', *m0, *m1, b'-', *d0, *d1];
                    str::from_utf8(date).ok().map(Cell::Text)
                }
                _ => None,
            };
            match cell.ok_or_else(|| self.text(bytes, field.place.len(), context)) {
                Ok(cell) => table.set(column, cell),
                Err(Ok(text)) => table.set(column, Cell::Text(&text)),
                Err(Err(error)) => table.fail(column, error),
            }
        }
    }
}

/// `None` if no number type would hold it.
#[inline]
fn number(bytes: &[u8], has_decimals: bool) -> Option<Cell<'static>> {
    let float = || fast_float2::parse::<f64, _>(bytes).ok();
    match (!has_decimals).then(|| str::from_utf8(bytes).ok()?.parse::<i128>().ok()).flatten() {
        Some(whole) => whole
            .try_into()
            .ok()
            .map(Cell::Integer)
            .or_else(|| float().filter(|float| *float as i128 == whole).map(Cell::Float)),
        None => float().map(Cell::Float),
    }
}
