//! From a chunk of records to a morsel with a schema of its own.

mod geometry;
mod leaves;
mod node;
mod object;
mod reader;

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, StringArray, new_null_array};
use arrow_schema::{DataType, Field, Schema};
use jiter::Peek;
use marquet_flow::{Error, Position, Result};
use marquet_geo::{Crs, measure};
use marquet_table::json::{Marks, OWN_BOX, Provenance, Records, holds_geometries, json_text};
use marquet_table::{BadRow, Details, Geometry, Morsel, Origin, RowNumbers};

pub use self::geometry::{read_geometry, shape_named};
pub use self::node::Node;
pub use self::object::MOST_COLUMNS;
pub use self::reader::{Flaw, Reader};
use crate::columns::{Place, name_of};
use crate::rule::{PROJECTED_GEOMETRY, Rule};

/// Whole records, from one file or from several small ones.
pub struct Chunk {
    pub text: Vec<u8>,
    pub records: Vec<Record>,
    /// Of the documents that the records come from.
    pub names: Vec<Arc<str>>,
    /// The index of the first record's input.
    pub file: usize,
    pub kind: Records,
    pub rule: Arc<Rule>,
}

pub struct Record {
    pub bytes: Range<usize>,
    pub line: u64,
    /// Its place among the names.
    pub document: usize,
}

impl Chunk {
    /// Without `keeps_bad_rows`, nothing after the first bad record is read.
    pub fn parse(&self, keeps_bad_rows: bool) -> Result<Morsel> {
        let (mut root, mut good, mut bad_rows) = (Node::new(self.rule.clone(), 0), Vec::new(), Vec::new());
        for record in &self.records {
            match self.append(&mut root, record) {
                Ok(()) => good.push(record),
                Err(bad) => {
                    bad_rows.push(bad);
                    root = Node::new(self.rule.clone(), 0);
                    if !keeps_bad_rows {
                        break;
                    }
                }
            }
        }
        // A bad record leaves its keys and types behind, so the good ones are read again.
        if !bad_rows.is_empty() {
            root = Node::new(self.rule.clone(), 0);
            good.iter().try_for_each(|record| self.append(&mut root, record)).map_err(|bad| bad.error)?;
        }
        let rows_read = (good.len() + bad_rows.len()) as u64;
        Ok(Morsel { bad_rows, rows_read, ..Morsel::new(self.flattened(root)?, self.origin(&good)) })
    }

    fn append(&self, root: &mut Node, record: &Record) -> Result<(), BadRow> {
        let text = &self.text[record.bytes.clone()];
        let mut reader = Reader::of_first(text.len(), &self.text[record.bytes.start..]);
        let mut read = || match reader.peek()? {
            Peek::Object => root.append(&mut reader, Peek::Object).and_then(|()| Ok(reader.finish()?)),
            _ => reader.next_skip().map_err(Flaw::from).and(Err(Flaw::new("a record must be an object"))),
        };
        read().map_err(|flaw| {
            let id = Reader::new(text)
                .member("id")
                .ok()
                .flatten()
                .filter(|_| !flaw.is_broken_json())
                .map(node::shown);
            let line = Position::Line(record.line + reader.lines_before(&flaw));
            let error = flaw
                .into_error(id)
                .in_file(&self.names[record.document])
                .at(line)
                .with_hint("--rejects FILE sets bad records aside");
            BadRow { error, text: String::from_utf8_lossy(text).into() }
        })
    }

    fn origin(&self, good: &[&Record]) -> Origin {
        let (first, last) = (&self.names[0], &self.names[self.names.len() - 1]);
        match self.names.len() == 1 {
            true => {
                let numbers = RowNumbers::Listed(good.iter().map(|record| record.line).collect());
                Origin { file: self.file, name: first.clone(), unit: Position::Line, numbers }
            }
            false => Origin {
                file: self.file,
                name: format!("{first} to {last}").into(),
                unit: Position::Row,
                numbers: RowNumbers::From(1),
            },
        }
    }

    /// Makes a column of each member and each property.
    fn flattened(&self, mut root: Node) -> Result<RecordBatch> {
        let (rows, kind) = (root.rows(), self.kind);
        let named = |place, (field, array): (Field, ArrayRef)| (field.with_name(name_of(place, kind)), array);
        let (inexact, mut columns) = (root.take_inexact_geometries(), Vec::new());
        for (field, array) in root.into_columns() {
            let key = field.name().clone();
            match (kind, key.as_str()) {
                (Records::Features, "type") => {}
                (Records::Features | Records::Items, "properties") => {
                    for (child, values) in array.as_struct().fields().iter().zip(array.as_struct().columns())
                    {
                        let marks = Marks::of(child);
                        let child = Marks { absent: marks.absent || array.null_count() > 0, ..marks }
                            .put(Field::clone(child));
                        columns.push((
                            child.clone().with_name(name_of(Place::Property(child.name()), kind)),
                            values.clone(),
                        ));
                    }
                    if Marks::of(&field).null {
                        let nulls: StringArray =
                            (0..rows).map(|row| array.is_null(row).then_some("null")).collect();
                        columns.push(named(
                            Place::Override("properties"),
                            (json_text(&Field::new("", DataType::Utf8, true)), Arc::new(nulls)),
                        ));
                    }
                }
                _ => columns.push((field.with_name(name_of(Place::Member(&key), kind)), array)),
            }
        }
        columns.extend(inexact.map(|column| named(Place::Override("geometry"), column)));
        if kind != Records::Plain {
            tag_geometries(&mut columns, rows, kind);
        }
        let (fields, arrays): (Vec<_>, _) = columns.into_iter().unzip();
        let (schema, options) = (
            Provenance::new(kind).put(Schema::new(fields)),
            RecordBatchOptions::new().with_row_count(Some(rows)),
        );
        RecordBatch::try_new_with_options(schema.into(), arrays, &options).map_err(Error::internal)
    }
}

/// Every table of features has `geometry`, and every table of items `bbox`.
fn tag_geometries(columns: &mut Vec<(Field, ArrayRef)>, rows: usize, kind: Records) {
    let mut ensure = |name: &str, data_type: DataType| {
        columns.iter().position(|(field, _)| field.name() == name).unwrap_or_else(|| {
            let field =
                Marks { absent: true, ..Marks::default() }.put(Field::new(name, data_type.clone(), true));
            columns.push((field, new_null_array(&data_type, rows)));
            columns.len() - 1
        })
    };
    let geometry = ensure("geometry", DataType::Binary);
    let bbox = (kind == Records::Items)
        .then(|| ensure(OWN_BOX, leaves::Corners::default().finish(None).data_type().clone()));
    let extents = columns[geometry].1.as_binary::<i32>().iter().map(|wkb| Some(measure(wkb?).ok()?.bbox));
    let has_own_covering = bbox.is_some_and(|bbox| holds_geometries(&columns[bbox].1, extents));
    let primary = Geometry {
        details: Details { primary: true, has_own_covering, ..Details::default() },
        ..Geometry::primary(Crs::wgs84())
    };
    columns[geometry].0 = primary.tag(columns[geometry].0.clone());
    for (field, _) in columns
        .iter_mut()
        .filter(|(field, _)| field.name() == PROJECTED_GEOMETRY && *field.data_type() == DataType::Binary)
    {
        // Its CRS differs from row to row.
        *field = Geometry { crs: Crs::Unknown, edges: None, details: Details::default() }.tag(field.clone());
    }
}
