use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, UInt32Array, UInt64Array};
use arrow_row::{RowConverter, SortField};
use arrow_schema::{DataType, Field, Fields, Schema, SchemaRef, SortOptions};
use arrow_select::take::take_record_batch;
use marquet_flow::{Error, Result};
use marquet_geo::Hilbert;

use super::piece::{Keys, order_of};
use crate::expr::{canonical, on_good_rows};
use crate::{ColumnPath, Expr, Morsel, RowNumbers, Stage, conform_batch, map_types};

#[derive(Debug, Clone)]
pub struct SortKey {
    pub value: SortValue,
    pub options: SortOptions,
}

#[derive(Debug, Clone)]
pub enum SortValue {
    Expr(Expr),
    /// The place of a geometry column's boxes along a curve.
    Hilbert(Arc<str>, Hilbert),
}

impl SortKey {
    pub fn columns(&self) -> Vec<ColumnPath> {
        match &self.value {
            SortValue::Expr(expr) => expr.columns().into_iter().cloned().collect(),
            SortValue::Hilbert(column, _) => vec![ColumnPath::top(column)],
        }
    }
}

/// Sorts a morsel, keeps the wanted columns, and adds its keys as the last: an integer, or bytes that compare
/// as the values do.
pub struct SortMorsel {
    keys: Vec<SortKey>,
    /// `None` for one ascending Hilbert key, which is an integer already.
    converter: Option<RowConverter>,
    payload: SchemaRef,
    schema: SchemaRef,
    limit: usize,
}

impl SortMorsel {
    pub fn new(keys: Vec<SortKey>, wanted: &Schema, limit: Option<u64>) -> Result<Self> {
        let field_of = |key: &SortKey| match &key.value {
            SortValue::Expr(expr) => SortField::new_with_options(expr.data_type.clone(), key.options),
            SortValue::Hilbert(..) => SortField::new_with_options(DataType::UInt64, key.options),
        };
        let is_integer = matches!(&keys[..], [SortKey { value: SortValue::Hilbert(..), options }] if *options == SortOptions::new(false, false));
        let converter =
            (!is_integer).then(|| RowConverter::new(keys.iter().map(field_of).collect())).transpose();
        let converter =
            converter.map_err(|error| Error::usage(format!("--sort cannot order such values ({error})")))?;
        // Views would keep whole input buffers alive, and narrow keys could not number the merged categories.
        let compact = |data_type: &DataType| match data_type {
            DataType::Utf8View => Some(DataType::Utf8),
            DataType::BinaryView => Some(DataType::Binary),
            DataType::Dictionary(_, values) => {
                Some(DataType::Dictionary(DataType::Int32.into(), values.clone()))
            }
            _ => None,
        };
        let bare = |field| map_types(field, &compact);
        let payload: Vec<_> = wanted
            .fields()
            .iter()
            .map(bare)
            .map(|field| Arc::new(Field::new(field.name(), field.data_type().clone(), field.is_nullable())))
            .collect();
        let key =
            Arc::new(Field::new("", if is_integer { DataType::UInt64 } else { DataType::Binary }, false));
        let schema = Arc::new(Schema::new(payload.iter().cloned().chain([key]).collect::<Fields>()));
        Ok(Self {
            keys,
            converter,
            payload: Arc::new(Schema::new(payload)),
            schema,
            limit: limit.map_or(usize::MAX, |limit| limit as usize),
        })
    }

    pub(super) fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub(super) fn limit(&self) -> usize {
        self.limit
    }

    fn key_column(&self, morsel: Morsel) -> Result<(Morsel, ArrayRef)> {
        let exprs = self
            .keys
            .iter()
            .filter_map(|key| if let SortValue::Expr(expr) = &key.value { Some(expr) } else { None });
        let (morsel, values) = on_good_rows(morsel, |batch| {
            exprs.clone().map(|expr| expr.evaluate(batch).map(canonical)).collect::<Result<Vec<_>>>()
        })?;
        let (mut values, mut columns) = (values.into_iter(), Vec::<ArrayRef>::new());
        for key in &self.keys {
            let SortValue::Hilbert(column, curve) = &key.value else {
                columns.extend(values.next());
                continue;
            };
            let places =
                UInt64Array::from_iter_values(morsel.boxes_of(column)?.iter().map(|bbox| curve.key(&bbox)));
            columns.push(Arc::new(if self.converter.is_some() {
                places.unary_opt(|place| (place < u64::MAX).then_some(place))
            } else {
                places
            }));
        }
        let keys = match &self.converter {
            Some(converter) => Arc::new(converter.convert_columns(&columns)?.try_into_binary()?),
            None => columns.remove(0),
        };
        Ok((morsel, keys))
    }
}

impl Stage for SortMorsel {
    fn apply(&self, morsel: Morsel) -> Result<Morsel> {
        let (mut morsel, keys) = self.key_column(morsel)?;
        let order = order_of(&[(&Keys::new(&keys), 0..keys.len())]);
        let order: UInt32Array = order.into_iter().take(self.limit).map(|(_, row)| row as u32).collect();
        let columns = [conform_batch(&morsel.batch, &self.payload)?.columns(), &[keys]].concat();
        morsel.batch = take_record_batch(&RecordBatch::try_new(self.schema.clone(), columns)?, &order)?;
        (morsel.boxes, morsel.origin.numbers) = (Vec::new(), RowNumbers::From(morsel.origin.numbers.first()));
        Ok(morsel)
    }
}
