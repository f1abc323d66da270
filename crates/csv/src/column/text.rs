use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use arrow_buffer::OffsetBuffer;
use marquet_flow::with_wide_registers;

use super::{Builder, Cells, Findings};

/// A field up to this long is copied with one fixed-size move and trimmed, which beats a call to `memcpy`.
const SHORT: usize = 32;
/// The size of the values is estimated from every so many rows.
const SAMPLE_STEP: usize = 16;

pub struct Text<'a> {
    cells: Cells<'a>,
    values: Vec<u8>,
    offsets: Vec<i32>,
    findings: Findings,
}

impl<'a> Text<'a> {
    pub fn new(cells: Cells<'a>) -> Self {
        let rows = &cells.records.rows;
        let sampled: usize = rows.iter().step_by(SAMPLE_STEP).map(|first| cells.field(*first).len()).sum();
        let estimate =
            (sampled * rows.len() / rows.len().div_ceil(SAMPLE_STEP).max(1)).min(cells.records.text.len());
        let values = Vec::with_capacity(estimate + estimate / 8 + 2 * SHORT);
        Self { cells, values, offsets: vec![0; rows.len() + 1], findings: Findings::new(rows.len()) }
    }

    #[inline(always)]
    fn copy_rows(&mut self, rows: Range<usize>) {
        let (cells, records) = (self.cells, self.cells.records);
        // A local vector keeps its length in a register.
        let mut values = std::mem::take(&mut self.values);
        let ends = &mut self.offsets[rows.start + 1..=rows.end];
        for ((first, end), row) in records.rows[rows.clone()].iter().zip(ends).zip(rows) {
            let field = cells.field(*first);
            let inside = records.inside_quotes(&field);
            let content = inside.clone().unwrap_or(field.clone());
            let length = content.end - content.start;
            if field.is_empty() || cells.is_users_null(content.clone()) {
                self.findings.set_null(row);
            } else if records.has_escapes && inside.is_some() {
                records.unescape(content, &mut values);
            } else if length <= SHORT {
                let end = values.len() + length;
                values.extend_from_slice(&records.text[content.start..content.start + SHORT]);
                values.truncate(end);
            } else {
                values.extend_from_slice(&records.text[content]);
            }
            *end = values.len() as i32;
        }
        self.values = values;
    }
}

impl Builder for Text<'_> {
    fn parse(&mut self, rows: Range<usize>) {
        with_wide_registers(
            #[inline(always)]
            || self.copy_rows(rows),
        );
    }

    fn finish(mut self: Box<Self>) -> (ArrayRef, Findings) {
        if self.values.capacity() > self.values.len() * 3 / 2 {
            self.values.shrink_to_fit();
        }
        let nulls = self.findings.take_nulls();
        // SAFETY: the offsets start at 0, never fall, and end at the values' length, which is below the 1 GiB
        // limit on chunks. `Records` has checked that each row is UTF-8, and fields are cut at ASCII bytes.
        let array = unsafe {
            StringArray::new_unchecked(
                OffsetBuffer::new_unchecked(self.offsets.into()),
                self.values.into(),
                nulls,
            )
        };
        (Arc::new(array), self.findings)
    }
}
