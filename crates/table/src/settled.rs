//! New rows for a dataset that already has types.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use marquet_flow::{Error, ErrorKind, Progress, Result};

use crate::json::{Marks, is_json_text};
use crate::unite::{unite_keys, wider_scalar};
use crate::{Sql, conform_batch, geometry_columns, unite_schemas, with_fields};

const MOST_LISTED: usize = 5;

/// The columns of an existing dataset.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Settled {
    pub schema: SchemaRef,
    /// The command that writes the dataset anew.
    pub rewrite: String,
    /// Types may widen, since the job sees to the old files.
    pub widens: bool,
}

impl Settled {
    /// The schema for new rows: the dataset's columns and types, and then any others. Also says whether a type widened.
    pub fn extended(&self, new: &SchemaRef, progress: &Progress) -> Result<(SchemaRef, bool)> {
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
        // The new rows' footer keys win, so they come first.
        let keys = unite_keys(new, &self.schema, &Progress::default());
        let bare = [self.schema.fields().clone(), new.fields().iter().map(in_zone).collect()]
            .map(|fields| Arc::new(Schema::new(fields).with_metadata(keys.clone())));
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
        let mut changes = Changes::default();
        let fields = changes.kept(united.fields(), self.schema.fields(), "");
        if let Some(path) = changes.mixed.filter(|_| !self.widens) {
            return Err(Error::schema(format!(
                "the new values of {path:?} are of another type than the dataset's"
            ))
            .with_hint("--upsert rewrites the dataset with types that hold both"));
        }
        let added = changes.added;
        if !added.is_empty() {
            let advice = "Polars refuses that, pyarrow and DuckDB drop them unless told to unite schemas";
            let message = format!(
                "the older files lack {}: {advice}; this evens them: {}",
                added[..added.len().min(MOST_LISTED)].join(", "),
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
        let kept = || Arc::new(with_fields(&united, fields));
        Ok(if self.widens { (united.clone(), changes.has_widened) } else { (kept(), false) })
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

/// How a union differs from the dataset.
#[derive(Default)]
struct Changes {
    /// The paths of the fields that the dataset lacks.
    added: Vec<String>,
    has_widened: bool,
    /// The path of a field that would have to become JSON text.
    mixed: Option<String>,
}

impl Changes {
    /// `united` with the types of `old` wherever it has any.
    fn kept(&mut self, united: &Fields, old: &Fields, parent: &str) -> Fields {
        let keep = |field: &FieldRef| {
            self.kept_field(
                field,
                old.find(field.name()).map(|(_, old)| old),
                format!("{parent}{}", field.name()),
            )
        };
        united.iter().map(keep).collect()
    }

    fn kept_field(&mut self, united: &FieldRef, old: Option<&FieldRef>, path: String) -> FieldRef {
        use DataType::*;
        let is_typed =
            |field: &&FieldRef| !field.data_type().is_null() && Marks::of(field).stand_in.is_none();
        let Some(old) = old.filter(is_typed) else {
            self.has_widened |= old.is_some() && is_typed(&united);
            self.added.extend((old.is_none() || is_typed(&united)).then(|| format!("{path:?}")));
            return united.clone();
        };
        let data_type = match (united.data_type(), old.data_type()) {
            _ if is_json_text(united) && !is_json_text(old) => {
                (self.has_widened, self.mixed) = (true, Some(path));
                Utf8
            }
            (Struct(fields), Struct(old)) => Struct(self.kept(fields, old, &format!("{path}."))),
            (List(item) | LargeList(item), List(old)) => List(self.kept_field(item, Some(old), path)),
            (LargeList(item), LargeList(old)) => LargeList(self.kept_field(item, Some(old), path)),
            (new @ (Map(..) | List(_) | LargeList(_)), _) => new.clone(),
            (new, old) => {
                self.has_widened |= new != old;
                old.clone()
            }
        };
        Arc::new(Field::clone(united).with_data_type(data_type))
    }
}
