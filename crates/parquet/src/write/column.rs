//! One top-level column, or a part of a wide one, of one row group, from slices of rows to bytes in the file.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::{ArrayRef, Float32Array};
use arrow_buffer::NullBufferBuilder;
use arrow_schema::{DataType, FieldRef, Schema};
use arrow_select::concat::concat;
use marquet_flow::{Error, Result};
use marquet_table::Boxes;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter, TrackedWrite};
use parquet::schema::types::SchemaDescPtr;

use super::compress::Compressor;
use super::encode::{Chunk, LeafEncoder, Nesting, PAGE_BYTES, PAGE_ROWS};
use super::footer::WrittenChunk;
use super::layout::{Column, Role};
use super::spilled::Pages;
use crate::from_parquet;

/// A stretch of a column's rows.
pub enum Rows {
    Arrays(Vec<ArrayRef>),
    Boxes(Vec<Boxes>),
}

pub enum ColumnEncoder {
    Ours(Vec<LeafEncoder>),
    General { writers: Vec<ArrowColumnWriter>, field: FieldRef, schema: SchemaDescPtr },
}

pub enum EncodedColumn {
    Ours(Vec<Chunk>),
    General { chunks: Vec<ArrowColumnChunk>, schema: SchemaDescPtr },
}

impl ColumnEncoder {
    pub fn new(column: &Column, rows: usize, compressor: &Compressor, pages: &Pages) -> Result<Self> {
        if let Some(leaves) = Self::ours(column, rows, compressor, pages) {
            return Ok(Self::Ours(leaves));
        }
        let properties = WriterProperties::builder()
            .set_compression(compressor.compression()?)
            .set_data_page_row_count_limit(PAGE_ROWS)
            .set_data_page_size_limit(PAGE_BYTES)
            .set_dictionary_page_size_limit(PAGE_BYTES / 4)
            .set_write_batch_size(PAGE_ROWS / 4);
        // The crate makes column writers only for a file, so it is given one that goes nowhere.
        let writers = SerializedFileWriter::new(
            io::sink(),
            column.schema.root_schema_ptr(),
            Arc::new(properties.build()),
        )
        .and_then(|file| {
            ArrowRowGroupWriterFactory::try_new(&file, Arc::new(Schema::new(vec![column.field.clone()])))
        })
        .and_then(|factory| {
            factory.with_page_store_factory(Arc::new(pages.clone())).create_column_writers(0)
        });
        Ok(Self::General {
            writers: writers.map_err(from_parquet)?,
            field: column.field.clone(),
            schema: column.schema.clone(),
        })
    }

    fn ours(
        column: &Column,
        rows: usize,
        compressor: &Compressor,
        pages: &Pages,
    ) -> Option<Vec<LeafEncoder>> {
        let data_type = column.field.data_type();
        // Leaves differ too much for one trial to speak for them all.
        let is_mixed = data_type.is_nested() && !matches!(column.role, Role::Covering { .. });
        let compressor = if is_mixed { compressor.without_trial() } else { compressor.clone() };
        let chunks = column
            .schema
            .columns()
            .iter()
            .map(|leaf| Chunk::new(leaf.clone(), compressor.clone(), pages.clone()));
        match column.role {
            Role::Covering { .. } => {
                chunks.map(|chunk| LeafEncoder::new(&DataType::Float32, chunk, rows, false)).collect()
            }
            Role::Values { is_geometry: true, .. } => {
                chunks.map(|chunk| LeafEncoder::new(data_type, chunk, rows, true)).collect()
            }
            _ => chunks
                .zip(Nesting::leaves(&column.field))
                .map(|(chunk, (nesting, leaf))| LeafEncoder::within(nesting, leaf, chunk, rows))
                .collect(),
        }
    }

    pub fn write(&mut self, rows: Rows) -> Result<()> {
        match (self, rows) {
            (_, Rows::Arrays(slices)) if slices.is_empty() => Ok(()),
            (Self::Ours(leaves), Rows::Arrays(slices)) => {
                let for_each_leaf = std::iter::repeat_n(slices, leaves.len());
                leaves.iter_mut().zip(for_each_leaf).try_for_each(|(leaf, slices)| leaf.write(slices))
            }
            (Self::Ours(leaves), Rows::Boxes(boxes)) => leaves
                .iter_mut()
                .zip(covering(&boxes))
                .try_for_each(|(leaf, corner)| leaf.write(vec![corner])),
            (Self::General { writers, field, .. }, Rows::Arrays(slices)) => {
                // Joined, so that pages do not depend on where the slices end.
                let array = concat(&slices.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
                drop(slices);
                let leaves = compute_leaves(field, &array).map_err(from_parquet)?;
                writers
                    .iter_mut()
                    .zip(&leaves)
                    .try_for_each(|(writer, leaf)| writer.write(leaf))
                    .map_err(from_parquet)
            }
            (Self::General { .. }, Rows::Boxes(_)) => Err(Error::internal("a covering has no encoder")),
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Ours(leaves) => leaves.iter().map(LeafEncoder::bytes).sum(),
            Self::General { writers, .. } => writers.iter().map(ArrowColumnWriter::memory_size).sum(),
        }
    }

    /// About what the rows so far would take in the file.
    pub fn stored_bytes(&self) -> Result<usize> {
        match self {
            Self::Ours(leaves) => leaves.iter().map(LeafEncoder::stored_bytes).sum(),
            Self::General { writers, .. } => {
                Ok(writers.iter().map(ArrowColumnWriter::get_estimated_total_bytes).sum())
            }
        }
    }

    pub fn finish(self) -> Result<EncodedColumn> {
        Ok(match self {
            Self::Ours(leaves) => {
                EncodedColumn::Ours(leaves.into_iter().map(LeafEncoder::finish).collect::<Result<_>>()?)
            }
            Self::General { writers, schema, .. } => {
                let chunks = writers.into_iter().map(|writer| writer.close().and_then(without_nan_bounds));
                EncodedColumn::General {
                    chunks: chunks.collect::<Result<_, _>>().map_err(from_parquet)?,
                    schema,
                }
            }
        })
    }
}

/// The crate may give NaN as a bound, which the column order that our footer declares does not allow.
fn without_nan_bounds(mut chunk: ArrowColumnChunk) -> parquet::errors::Result<ArrowColumnChunk> {
    let close = chunk.close_mut();
    if close
        .metadata
        .statistics()
        .and_then(|statistics| statistics.nan_count_opt())
        .is_some_and(|nans| nans > 0)
    {
        close.metadata = close.metadata.clone().into_builder().clear_statistics().build()?;
        close.column_index = None;
    }
    Ok(chunk)
}

/// A row has a box exactly when it has a geometry. An empty geometry's box is NaN, which statistics leave out.
fn covering(boxes: &[Boxes]) -> [ArrayRef; 4] {
    let rows = boxes.iter().map(|boxes| boxes.iter().len()).sum();
    let (mut corners, mut nulls, mut start) =
        ([(); 4].map(|()| vec![0.0; rows]), NullBufferBuilder::new(rows), 0);
    for boxes in boxes {
        let [xmin, ymin, xmax, ymax] = corners.each_mut().map(|corner| &mut corner[start..]);
        for ((((bbox, xmin), ymin), xmax), ymax) in boxes.iter().zip(xmin).zip(ymin).zip(xmax).zip(ymax) {
            [*xmin, *ymin, *xmax, *ymax] =
                if bbox.is_empty() { [f32::NAN; 4] } else { bbox.rounded_outward() };
        }
        boxes.runs().for_each(|(kind, rows)| {
            if kind.is_some() { nulls.append_n_non_nulls(rows) } else { nulls.append_n_nulls(rows) }
        });
        start += boxes.iter().len();
    }
    let nulls = nulls.finish();
    corners.map(|corner| Arc::new(Float32Array::new(corner.into(), nulls.clone())) as ArrayRef)
}

impl EncodedColumn {
    pub fn write<W: Write + Send>(
        self,
        file: &mut TrackedWrite<W>,
        written: &mut Vec<WrittenChunk>,
    ) -> Result<()> {
        let (chunks, schema) = match self {
            Self::Ours(chunks) => {
                return chunks
                    .into_iter()
                    .try_for_each(|chunk| chunk.write(file).map(|chunk| written.push(chunk)));
            }
            Self::General { chunks, schema } => (chunks, schema),
        };
        // The crate writes chunks only as part of a row group, so this column is given one of its own.
        let on_close = Box::new(
            |_,
             group: parquet::file::metadata::RowGroupMetaData,
             _,
             column_indexes: Vec<_>,
             offset_indexes: Vec<_>| {
                let parts =
                    group.into_builder().take_columns().into_iter().zip(column_indexes).zip(offset_indexes);
                written.extend(parts.map(|((metadata, column_index), offset_index)| WrittenChunk {
                    metadata,
                    column_index,
                    offset_index,
                }));
                Ok(())
            },
        );
        let mut group = SerializedRowGroupWriter::new(schema, Arc::default(), file, 0, Some(on_close));
        chunks
            .into_iter()
            .try_for_each(|chunk| chunk.append_to_row_group(&mut group))
            .map_err(from_parquet)?;
        group.close().map(drop).map_err(from_parquet)
    }
}
