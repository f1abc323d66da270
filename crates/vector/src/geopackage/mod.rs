//! One layer of a GeoPackage. Workers query ranges of its row ids.

mod catalog;
mod database;

use std::ops::RangeInclusive;
use std::sync::Arc;

use marquet_flow::{Context, Error, Result};
use marquet_store::{Input, Pass};
use rusqlite::Row;
use rusqlite::types::ValueRef;

use self::catalog::rows;
use self::database::{Database, explained};
use crate::column::Cell;
use crate::layer::{Chunk, Chunks, Description, KnownCrss, Layer, Request, chunks_from};
use crate::table::Table;
use crate::wkb::damaged;

/// The size of a row is judged from this many, and a table's size is checked after each so many.
const SAMPLE_ROWS: i64 = 64;
/// SQLite limits the depth of an expression.
const MOST_SIZED: usize = 400;
const MOST_ROWS: i64 = 50_000;

struct GeoPackage {
    database: Database,
    /// All quoted for SQL.
    table: String,
    columns: Vec<String>,
    geometry: Option<String>,
    /// A view has no row ids, and is paged by offsets instead.
    has_ids: bool,
    /// As many as the file says that it has.
    rows: Option<u64>,
    size: u64,
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn open(
    input: &Input,
    layer: Option<&str>,
    crss: &mut KnownCrss,
    context: &Context,
) -> Result<(Arc<dyn Layer>, Description)> {
    let database = Database::open(input, context)?;
    let (table, description, has_ids) = database.with(|connection| {
        let name = catalog::layer_named(connection, layer)?;
        let sql = "SELECT 1 FROM pragma_table_list(?) WHERE type = 'table' AND NOT wr";
        let has_ids = !rows(connection, sql, [&name], |_| Ok(()))?.is_empty();
        Ok((quoted(&name), catalog::describe(connection, &name, crss)?, has_ids))
    })?;
    let columns = description.columns.iter().map(|(name, _)| quoted(name)).collect();
    let geometry = description.geometry.as_ref().map(|shapes| quoted(&shapes.name));
    let size = if database.is_copy() { 0 } else { input.file().size.unwrap_or(0) };
    Ok((
        Arc::new(GeoPackage { database, table, columns, geometry, has_ids, rows: description.rows, size }),
        description,
    ))
}

/// The rows from `next` on: a row id, or in a view an offset.
struct Range {
    file: Arc<GeoPackage>,
    sql: Arc<str>,
    wanted: Arc<[usize]>,
    has_geometry: bool,
    next: i64,
    last: i64,
    number: u64,
    most_bytes: usize,
}

impl Range {
    /// Returns whether it stopped because the table is full.
    fn decode(&mut self, table: &mut Table) -> Result<bool> {
        self.file.clone().database.with(|connection| {
            let mut query = connection.prepare(&self.sql).map_err(explained)?;
            let mut found = query.query([self.next, self.last]).map_err(explained)?;
            while let Some(row) = found.next().map_err(explained)? {
                let shape = row.get_ref(0).map_err(explained)?;
                self.add(row, shape, table).map_err(explained)?;
                let is_large = matches!(shape, ValueRef::Blob(shape) if shape.len() > self.most_bytes / SAMPLE_ROWS as usize);
                if (self.number.is_multiple_of(SAMPLE_ROWS as u64) || is_large) && table.bytes() > self.most_bytes {
                    let id = if self.file.has_ids { row.get(self.wanted.len() + 1).map_err(explained)? } else { self.number as i64 - 1 };
                    self.next = id.saturating_add(1);
                    return Ok(id < self.last);
                }
            }
            Ok(false)
        })
    }

    #[inline]
    fn add(&mut self, row: &Row, shape: ValueRef, table: &mut Table) -> rusqlite::Result<()> {
        for (column, at) in self.wanted.iter().zip(1..) {
            match row.get_ref(at)? {
                ValueRef::Null => {}
                ValueRef::Integer(value) => table.set(*column, Cell::Integer(value)),
                ValueRef::Real(value) => table.set(*column, Cell::Float(value)),
                ValueRef::Blob(bytes) => table.set(*column, Cell::Bytes(bytes)),
                ValueRef::Text(bytes) => match str::from_utf8(bytes) {
                    Ok(text) => table.set(*column, Cell::Text(text)),
                    Err(_) => table.fail(*column, Error::data("the text is not valid UTF-8")),
                },
            }
        }
        if self.has_geometry {
            table.set_geometry(|out| {
                let wkb = shape.as_blob_or_null().map_err(|_| damaged())?.map(wkb_in).transpose()?;
                out.extend_from_slice(wkb.unwrap_or_default());
                Ok(wkb.is_some())
            });
        }
        self.number += 1;
        table.end_row(self.number);
        Ok(())
    }
}

/// After a header whose flags give the size of its box.
fn wkb_in(blob: &[u8]) -> Result<&[u8]> {
    let [b'G', b'P', 0, flags, ..] = blob else { return Err(damaged()) };
    let header = [8, 40, 56, 56, 72].get(usize::from(flags >> 1 & 7)).filter(|_| flags & 0x20 == 0);
    header.and_then(|header| blob.get(*header..)).ok_or_else(damaged)
}

impl GeoPackage {
    /// Without gaps, ranges of ids need no search. A wrong count can spoil only the row numbers in messages.
    fn gapless_ids(&self) -> Result<Option<RangeInclusive<i64>>> {
        let Some(count) =
            self.rows.filter(|count| self.has_ids && *count > 0 && *count <= u64::from(u32::MAX))
        else {
            return Ok(None);
        };
        let sql =
            format!("SELECT (SELECT min(_rowid_) FROM {0}), (SELECT max(_rowid_) FROM {0})", self.table);
        let ends = |row: &Row| Ok(row.get::<_, Option<i64>>(0)?.zip(row.get::<_, Option<i64>>(1)?));
        let ends = self.database.with(|connection| rows(connection, &sql, [], ends))?[0];
        Ok(ends.filter(|(first, last)| last.abs_diff(*first) == count - 1).map(|(first, last)| first..=last))
    }
}

impl Layer for GeoPackage {
    fn chunks(self: Arc<Self>, request: Request) -> Result<Chunks> {
        let wanted: Arc<[usize]> =
            (0..self.columns.len()).filter(|column| request.columns[*column]).collect();
        let geometry = self.geometry.as_deref().filter(|_| request.geometry).unwrap_or("NULL");
        let selected: Vec<_> =
            [geometry].into_iter().chain(wanted.iter().map(|column| &*self.columns[*column])).collect();
        let (table, columns) = (self.table.clone(), selected.join(", "));
        let sql: Arc<str> = match self.has_ids {
            true => format!(
                "SELECT {columns}, _rowid_ FROM {table} WHERE _rowid_ BETWEEN ? AND ? ORDER BY _rowid_"
            )
            .into(),
            false => format!("SELECT {columns} FROM {table} LIMIT ?2 OFFSET ?1").into(),
        };
        let sizes =
            selected.iter().take(MOST_SIZED).map(|column| format!("8 + coalesce(octet_length({column}), 0)"));
        let size = sizes.collect::<Vec<_>>().join(" + ");
        let sample = format!(
            "SELECT total(size), count(*) FROM (SELECT {size} AS size FROM {table} LIMIT {SAMPLE_ROWS})"
        );
        let mean = |row: &Row| Ok(row.get::<_, f64>(0)? / row.get::<_, f64>(1)?.max(1.0));
        let row_bytes = self.database.with(|connection| rows(connection, &sample, [], mean))?[0].max(1.0);
        let most_rows = if request.pass == Pass::Peek { 1000 } else { MOST_ROWS };
        let step = ((request.chunk_bytes() as f64 / row_bytes) as i64).clamp(1, most_rows);
        let step_over =
            format!("SELECT _rowid_ FROM {table} WHERE _rowid_ >= ? ORDER BY _rowid_ LIMIT 1 OFFSET {step}");
        let gapless = self.gapless_ids()?;
        let start = gapless.as_ref().map_or(if self.has_ids { i64::MIN } else { 0 }, |ids| *ids.start());
        let (mut next, mut number) = (Some(start), 0);
        let mut uncounted = if request.pass == Pass::Peek { 0 } else { self.size };
        Ok(chunks_from(move || {
            let Some(first) = next.take() else {
                request.context.progress.bytes_read.add(std::mem::take(&mut uncounted));
                return Ok(None);
            };
            if let Some(ids) = &gapless {
                next = first.checked_add(step).filter(|next| ids.contains(next));
            } else if self.has_ids {
                next = self
                    .database
                    .with(|connection| rows(connection, &step_over, [first], |row| row.get(0)))?
                    .pop();
            }
            let mut range = Range {
                file: self.clone(),
                sql: sql.clone(),
                wanted: wanted.clone(),
                has_geometry: request.geometry,
                next: first,
                last: next.map_or(i64::MAX, |next: i64| next - 1),
                number,
                most_bytes: 2 * request.chunk_bytes(),
            };
            number += step as u64;
            // SQLite does not say what it reads, so the file's size is shared out by the rows.
            let share = uncounted.min((step as f64 * row_bytes) as u64);
            uncounted -= share;
            request.context.progress.bytes_read.add(share);
            Ok(Some(Chunk {
                bytes: 2 * request.chunk_bytes(),
                decode: Box::new(move |table| {
                    table.reserve(step as usize);
                    range.decode(table)
                }),
            }))
        }))
    }
}
