use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_cast::cast;
use arrow_schema::{DataType, Schema};
use marquet_flow::{Context, Result, Weigh};
use marquet_store::Output;
use marquet_table::{LineSink, Morsel, geometry_columns};

use crate::Delimiter;
use crate::formula::is_formula;
use crate::render::renderer;

struct Style {
    delimiter: u8,
    guards_formulas: bool,
    context: Context,
}

/// Writes UTF-8 with a header and LF line ends, quoting only where it must.
pub fn text_sink(
    output: Output,
    schema: &Schema,
    delimiter: Delimiter,
    raw_text: bool,
    context: &Context,
) -> Result<LineSink> {
    for (name, geometry) in geometry_columns(schema)?.iter().filter(|(_, geometry)| !geometry.crs.is_wgs84())
    {
        context
            .progress
            .note("crs_dropped", format!("text cannot record that the CRS of {name:?} is {}", geometry.crs));
    }
    let style = Style { delimiter: delimiter.0, guards_formulas: !raw_text, context: context.clone() };
    let mut header = Lines::new(&style);
    for field in schema.fields() {
        header.add_field(true, |text| {
            text.push_str(field.name());
            Ok(())
        })?;
        header.end_field();
    }
    header.end_line();
    let header = header.finish();
    LineSink::new(output, header, Arc::new(move |morsel, _| format_rows(morsel, &style)), "", context)
}

fn format_rows(morsel: &Morsel, style: &Style) -> Result<String> {
    let batch = &morsel.batch;
    let plain = |array: &ArrayRef| match array.data_type() {
        DataType::Dictionary(_, values) if values.is_string() => cast(array, &DataType::Utf8),
        other => cast(array, if other.is_string() { &DataType::Utf8 } else { other }),
    };
    let arrays = batch.columns().iter().map(plain).collect::<Result<Vec<_>, _>>()?;
    let mut columns = Vec::new();
    for (field, array) in batch.schema_ref().fields().iter().zip(&arrays) {
        columns.push((
            field.name(),
            renderer(field, array).map_err(|error| error.in_column(field.name()))?,
            array.logical_nulls().filter(|nulls| nulls.null_count() > 0),
            style.leaves_bare(array),
            array.data_type().is_string(),
        ));
    }
    let mut lines = Lines::new(style);
    lines.text.reserve(2 * morsel.bytes());
    for row in 0..batch.num_rows() {
        for (name, render, nulls, is_bare, is_text) in &columns {
            match nulls {
                Some(nulls) if nulls.is_null(row) => Ok(()),
                _ if *is_bare => render(row, &mut lines.text),
                _ => lines.add_field(*is_text, |text| render(row, text)),
            }
            .map_err(|error| morsel.origin.locate(error.in_column(*name), row))?;
            lines.end_field();
        }
        lines.end_line();
    }
    Ok(lines.finish())
}

impl Style {
    #[inline]
    fn needs_quotes(&self, bytes: &[u8]) -> bool {
        let is_special =
            |byte: u8| (byte == self.delimiter) | (byte == b'"') | (byte == b'\n') | (byte == b'\r');
        bytes.iter().fold(false, |found, byte| found | is_special(*byte))
    }

    /// Whether no value of a column needs quotes or a guard.
    fn leaves_bare(&self, array: &dyn Array) -> bool {
        let Some(text) = array.as_string_opt::<i32>() else {
            return array.data_type().is_primitive() || *array.data_type() == DataType::Boolean;
        };
        let offsets = text.value_offsets();
        !self.needs_quotes(&text.value_data()[offsets[0] as usize..offsets[text.len()] as usize])
            && text.iter().flatten().all(|value| !value.is_empty() && !is_formula(value))
    }
}

/// Every field is followed by a delimiter, until the end of the line replaces the last.
struct Lines<'a> {
    text: String,
    style: &'a Style,
    guarded: u64,
}

impl<'a> Lines<'a> {
    fn new(style: &'a Style) -> Self {
        Self { text: String::new(), style, guarded: 0 }
    }

    #[inline]
    fn add_field(&mut self, is_text: bool, render: impl FnOnce(&mut String) -> Result<()>) -> Result<()> {
        let start = self.text.len();
        render(&mut self.text)?;
        if is_text && self.style.guards_formulas && is_formula(&self.text[start..]) {
            self.text.insert(start, '\'');
            self.guarded += 1;
        }
        let field = &self.text.as_bytes()[start..];
        if field.is_empty() || self.style.needs_quotes(field) {
            if field.contains(&b'"') {
                let doubled = self.text[start..].replace('"', "\"\"");
                self.text.replace_range(start.., &doubled);
            }
            self.text.insert(start, '"');
            self.text.push('"');
        }
        Ok(())
    }

    #[inline]
    fn end_field(&mut self) {
        self.text.push(self.style.delimiter.into());
    }

    fn end_line(&mut self) {
        self.text.pop();
        self.text.push('\n');
    }

    fn finish(self) -> String {
        let message =
            "values that a spreadsheet would run got a leading apostrophe (--raw-text turns that off)";
        self.style.context.progress.tally("formulas", message, self.guarded);
        self.text
    }
}
