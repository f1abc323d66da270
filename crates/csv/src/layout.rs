//! What the first lines of a file say: its dialect, where its table starts, and its columns' names.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use encoding_rs::Encoding;
use marquet_flow::{ByteSize, Context, Error, ErrorKind, Position, Result, counted};
use marquet_store::{Input, Pass, encoding_named, to_utf8};
use marquet_table::distinct_names;
use memchr::{memchr_iter, memchr2};

use crate::chunk::{Chunker, Flaw};
use crate::infer::{Evidence, Value};
use crate::records::{OddRecord, Oddity, Records};
use crate::scan::Dialect;
use crate::sniff::{Sniffer, Table, other_content, sep_line};
use crate::unpad::Unpadded;
use crate::{Delimiter, TextOptions};

const MOST_COLUMNS: usize = 100_000;
/// The dialect is found from this many bytes, or more if those hold few lines.
const SNIFFED_BYTES: usize = 8 << 10;
const SNIFFED_LINES: u64 = 8;

pub struct Layout {
    pub input: Input,
    pub dialect: Dialect,
    /// The file is tab-separated, and nothing says yet whether its quotes are data.
    pub is_quoting_guessed: bool,
    encoding: &'static Encoding,
    skipped_lines: u64,
    is_padded: bool,
    has_header: bool,
    /// The header's fields. Empty ones at its end name no column, unless rows have data there.
    header: Arc<[String]>,
    pub names: Arc<[String]>,
    /// The most fields that a row may have, with trailing delimiters.
    widest: usize,
    pub nulls: Vec<String>,
}

/// What an earlier pass found out about a file.
#[derive(Debug, Clone, Copy, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Learned {
    pub quotes_are_data: bool,
    /// Rows have data in this many fields.
    pub least_width: usize,
}

impl Layout {
    /// Reads the header. `usual` is the delimiter that the file's name suggests.
    pub fn read(
        input: Input,
        usual: Delimiter,
        options: &TextOptions,
        learned: Learned,
        context: &Context,
    ) -> Result<Self> {
        let encoding =
            to_utf8(input.read(Pass::Peek, context)?, encoding_named(options.encoding.as_deref())?)?.1;
        let mut layout = Self {
            input,
            dialect: Dialect { delimiter: usual.0, quote: None },
            is_quoting_guessed: false,
            encoding,
            skipped_lines: options.skip_rows.unwrap_or(0),
            is_padded: false,
            has_header: !options.no_header,
            header: Arc::default(),
            names: Arc::default(),
            widest: 0,
            nulls: options.null.clone(),
        };
        let quote = options.quote.map_or(Some(b'"'), |quote| quote.0);
        let table = layout.find_table(options, quote, context)?;
        if Some(table.delimiter) == quote {
            return Err(Error::usage("--delimiter and --quote are the same character"));
        }
        let is_guessed = table.delimiter == b'\t' && options.quote.is_none();
        layout.dialect = Dialect {
            delimiter: table.delimiter,
            quote: quote.filter(|_| !(is_guessed && learned.quotes_are_data)),
        };
        layout.is_quoting_guessed = is_guessed && !learned.quotes_are_data;
        layout.skipped_lines += table.title_lines;
        layout.is_padded = table.is_padded && layout.has_header;
        layout.header = layout.read_header(context)?.into();
        layout.widest = layout.header.len();
        let named =
            layout.header.iter().rposition(|name| !name.is_empty()).map_or(layout.widest, |last| last + 1);
        layout.name_columns(named.max(learned.least_width), context);
        Ok(layout)
    }

    fn first_lines(&self, context: &Context) -> Result<String> {
        let (mut chunker, mut head, mut lines) = (self.records(Pass::Peek, context)?, String::new(), 0);
        while (lines < SNIFFED_LINES || head.trim().is_empty())
            && head.len() < 128 * SNIFFED_BYTES
            && let Some(chunk) = chunker.next(SNIFFED_BYTES)?
        {
            lines += chunk.pieces.iter().map(|piece| piece.lines).sum::<u64>();
            head += &String::from_utf8_lossy(
                &chunk.text[..chunk.pieces.last().map_or(0, |piece| piece.range.end)],
            );
        }
        if head.lines().next().is_some_and(|first| first.contains('\0')) {
            return Err(Error::data(
                "it holds NUL bytes, so it is binary, or UTF-16 without a byte-order mark",
            )
            .with_hint("Give --encoding utf-16, or name its format with --from"));
        }
        other_content(&head).map_or(Ok(head), |content| {
            Err(Error::data(format!("it is {content}, not a table"))
                .with_hint("A download may have saved an error or a sign-in page"))
        })
    }

    fn find_table(&mut self, options: &TextOptions, quote: Option<u8>, context: &Context) -> Result<Table> {
        let (mut head, usual, progress) =
            (self.first_lines(context)?, self.dialect.delimiter, &context.progress);
        let declared = sep_line(&head);
        if declared.is_some() {
            progress.note("sep_line", "the first line names the delimiter, and is skipped");
            self.skipped_lines += 1;
            head = self.first_lines(context)?;
        }
        let may_have_title = self.has_header && options.skip_rows.is_none();
        let sniffer = Sniffer { head: &head, usual, quote, may_have_title, share: &context.memory.morsels };
        let given = options.delimiter.map(|delimiter| delimiter.0).or(declared);
        let (table, rival) =
            given.map_or_else(|| sniffer.best(), |given| Ok((sniffer.table(given)?, None)))?;
        let found = char::from(table.delimiter);
        match rival.map(char::from) {
            Some(rival) => progress.warn("delimiter", format!("both {found:?} and {rival:?} could separate the fields, and {found:?} is taken; --delimiter decides")),
            None if given.is_none() && table.delimiter != usual => {
                progress.note("delimiter", format!("fields are taken to be separated by {found:?}; --delimiter overrides that"));
            }
            None => {}
        }
        if let Some(title) = &table.title {
            let lines = counted(table.title_lines, "line");
            progress.note(
                "title",
                format!("skipped {lines} above the header, from {title}; --skip-rows overrides that"),
            );
        }
        if table.is_padded && self.has_header {
            progress.note("padded", "spaces round the delimiters are left out, as the header has them too");
        }
        Ok(table)
    }

    /// The records after the header.
    pub fn rows(&self, pass: Pass, context: &Context) -> Result<Chunker> {
        let mut chunker = self.records(pass, context)?;
        if self.has_header {
            self.next_record(&mut chunker)?;
        }
        Ok(chunker)
    }

    /// Returns whether the two have the same header, which is then kept once.
    pub fn share_names_with(&mut self, other: &Self) -> bool {
        let is_same = (&self.header, &self.names) == (&other.header, &other.names);
        if is_same {
            (self.header, self.names) = (other.header.clone(), other.names.clone());
        }
        is_same
    }

    /// Whether its rows showed something that its header does not.
    pub fn is_unusual(&self) -> bool {
        self.dialect.quote.is_none() || self.header.get(self.names.len() - 1).is_some_and(String::is_empty)
    }

    pub fn widths(&self) -> RangeInclusive<usize> {
        self.names.len()..=self.widest
    }

    fn records(&self, pass: Pass, context: &Context) -> Result<Chunker> {
        let (stream, _) = to_utf8(self.input.read(pass, context)?, self.encoding)?;
        let stream = if self.is_padded { Box::new(Unpadded::new(stream, self.dialect)) } else { stream };
        let mut chunker = Chunker::new(stream, self.dialect, &context.memory.morsels);
        chunker.skip_lines(self.skipped_lines)?;
        Ok(chunker)
    }

    /// The fields of the next record that is not blank.
    fn next_record(&self, chunker: &mut Chunker) -> Result<Option<Vec<String>>> {
        while let Some(chunk) = chunker.next(1)? {
            // No record has no fields, so this one is listed among the odd ones, with its own.
            let records = Records::new(&chunk, self.dialect, 0..=0);
            match records.odd.first().map(|odd| (odd, &odd.oddity)) {
                None => {}
                Some((_, Oddity::Width(fields))) if fields.len() > MOST_COLUMNS => {
                    return Err(Error::data(format!(
                        "it has {} columns, and the limit is {MOST_COLUMNS}",
                        fields.len()
                    )));
                }
                Some((_, Oddity::Width(fields))) => {
                    return Ok(Some(
                        fields.clone().map(|field| records.value(field).trim().into()).collect(),
                    ));
                }
                Some((odd, Oddity::Quoting(_))) if self.is_quoting_guessed => {
                    return Err(quote_misfit(odd.line));
                }
                Some((odd, _)) => return Err(self.explain(odd)),
            }
        }
        Ok(None)
    }

    fn read_header(&self, context: &Context) -> Result<Vec<String>> {
        let cause = if self.skipped_lines > 0 {
            "nothing follows the lines that are skipped"
        } else {
            "the file is empty"
        };
        let fields =
            self.next_record(&mut self.records(Pass::Peek, context)?)?.ok_or_else(|| Error::data(cause))?;
        if !self.has_header {
            return Ok(vec![String::new(); fields.len()]);
        }
        let is_value = |name: &&String| {
            !matches!(Value::read(name.as_bytes()), Value::Integer(_))
                && Evidence::of(name.as_bytes(), None).data_type().is_primitive()
        };
        if 2 * fields.iter().filter(is_value).count() >= fields.len() {
            context.progress.warn(
                "no_header",
                "the first row names the columns, but looks like data; if it is, give --no-header",
            );
        }
        Ok(fields)
    }

    fn name_columns(&mut self, count: usize, context: &Context) {
        let (names, renamed) = distinct_names(&self.header[..count.min(self.header.len())]);
        if let Some(example) = renamed.first().filter(|_| self.has_header) {
            let (count, example) = (renamed.len(), &names[*example]);
            context.progress.note(
                "renamed_columns",
                format!("{count} empty or repeated column names were replaced, such as by {example:?}"),
            );
        }
        if self.has_header && names.len() > 2 && self.header[1..].iter().all(String::is_empty) {
            let message =
                "the first row names only one column, so it may be a title; if it is, give --skip-rows";
            context.progress.warn("title", message);
        }
        self.names = names.into();
    }

    /// How many fields a record has up to its last with data, if the header reaches that far.
    pub fn width_needed(&self, records: &Records, odd: &OddRecord) -> Option<usize> {
        let Oddity::Width(fields) = &odd.oddity else { return None };
        let needed = fields.clone().rposition(|field| !records.value(field).trim().is_empty())? + 1;
        (self.names.len() < needed && fields.len() <= self.header.len()).then_some(needed)
    }

    /// Takes up unnamed columns that have data, and trailing delimiters that most rows have. In only a few rows, an
    /// extra field is more likely to come from a stray delimiter.
    pub fn fit_to_rows(&mut self, records: &Records, context: &Context) {
        if let Some(needed) = records.odd.iter().filter_map(|odd| self.width_needed(records, odd)).max() {
            self.name_columns(needed, context);
        }
        let trailing = |odd: &OddRecord| match &odd.oddity {
            Oddity::Width(fields) if fields.len() > self.widest => fields
                .clone()
                .skip(self.names.len())
                .all(|field| records.value(field).trim().is_empty())
                .then_some(fields.len()),
            _ => None,
        };
        let mut widths: Vec<_> = records.odd.iter().filter_map(trailing).collect();
        if 2 * widths.len() > records.rows.len() + records.odd.len() {
            widths.sort_unstable();
            self.widest = widths[widths.len() / 2];
        }
        if self.widest > self.names.len() {
            context
                .progress
                .note("trailing_delimiters", "empty fields at the ends of the lines are left out");
        }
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
                "Check --delimiter and --skip-rows, and that fields with the delimiter are quoted; --rejects FILE sets bad rows aside",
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
