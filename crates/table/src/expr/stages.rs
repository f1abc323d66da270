//! The stages behind `--where` and `--add`. A row on which an expression fails is a bad row.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, FieldRef, Schema};
use marquet_flow::Result;

use super::Expr;
use crate::{Morsel, RowErrors, Stage, with_fields};

pub struct Filter(pub Expr);

/// Adds a column after all others, or replaces the one of its name.
pub struct AddColumn {
    pub name: String,
    pub value: Expr,
}

impl Stage for Filter {
    fn apply(&self, morsel: Morsel) -> Result<Morsel> {
        let (morsel, keep) = on_good_rows(morsel, |batch| self.0.matches(batch))?;
        morsel.filter(&keep)
    }
}

impl AddColumn {
    pub fn schema(&self, input: &Schema) -> Schema {
        let field: FieldRef = Arc::new(Field::new(&self.name, self.value.data_type.clone(), true));
        with_fields(input, self.place(input, input.fields().to_vec(), field))
    }

    fn place<T>(&self, input: &Schema, mut columns: Vec<T>, new: T) -> Vec<T> {
        match input.index_of(&self.name) {
            Ok(index) => columns[index] = new,
            Err(_) => columns.push(new),
        }
        columns
    }
}

impl Stage for AddColumn {
    fn apply(&self, morsel: Morsel) -> Result<Morsel> {
        let evaluate =
            |batch: &RecordBatch| self.value.evaluate(batch).map_err(|error| error.in_column(&self.name));
        let (mut morsel, values): (_, ArrayRef) = on_good_rows(morsel, evaluate)?;
        let input = morsel.batch.schema();
        // The field takes the values' own type, which lacks any parts of a struct that were not read.
        let field = Arc::new(Field::new(&self.name, values.data_type().clone(), true));
        let schema = Schema::new(self.place(&input, input.fields().to_vec(), field));
        morsel.batch = RecordBatch::try_new(
            Arc::new(schema),
            self.place(&input, morsel.batch.columns().to_vec(), values),
        )?;
        Ok(morsel)
    }
}

/// Evaluates on the whole morsel, or on what is left of it without the rows that fail.
pub fn on_good_rows<T>(morsel: Morsel, evaluate: impl Fn(&RecordBatch) -> Result<T>) -> Result<(Morsel, T)> {
    if let Ok(result) = evaluate(&morsel.batch) {
        return Ok((morsel, result));
    }
    let (mut suspects, mut errors): (_, RowErrors) = (vec![(0, morsel.rows())], Vec::new());
    while let Some((start, rows)) = suspects.pop() {
        match evaluate(&morsel.batch.slice(start, rows)) {
            Ok(_) => {}
            Err(error) if rows == 0 => return Err(error),
            Err(error) if rows == 1 => errors.push((start, error)),
            Err(_) => suspects.extend([(start, rows / 2), (start + rows / 2, rows - rows / 2)]),
        }
    }
    let morsel = morsel.set_aside(errors, Morsel::row_as_text)?;
    evaluate(&morsel.batch).map(|result| (morsel, result))
}
