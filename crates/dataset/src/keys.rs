use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray, UInt32Array};
use arrow_cast::{CastOptions, cast, cast_with_options};
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use arrow_select::take::take;
use marquet_flow::{Error, Result};
use marquet_table::{Morsel, Stage};

use crate::path::{Key, directories_of, keys_in, narrowest};

/// The keys of a job's files.
#[derive(Debug, Clone, Default)]
pub struct Keys {
    files: Vec<Vec<Key>>,
    /// Those of directories that were ruled out. They still have a say in the types.
    others: Vec<Key>,
}

impl Keys {
    /// From the paths of the files below their root, and those of the directories that were not listed.
    pub fn new<'a>(files: impl Iterator<Item = &'a str>, unlisted: &[String]) -> Self {
        let others = unlisted.iter().flat_map(|directories| keys_in(directories)).collect();
        Self { files: files.map(|file| keys_in(directories_of(file))).collect(), others }
    }

    /// Keeps these files. The others still have a say in the types.
    pub fn retain(&mut self, keeps: &[bool]) {
        let mut keeps = keeps.iter();
        self.others.extend(self.files.extract_if(.., |_| keeps.next() != Some(&true)).flatten());
    }

    /// A column for each key and a row for each file. A key takes its type from `stored` if the files also hold it,
    /// and otherwise from `declared` if its values fit that.
    pub fn table(&self, stored: &Schema, declared: &Schema) -> Result<RecordBatch> {
        let (mut fields, mut columns) = (Vec::<Field>::new(), Vec::new());
        for (name, _) in self.files.iter().flatten().chain(&self.others) {
            if fields.iter().any(|field| field.name() == name) {
                continue;
            }
            let in_files = self.files.iter().map(|keys| {
                keys.iter().rfind(|(known, _)| known == name).and_then(|(_, value)| value.as_deref())
            });
            let in_others =
                self.others.iter().filter(|(known, _)| known == name).map(|(_, value)| value.as_deref());
            let (all, declared) = (in_files.clone().chain(in_others), declared.field_with_name(name).ok());
            let values = match stored.field_with_name(name) {
                Ok(field) => {
                    typed(&in_files.collect(), field.data_type()).map_err(|error| error.in_column(name))?
                }
                Err(_) => declared
                    .and_then(|field| as_declared(&all.clone().collect(), field.data_type()))
                    .unwrap_or_else(|| narrowest(all))
                    .slice(0, self.files.len()),
            };
            let field = declared.cloned().unwrap_or_else(|| Field::new(name, DataType::Null, true));
            fields.push(field.with_data_type(values.data_type().clone()));
            columns.push(values);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(self.files.len()));
        Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &options)?)
    }

    /// Whether this file's path has the key.
    pub fn has(&self, file: usize, name: &str) -> bool {
        self.files[file].iter().any(|(known, _)| known == name)
    }
}

/// Another tool's `04` is not taken for a number just because our files beside it hold numbers.
fn as_declared(text: &StringArray, data_type: &DataType) -> Option<ArrayRef> {
    let prints_back =
        |values: &ArrayRef| cast(values, &DataType::Utf8).is_ok_and(|back| back.as_string() == text);
    typed(text, data_type).ok().filter(|values| !data_type.is_integer() || prints_back(values))
}

fn typed(text: &StringArray, data_type: &DataType) -> Result<ArrayRef> {
    cast_with_options(text, data_type, &CastOptions { safe: false, ..CastOptions::default() }).map_err(
        |error| {
            Error::schema(format!(
                "a directory's value does not fit {data_type}, its type in the files ({error})"
            ))
        },
    )
}

/// Gives each morsel its file's keys, in place of any columns of the same names.
pub struct AddKeys {
    pub keys: Arc<Keys>,
    /// From [`Keys::table`].
    pub table: RecordBatch,
    pub wanted: SchemaRef,
}

impl Stage for AddKeys {
    fn apply(&self, mut morsel: Morsel) -> Result<Morsel> {
        let (file, rows) = (morsel.origin.file, morsel.rows());
        let is_added = |field: &FieldRef| {
            self.keys.has(file, field.name()) && self.wanted.column_with_name(field.name()).is_some()
        };
        let stored =
            morsel.batch.schema_ref().fields().iter().cloned().zip(morsel.batch.columns().iter().cloned());
        let (mut fields, mut columns): (Vec<_>, Vec<_>) =
            stored.filter(|(field, _)| !self.keys.has(file, field.name())).unzip();
        for (field, values) in self
            .table
            .schema_ref()
            .fields()
            .iter()
            .zip(self.table.columns())
            .filter(|(field, _)| is_added(field))
        {
            fields.push(field.clone());
            columns.push(take(values, &UInt32Array::from(vec![file as u32; rows]), None)?);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        morsel.batch = RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &options)?;
        Ok(morsel)
    }
}
