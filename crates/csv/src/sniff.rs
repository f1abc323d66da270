//! Finds a file's delimiter, and the line on which its table starts.

use std::io::Cursor;

use marquet_flow::{Result, Share};
use marquet_table::excerpt;

use crate::chunk::Chunker;
use crate::infer::{Evidence, Value};
use crate::records::{Oddity, Records};
use crate::scan::{Dialect, count_lines};
use crate::unpad::Unpadded;

const DELIMITERS: [u8; 4] = *b",\t;|";
const MOST_ROWS: usize = 100;
const MOST_TITLE_ROWS: usize = 30;
/// Cells are looked at in this many columns.
const MOST_CELLS: usize = 200;

/// How the first lines read under one delimiter.
#[derive(Debug, Clone, Default)]
pub struct Table {
    pub delimiter: u8,
    /// Lines above the header, and the start of the first that says something.
    pub title_lines: u64,
    pub title: Option<String>,
    /// Spaces follow every delimiter of the header.
    pub is_padded: bool,
    pub width: usize,
    /// The header, and the rows that are as wide.
    fitting: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Blank,
    Word,
    /// It may head a column or be in one.
    Year,
    Value,
}

struct Row {
    line: u64,
    follows_blank: bool,
    width: usize,
    cells: Vec<Cell>,
    is_comment: bool,
}

impl Row {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| **cell != Cell::Blank).count()
    }
}

fn cell(text: &str) -> Cell {
    match Value::read(text.trim().as_bytes()) {
        Value::NullWord | Value::Blank => Cell::Blank,
        Value::Integer(1800..2200) => Cell::Year,
        _ if Evidence::of(text.as_bytes(), None).has(Evidence::TEXT) => Cell::Word,
        _ => Cell::Value,
    }
}

/// The records up to the first whose quotes are broken.
fn rows(head: &str, dialect: Dialect, share: &Share) -> Result<Vec<Row>> {
    let stream = Unpadded::new(Box::new(Cursor::new(head.as_bytes().to_vec())), dialect);
    let Some(chunk) = Chunker::new(Box::new(stream), dialect, share).next(head.len().max(1))? else {
        return Ok(Vec::new());
    };
    let (records, mut end) = (Records::new(&chunk, dialect, 0..=0), 0);
    let rows = records.odd.iter().map_while(|odd| {
        let Oddity::Width(fields) = &odd.oddity else { return None };
        Some(Row {
            line: odd.line,
            follows_blank: count_lines(
                &chunk.text[std::mem::replace(&mut end, odd.bytes.end)..odd.bytes.start],
            ) > 1,
            width: fields.len(),
            cells: fields.clone().take(MOST_CELLS).map(|field| cell(&records.value(field))).collect(),
            is_comment: chunk.text[odd.bytes.start] == b'#',
        })
    });
    Ok(rows.take(MOST_ROWS).collect())
}

/// Whether `rows[at]` is the header, and those before it a title. Neither may look like data, and something must
/// tell the header from the rows below it.
fn starts_at(rows: &[Row], at: usize, is_plain: bool) -> bool {
    let (header, below) = (&rows[at], &rows[at + 1..]);
    let is_title = |row: &Row| {
        let is_short =
            row.filled() <= 2.max(header.filled() / 2) || header.follows_blank && row.width != header.width;
        let starts_with_word =
            matches!(row.cells.iter().find(|cell| **cell != Cell::Blank), Some(Cell::Word) | None);
        row.is_comment && row.width != header.width
            || starts_with_word && is_short && row.filled() < header.filled()
    };
    let is_most =
        |holds: &dyn Fn(&Row) -> bool| 2 * below.iter().filter(|row| holds(row)).count() > below.len();
    let heads_values = |(column, cell): (usize, &Cell)| {
        let is = |row: &Row, kinds: &[Cell]| row.cells.get(column).is_some_and(|cell| kinds.contains(cell));
        *cell == Cell::Word && is_most(&|row| is(row, &[Cell::Value, Cell::Year]))
            || *cell == Cell::Year && header.follows_blank && is_most(&|row| is(row, &[Cell::Value]))
    };
    let has_words_only = !header.cells.contains(&Cell::Year);
    let stands_apart =
        header.follows_blank || is_plain && header.width > 2 && rows[..at].iter().all(|row| row.width == 1);
    rows[..at].iter().all(is_title)
        && !header.cells.contains(&Cell::Value)
        && !header.is_comment
        && is_most(&|row| (header.filled()..=header.width + 1).contains(&row.width))
        && (header.cells.iter().enumerate().any(heads_values) || has_words_only && stands_apart)
}

fn line(head: &str, number: u64) -> &str {
    let is_end = |(at, letter): &(usize, &str)| *letter == "\n" || !head[at + 1..].starts_with('\n');
    let start = head.match_indices(['\r', '\n']).filter(is_end).nth((number as usize).wrapping_sub(2));
    head[start.map_or(0, |(at, _)| at + 1)..].split(['\r', '\n']).next().unwrap_or_default()
}

fn is_padded(line: &str, Dialect { delimiter, quote }: Dialect) -> bool {
    let line = line.trim_end_matches([' ', char::from(delimiter)]).as_bytes();
    let outside = line.split(|byte| Some(*byte) == quote).step_by(2);
    let mut after = outside.flat_map(|part| part.split(|byte| *byte == delimiter).skip(1)).peekable();
    delimiter != b' ' && after.peek().is_some() && after.all(|field| field.starts_with(b" "))
}

pub struct Sniffer<'a> {
    /// Whole lines.
    pub head: &'a str,
    /// The one that the file's name suggests.
    pub usual: u8,
    pub quote: Option<u8>,
    pub may_have_title: bool,
    pub share: &'a Share,
}

impl Sniffer<'_> {
    pub fn table(&self, delimiter: u8) -> Result<Table> {
        let dialect = Dialect { delimiter, quote: self.quote.filter(|quote| *quote != delimiter) };
        let mut rows = rows(self.head, dialect, self.share)?;
        if rows.len() < 2 && delimiter == b'\t' {
            rows = self::rows(self.head, Dialect { quote: None, ..dialect }, self.share)?;
        }
        let is_plain =
            |at: usize| delimiter == self.usual && !is_padded(line(self.head, rows[at].line), dialect);
        let candidates = (1..rows.len().min(MOST_TITLE_ROWS)).filter(|_| self.may_have_title);
        let at = candidates.into_iter().find(|at| starts_at(&rows, *at, is_plain(*at))).unwrap_or(0);
        let Some(header) = rows.get(at) else { return Ok(Table { delimiter, ..Table::default() }) };
        let fits = |row: &&Row| {
            let filled = row.cells.iter().rposition(|cell| *cell != Cell::Blank).map_or(0, |last| last + 1);
            row.width == header.width
                || header.filled() > 1
                    && row.width >= header.filled()
                    && filled <= header.filled()
                    && row.width < MOST_CELLS
        };
        Ok(Table {
            delimiter,
            title_lines: if at > 0 { header.line - 1 } else { 0 },
            title: (at > 0)
                .then(|| excerpt(line(self.head, rows[0].line).trim_end_matches(char::from(delimiter)))),
            is_padded: is_padded(line(self.head, header.line), dialect),
            width: header.width,
            fitting: rows[at..].iter().filter(fits).count(),
        })
    }

    /// The table that most lines fit, and another delimiter if that one does as well.
    pub fn best(&self) -> Result<(Table, Option<u8>)> {
        let others =
            DELIMITERS.into_iter().filter(|other| *other != self.usual && Some(*other) != self.quote);
        let present = others.filter(|other| self.head.as_bytes().contains(other));
        let mut tables =
            [self.usual].into_iter().chain(present).map(|one| self.table(one)).collect::<Result<Vec<_>>>()?;
        let usual = tables[0].clone();
        tables.retain(|table| table.width > 1);
        // Commas that only ever stand between digits belong to numbers.
        let body = self.head.split_once(['\r', '\n']).map_or("", |(_, body)| body).as_bytes();
        let mut commas = body.windows(3).filter(|three| three[1] == b',').peekable();
        let are_decimal = commas.peek().is_some()
            && commas.all(|three| three[0].is_ascii_digit() && three[2].is_ascii_digit());
        let rank = |table: &Table| (table.fitting, !(table.delimiter == b',' && are_decimal));
        tables.sort_by_key(|table| {
            std::cmp::Reverse((rank(table), table.delimiter == self.usual, table.width))
        });
        Ok(match &tables[..] {
            [] => (usual, None),
            [best, next, ..] if rank(best) == rank(next) => (best.clone(), Some(next.delimiter)),
            [best, ..] => (best.clone(), None),
        })
    }
}

/// The delimiter that Excel's first line names.
pub fn sep_line(head: &str) -> Option<u8> {
    let first = line(head, 1).trim_matches('"');
    match first.as_bytes().split_at_checked(4) {
        Some((word, [delimiter, rest @ ..])) if word.eq_ignore_ascii_case(b"sep=") => {
            let is_alone = rest.iter().all(|byte| byte == delimiter || b"\" ".contains(byte));
            (is_alone && delimiter.is_ascii() && !delimiter.is_ascii_alphanumeric()).then_some(*delimiter)
        }
        _ => None,
    }
}

/// What a file is instead of a table, if its start shows that.
pub fn other_content(head: &str) -> Option<&'static str> {
    let start = head.trim_start().chars().take(16).collect::<String>().to_lowercase();
    let is_page =
        ["<!doctype html", "<html", "<head>", "<body", "<table"].iter().any(|tag| start.starts_with(tag));
    let is_xml = start.starts_with("<?xml");
    is_page.then_some("an HTML page").or(is_xml.then_some("an XML document"))
}
