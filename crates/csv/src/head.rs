//! What the first rows show of each column.

use marquet_flow::{Context, Result};
use marquet_table::excerpt;

use crate::TextOptions;
use crate::column::Cells;
use crate::habits::Habits;
use crate::infer::Evidence;
use crate::layout::{Layout, quote_misfit};
use crate::records::Records;

/// A column is sampled, and judged to be mostly of one type, by this many values.
const SAMPLE: usize = 20;
const LONGEST_SAMPLE: usize = 4096;

#[derive(Default)]
pub struct Head {
    pub columns: Vec<Shown>,
    pub bytes_per_field: usize,
}

#[derive(Debug, Clone, Default)]
pub struct Shown {
    pub evidence: Evidence,
    /// The first values, or their starts.
    pub sample: Vec<String>,
    /// The line and text of the first value that makes text of a column of mostly something else.
    pub spoiler: Option<(u64, String)>,
}

impl Layout {
    /// Fails with [`marquet_flow::ErrorKind::Misfit`] if the head shows that quotes are data.
    pub fn read_head(&mut self, bytes: usize, options: &TextOptions, context: &Context) -> Result<Head> {
        let Some(chunk) = self.rows(marquet_store::Pass::Peek, context)?.next(bytes)? else {
            return Ok(Head { columns: vec![Shown::default(); self.names.len()], bytes_per_field: 1 });
        };
        self.fit_to_rows(&Records::new(&chunk, self.dialect, self.widths()), context);
        let records = Records::new(&chunk, self.dialect, self.widths());
        if let Some((line, _)) = self.literal_quote(&records) {
            return Err(quote_misfit(line));
        }
        let (habits, format) = (Habits::default(), options.date_format.as_ref());
        let cells = |column| Cells { records: &records, column, nulls: &options.null, format };
        let columns: Vec<_> = (0..self.names.len()).map(|column| shown(cells(column), &habits)).collect();
        // A program that quotes even numbers has no other way to write a null.
        let fields =
            records.rows.iter().flat_map(|first| (0..self.names.len()).map(move |at| *first as usize + at));
        let is_all_quoted =
            fields.into_iter().all(|field| records.inside_quotes(&records.field(field)).is_some());
        if is_all_quoted
            && columns.iter().any(|column| column.evidence.data_type().is_numeric())
            && columns.len() > 1
        {
            self.nulls.push(String::new());
        }
        Ok(Head { columns, bytes_per_field: chunk.text.len() / records.starts.len().max(1) })
    }
}

fn shown(cells: Cells, habits: &Habits) -> Shown {
    let (mut shown, mut typed, mut words, mut first_word) = (Shown::default(), 0, 0, None);
    for (row, more) in cells.evidence().enumerate().filter(|(_, more)| !more.is_nothing()) {
        let known = shown.evidence;
        shown.evidence |= more;
        if shown.sample.len() < SAMPLE {
            let value = cells.value(row);
            shown.sample.push(value[..value.floor_char_boundary(LONGEST_SAMPLE)].trim().to_owned());
        }
        match more.has(Evidence::TEXT) && !more.meets(Evidence::ANY_FORMATTED) {
            true => (words, first_word) = (words + 1, first_word.or(Some(row))),
            false => typed += 1,
        }
        let is_worth_a_look = shown.evidence != known || words > 0;
        if is_worth_a_look && typed + words >= SAMPLE && habits.is_final(shown.evidence) {
            break;
        }
    }
    let is_code =
        |row: &usize| cells.value(*row).trim().bytes().all(|byte| byte.is_ascii_digit() || byte == b'+');
    let spoiler = first_word.filter(|row| typed >= words && !is_code(row));
    Shown { spoiler: spoiler.map(|row| (cells.records.lines.get(row), excerpt(&cells.value(row)))), ..shown }
}
