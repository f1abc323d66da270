//! What the head of a file says: its dialect, its column names and a first guess at their types.

use std::collections::HashSet;
use std::ops::Range;

use encoding_rs::Encoding;
use marquet_flow::{ByteSize, Context, Error, ErrorKind, Position, Result, counted};
use marquet_store::{Input, Pass};
use memchr::{memchr_iter, memchr2};

use crate::chunk::{Chunk, Chunker, Flaw};
use crate::column::Cells;
use crate::infer::Evidence;
use crate::records::{OddRecord, Oddity, Records};
use crate::scan::Dialect;
use crate::{Delimiter, TextOptions};
use marquet_store::{encoding_named, to_utf8};

const DELIMITERS: [u8; 4] = *b",\t;|";
const MOST_COLUMNS: usize = 100_000;

pub struct Layout {
    pub input: Input,
    pub dialect: Dialect,
    /// The file is tab-separated, and nothing says yet whether its quotes are data.
    pub is_quoting_guessed: bool,
    encoding: &'static Encoding,
    pub names: Vec<String>,
}

/// What the first records show.
pub struct Head {
    pub evidence: Vec<Evidence>,
    pub bytes_per_field: usize,
}

impl Layout {
    /// Reads the header. `usual` is the delimiter that the file's name suggests.
    pub fn read(
        input: Input,
        usual: Delimiter,
        options: &TextOptions,
        quotes_are_data: bool,
        context: &Context,
    ) -> Result<Self> {
        let dialect = Dialect { delimiter: options.delimiter.unwrap_or(usual).0, quote: None };
        let encoding = encoding_named(options.encoding.as_deref())?;
        let encoding = to_utf8(input.read(Pass::Peek, context)?, encoding)?.1;
        let mut layout = Self { input, dialect, is_quoting_guessed: false, encoding, names: Vec::new() };
        let quote = options.quote.map_or(Some(b'"'), |quote| quote.0);
        let first_line = layout.first_record(options, context)?;
        if first_line.text[..first_line.pieces[0].range.end].contains(&0) {
            return Err(Error::data(
                "it holds NUL bytes, so it is binary, or UTF-16 without a byte-order mark",
            )
            .with_hint("Give --encoding utf-16, or name its format with --from"));
        }
        if options.delimiter.is_none() {
            layout.dialect.delimiter = likeliest_delimiter(&first_line, usual.0, quote);
        }
        if layout.dialect.delimiter != dialect.delimiter {
            let found = char::from(layout.dialect.delimiter);
            context.progress.note(
                "delimiter",
                format!("fields are taken to be separated by {found:?}; --delimiter overrides that"),
            );
        }
        if Some(layout.dialect.delimiter) == quote {
            return Err(Error::usage("--delimiter and --quote are the same character"));
        }
        let is_guessed = layout.dialect.delimiter == b'\t' && options.quote.is_none();
        layout.dialect.quote = quote.filter(|_| !(is_guessed && quotes_are_data));
        layout.is_quoting_guessed = is_guessed && !quotes_are_data;
        layout.names = layout.read_names(options, context)?;
        Ok(layout)
    }

    /// The records after the header.
    pub fn rows(&self, options: &TextOptions, pass: Pass, context: &Context) -> Result<Chunker> {
        let mut chunker = self.records(options, pass, context)?;
        if !options.no_header {
            next_nonblank(&mut chunker)?;
        }
        Ok(chunker)
    }

    /// Fails with [`ErrorKind::Misfit`] if the head shows that quotes are data.
    pub fn read_head(&self, bytes: usize, options: &TextOptions, context: &Context) -> Result<Head> {
        let Some(chunk) = self.rows(options, Pass::Peek, context)?.next(bytes)? else {
            return Ok(Head { evidence: vec![Evidence::NONE; self.names.len()], bytes_per_field: 1 });
        };
        let records = Records::new(&chunk, self.dialect, self.names.len());
        if let Some((line, _)) = self.literal_quote(&records) {
            return Err(quote_misfit(line));
        }
        let evidence_of = |column| {
            let mut evidence = Evidence::NONE;
            for more in (Cells { records: &records, column, nulls: &options.null }).evidence() {
                let known = evidence;
                evidence |= more;
                if evidence != known && evidence.is_final() {
                    break;
                }
            }
            evidence
        };
        let evidence = (0..self.names.len()).map(evidence_of).collect();
        Ok(Head { evidence, bytes_per_field: chunk.text.len() / records.starts.len().max(1) })
    }

    fn records(&self, options: &TextOptions, pass: Pass, context: &Context) -> Result<Chunker> {
        let (stream, _) = to_utf8(self.input.read(pass, context)?, self.encoding)?;
        let mut chunker = Chunker::new(stream, self.dialect, &context.memory.morsels);
        chunker.skip_lines(options.skip_rows)?;
        Ok(chunker)
    }

    fn first_record(&self, options: &TextOptions, context: &Context) -> Result<Chunk> {
        let cause = if options.skip_rows > 0 {
            "nothing follows the lines that --skip-rows skips"
        } else {
            "the file is empty"
        };
        next_nonblank(&mut self.records(options, Pass::Peek, context)?)?.ok_or_else(|| Error::data(cause))
    }

    fn read_names(&self, options: &TextOptions, context: &Context) -> Result<Vec<String>> {
        let chunk = self.first_record(options, context)?;
        // No record has no fields, so this one is listed among the odd ones, with its own.
        let records = Records::new(&chunk, self.dialect, 0);
        let fields = match &records.odd[0].oddity {
            Oddity::Width(fields) => fields.clone(),
            Oddity::Quoting(_) if self.is_quoting_guessed => return Err(quote_misfit(records.odd[0].line)),
            _ => return Err(self.explain(&records.odd[0])),
        };
        if fields.len() > MOST_COLUMNS {
            return Err(Error::data(format!(
                "it has {} columns, and the limit is {MOST_COLUMNS}",
                fields.len()
            )));
        }
        let given: Vec<_> =
            fields.map(|field| if options.no_header { "".into() } else { records.value(field) }).collect();
        let (names, renamed) = distinct_names(&given);
        if let Some(example) = renamed.first().filter(|_| !options.no_header) {
            let message = format!(
                "{} empty or repeated column names were replaced, such as by {:?}",
                renamed.len(),
                names[*example]
            );
            context.progress.note("renamed_columns", message);
        }
        Ok(names)
    }

    /// The line and bytes of the first record that reads badly or swallows lines with quoting, and well without.
    pub fn literal_quote(&self, records: &Records) -> Option<(u64, Range<usize>)> {
        if !self.is_quoting_guessed || records.quote.is_none() && records.odd.is_empty() {
            return None;
        }
        let width = self.names.len();
        let fits_unquoted = |bytes: &Range<usize>| {
            let mut lines = records.text[bytes.clone()]
                .split(|byte| b"\r\n".contains(byte))
                .filter(|line| !line.is_empty());
            lines.all(|line| memchr_iter(b'\t', line).count() + 1 == width)
        };
        let odd = records
            .odd
            .iter()
            .filter(|odd| !matches!(odd.oddity, Oddity::Encoding))
            .map(|odd| (odd.line, odd.bytes.clone()));
        let rows = records.rows.iter().enumerate().map(|(row, first)| {
            (records.lines.get(row), records.span(*first as usize..*first as usize + width))
        });
        let spanning = rows
            .filter(|(_, bytes)| width > 1 && memchr2(b'\n', b'\r', &records.text[bytes.clone()]).is_some());
        odd.chain(spanning).filter(|(_, bytes)| fits_unquoted(bytes)).min_by_key(|(line, _)| *line)
    }

    pub fn explain(&self, odd: &OddRecord) -> Error {
        let quote_hint = "If quotes are data here, give --quote none; --rejects FILE sets bad rows aside";
        let (cause, hint) = match &odd.oddity {
            Oddity::Width(fields) => (
                format!(
                    "the row has {} where the first has {}",
                    counted(fields.len() as u64, "field"),
                    self.names.len()
                ),
                "Check --delimiter and --skip-rows; --rejects FILE sets bad rows aside",
            ),
            Oddity::Quoting(Flaw::NeverCloses) => ("a quote opens and never closes".into(), quote_hint),
            Oddity::Quoting(Flaw::TextAfterQuote) => {
                ("a quote opens and does not close at the end of a field".into(), quote_hint)
            }
            Oddity::Quoting(Flaw::StaysOpen(bytes)) => (
                format!("a quote opens and does not close within {}", ByteSize(*bytes as u64)),
                "If the field is that long, raise --memory; if quotes are data here, give --quote none",
            ),
            Oddity::Encoding => (
                format!("the text is not valid {}", self.encoding.name()),
                "Name the file's encoding with --encoding, such as --encoding latin-1",
            ),
        };
        Error::data(cause).in_file(self.input.name()).at(Position::Line(odd.line)).with_hint(hint)
    }
}

pub fn quote_misfit(line: u64) -> Error {
    Error::new(ErrorKind::Misfit, "a quote here is data, but earlier quotes were taken to enclose fields")
        .at(Position::Line(line))
        .with_hint("Give --quote none, or --quote '\"'")
}

fn next_nonblank(chunker: &mut Chunker) -> Result<Option<Chunk>> {
    loop {
        match chunker.next(1)? {
            Some(blank) if b"\r\n".contains(&blank.text[0]) => {}
            record => return Ok(record),
        }
    }
}

/// The usual delimiter if the line has one outside quotes, and otherwise the commonest other.
fn likeliest_delimiter(line: &Chunk, usual: u8, quote: Option<u8>) -> u8 {
    let line = &line.text[line.pieces[0].range.clone()];
    let count = |delimiter: u8| -> usize {
        line.split(|byte| Some(*byte) == quote)
            .step_by(2)
            .map(|outside| memchr_iter(delimiter, outside).count())
            .sum()
    };
    let commonest = DELIMITERS.into_iter().rev().max_by_key(|delimiter| count(*delimiter));
    commonest.filter(|commonest| count(usual) == 0 && count(*commonest) > 0).unwrap_or(usual)
}

/// Names every column once, and lists those that were renamed. No given name is taken by a made-up one.
fn distinct_names(given: &[impl AsRef<str>]) -> (Vec<String>, Vec<usize>) {
    let mut taken: HashSet<String> = given.iter().map(|name| name.as_ref().to_owned()).collect();
    let (mut seen, mut names, mut renamed) = (HashSet::new(), Vec::new(), Vec::new());
    for (index, name) in given.iter().map(AsRef::as_ref).enumerate() {
        if !name.is_empty() && seen.insert(name) {
            names.push(name.to_owned());
            continue;
        }
        let mut made_up = format!("{}_{}", if name.is_empty() { "column" } else { name }, index + 1);
        while !taken.insert(made_up.clone()) {
            made_up.push('_');
        }
        names.push(made_up);
        renamed.push(index);
    }
    (names, renamed)
}
