//! A footer's and a page index's statistics, in the form that conditions are judged against.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array, UInt64Array, new_null_array};
use arrow_buffer::BooleanBuffer;
use arrow_cast::cast;
use arrow_schema::{DataType, Field, Fields};
use arrow_select::nullif::nullif;
use arrow_select::take::{take, take_record_batch};
use marquet_table::{ColumnPath, Hints, Statistics, Summary};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::{SortOrder, Type};
use parquet::file::metadata::page_index::PageIndexProvider;

use super::footer::Footer;

/// What the containers are.
pub enum Level<'a> {
    Groups,
    /// Stretches of one group, given by their first rows. None spans two pages of a column that is asked about.
    Pages {
        index: &'a dyn PageIndexProvider,
        group: usize,
        starts: &'a [usize],
    },
}

pub struct FileStatistics<'a> {
    footer: &'a Footer,
    hints: &'a Hints,
    level: Level<'a>,
    keys: Option<RecordBatch>,
}

fn field_at<'a>(fields: &'a Fields, path: &[String]) -> Option<&'a Field> {
    let (_, field) = fields.find(&path[0])?;
    match (field.data_type(), &path[1..]) {
        (_, []) => Some(field),
        (DataType::Struct(children), rest) => field_at(children, rest),
        _ => None,
    }
}

impl<'a> FileStatistics<'a> {
    pub fn new(footer: &'a Footer, file: usize, hints: &'a Hints, level: Level<'a>) -> Self {
        let mut statistics = Self { footer, hints, level, keys: None };
        statistics.keys =
            take_record_batch(&hints.keys, &UInt32Array::from(vec![file as u32; statistics.containers()]))
                .ok();
        statistics
    }

    /// The bounds of a leaf, as `data_type`.
    pub fn of_leaf(&self, leaf: usize, data_type: &DataType) -> Option<Summary> {
        let (metadata, groups) = (self.footer.metadata(), self.footer.metadata().row_groups());
        let column = metadata.file_metadata().schema_descr().column(leaf);
        // Old writers compared text as signed bytes.
        let is_misordered = |group: &parquet::file::metadata::RowGroupMetaData| {
            let is_number = matches!(
                column.physical_type(),
                Type::INT32 | Type::INT64 | Type::FLOAT | Type::DOUBLE | Type::BOOLEAN
            );
            group.column(leaf).statistics().is_some_and(|statistics| {
                statistics.is_min_max_deprecated() && statistics.min_bytes_opt().is_some()
            }) && (!is_number
                || column.sort_order() == SortOrder::UNSIGNED && column.physical_type() != Type::BOOLEAN)
        };
        if column.max_rep_level() > 0
            || column.physical_type() == Type::INT96
            || groups.iter().any(is_misordered)
        {
            return None;
        }
        let field = field_at(self.footer.reader.schema().fields(), column.path().parts())?;
        let converter =
            StatisticsConverter::from_column_index(leaf, field, metadata.file_metadata().schema_descr())
                .ok()?;
        let converter = converter
            .with_missing_null_counts_as_zero(false)
            .with_column_orders(metadata.file_metadata().column_orders().map(Vec::as_slice));
        match self.level {
            Level::Groups => {
                let bounds =
                    [converter.row_group_mins(groups).ok()?, converter.row_group_maxes(groups).ok()?];
                let counts = [
                    converter.row_group_null_counts(groups).ok()?,
                    converter.row_group_nan_counts(groups).ok()?,
                    converter.row_group_row_counts(groups).ok()??,
                ];
                summarised(bounds, counts, data_type)
            }
            Level::Pages { index, group, starts } => {
                let pages = index.offset_index(group, leaf)?.page_locations();
                index.column_index(group, leaf).filter(|bounds| bounds.num_pages() == pages.len() as u64)?;
                let page_of = |start: &usize| {
                    pages.partition_point(|page| page.first_row_index as usize <= *start).saturating_sub(1)
                        as u32
                };
                let (places, only): (UInt32Array, _) = (starts.iter().map(page_of).collect(), [group]);
                let spread = |values: &dyn arrow_array::Array| take(values, &places, None).ok();
                let counted = |counts: UInt64Array| Some(spread(&counts)?.as_primitive().clone());
                let bounds = [
                    spread(&converter.data_page_mins(index, &only).ok()?)?,
                    spread(&converter.data_page_maxes(index, &only).ok()?)?,
                ];
                let rows = converter.data_page_row_counts(index, groups, &only).ok()??;
                let counts = [
                    counted(converter.data_page_null_counts(index, &only).ok()?)?,
                    counted(converter.data_page_nan_counts(index, &only).ok()?)?,
                    counted(rows)?,
                ];
                summarised(bounds, counts, data_type)
            }
        }
    }
}

fn summarised(
    bounds: [ArrayRef; 2],
    [nulls, nans, rows]: [UInt64Array; 3],
    data_type: &DataType,
) -> Option<Summary> {
    let is_float = bounds[0].data_type().is_floating();
    let usable = |bound: &ArrayRef| {
        let is_nan = |bound| {
            Some(BooleanArray::from_unary(
                cast(bound, &DataType::Float64).ok()?.as_primitive::<Float64Type>(),
                f64::is_nan,
            ))
        };
        let bound = if is_float { nullif(bound, &is_nan(bound)?).ok()? } else { Arc::clone(bound) };
        cast(&bound, data_type).ok()
    };
    let may_have =
        |counts: &UInt64Array| counts.iter().map(|count| count != Some(0)).collect::<BooleanBuffer>();
    Some(Summary {
        min: usable(&bounds[0])?,
        max: usable(&bounds[1])?,
        may_have_null: may_have(&nulls),
        may_have_value: nulls
            .iter()
            .zip(&rows)
            .map(|(nulls, rows)| nulls.is_none() || nulls != rows)
            .collect(),
        may_have_nan: if is_float { may_have(&nans) } else { BooleanBuffer::new_unset(rows.len()) },
    })
}

impl Statistics for FileStatistics<'_> {
    fn containers(&self) -> usize {
        match self.level {
            Level::Groups => self.footer.metadata().num_row_groups(),
            Level::Pages { starts, .. } => starts.len(),
        }
    }

    fn summary(&self, column: &ColumnPath) -> Option<Summary> {
        let data_type = field_at(self.hints.columns.fields(), &column.0)?.data_type();
        if self.footer.schema.column_with_name(&column.0[0]).is_some() {
            return self.of_leaf(self.footer.leaf(&column.0)?, data_type);
        }
        let (nothing, none) =
            (new_null_array(data_type, self.containers()), BooleanBuffer::new_unset(self.containers()));
        Some(Summary {
            min: nothing.clone(),
            max: nothing,
            may_have_null: !&none,
            may_have_value: none.clone(),
            may_have_nan: none,
        })
    }

    fn constants(&self) -> Option<&RecordBatch> {
        self.keys.as_ref()
    }
}
