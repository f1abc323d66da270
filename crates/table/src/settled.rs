//! New rows for a dataset that already has types.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use marquet_flow::{Error, ErrorKind, Progress, Result};

use crate::unite::wider_scalar;
use crate::{Sql, conform_batch, geometry_columns, unite_schemas};

/// The columns of an existing dataset.
#[derive(Debug, Clone, PartialEq)]
pub struct Settled {
    pub schema: SchemaRef,
    /// The command that writes the dataset anew.
    pub rewrite: String,
}

impl Settled {
    /// The schema for new rows: the dataset's columns and types, and then any others.
    pub fn extended(&self, new: &SchemaRef, progress: &Progress) -> Result<SchemaRef> {
        // An instant is the same in any zone.
        let in_zone = |field: &FieldRef| match (
            field.data_type(),
            self.schema.field_with_name(field.name()).map(Field::data_type),
        ) {
            (DataType::Timestamp(_, Some(_)), Ok(old @ DataType::Timestamp(_, Some(_)))) => {
                Field::clone(field).with_data_type(old.clone())
            }
            _ => Field::clone(field),
        };
        let bare = [self.schema.fields().clone(), new.fields().iter().map(in_zone).collect()]
            .map(|fields| Arc::new(Schema::new(fields)));
        let united = unite_schemas(["the dataset", "the new rows"].into_iter().zip(&bare), progress)
            .map_err(|error| match error.kind() {
                ErrorKind::Crs => error.with_hint("Give --dst-crs with the dataset's CRS"),
                _ => self.explained(error, new),
            })?;
        if let Some((name, _)) =
            geometry_columns(&self.schema)?.iter().find(|(name, _)| new.index_of(name).is_err())
        {
            return Err(
                Error::schema("the dataset has this geometry, and the new rows do not").in_column(name)
            );
        }
        let mut added = Vec::new();
        let fields = kept(united.fields(), self.schema.fields(), "", &mut added);
        if !added.is_empty() {
            let advice = "Polars refuses that, pyarrow and DuckDB drop them unless told to unite schemas";
            let message = format!(
                "the older files lack {}: {advice}; this evens them: {}",
                added.join(", "),
                self.rewrite
            );
            progress.warn("new_columns", message);
        }
        if let Some(missing) = self.schema.fields().iter().find(|field| new.index_of(field.name()).is_err()) {
            progress.note(
                "missing_columns",
                format!("columns that the new rows lack, such as {:?}, are null", missing.name()),
            );
        }
        let metadata = self.schema.metadata().iter().chain(new.metadata().iter());
        let metadata: std::collections::HashMap<_, _> =
            metadata.map(|(key, value)| (key.clone(), value.clone())).collect();
        Ok(Arc::new(Schema::new(fields).with_metadata(metadata)))
    }

    /// `batch` under a schema from [`Settled::extended`]. A value that would change is an error.
    pub fn fit(&self, batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
        conform_batch(batch, schema).map_err(|error| self.explained(error, batch.schema_ref()))
    }

    fn explained(&self, error: Error, new: &Schema) -> Error {
        match error.column().and_then(|name| new.field_with_name(name).ok()) {
            Some(field) => error.with_hint(self.advice(field.name(), field.data_type())),
            None => error,
        }
    }

    /// How to make room in a column for values of another type.
    pub fn advice(&self, column: &str, other: &DataType) -> String {
        let own = self.schema.field_with_name(column).map_or(other, Field::data_type);
        let wider = wider_scalar(own, other).or_else(|| wider_scalar(other, own));
        let name = match wider.unwrap_or(DataType::Utf8) {
            DataType::Decimal128(precision, scale) => format!("DECIMAL({precision},{scale})"),
            DataType::Timestamp(_, zone) => if zone.is_some() { "TIMESTAMPTZ" } else { "TIMESTAMP" }.into(),
            wider if wider.is_integer() => "BIGINT".into(),
            wider => if wider.is_floating() { "DOUBLE" } else { "VARCHAR" }.into(),
        };
        let flag = shell_word(&format!("{column}=CAST({} AS {name})", Sql::quoted(column)));
        format!(
            "Cast the new rows with --add, or change the dataset's type first: {} --add {flag}",
            self.rewrite
        )
    }
}

/// `text` as one word of a shell command.
pub fn shell_word(text: &str) -> String {
    shlex::Quoter::new().allow_nul(true).quote(text).unwrap_or_default().into_owned()
}

/// `united` with the types of `old` wherever it has any. The paths of the other fields go to `added`.
fn kept(united: &Fields, old: &Fields, parent: &str, added: &mut Vec<String>) -> Fields {
    let keep = |field: &FieldRef| {
        let path = format!("{parent}{}", field.name());
        kept_field(field, old.find(field.name()).map(|(_, old)| old), path, added)
    };
    united.iter().map(keep).collect()
}

fn kept_field(united: &FieldRef, old: Option<&FieldRef>, path: String, added: &mut Vec<String>) -> FieldRef {
    use DataType::*;
    let data_type = match (united.data_type(), old.map(|old| old.data_type())) {
        (Null, Some(Null)) => Null,
        (new, None | Some(Null)) => {
            added.push(format!("{path:?}"));
            new.clone()
        }
        (Struct(fields), Some(Struct(old))) => Struct(kept(fields, old, &format!("{path}."), added)),
        (List(item) | LargeList(item), Some(List(old))) => List(kept_field(item, Some(old), path, added)),
        (LargeList(item), Some(LargeList(old))) => LargeList(kept_field(item, Some(old), path, added)),
        (new @ (Map(..) | List(_) | LargeList(_)), _) => new.clone(),
        (_, Some(old)) => old.clone(),
    };
    Arc::new(Field::clone(united).with_data_type(data_type))
}
