//! Brings arrays to a wider or a narrower schema without changing a value.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, FixedSizeListArray, GenericListArray, MapArray, OffsetSizeTrait, RecordBatch,
    RecordBatchOptions, StructArray, new_null_array,
};
use arrow_cast::display::array_value_to_string;
use arrow_cast::{CastOptions, cast, cast_with_options};
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use marquet_flow::{Error, Result};

use crate::geometry::native_encoding;
use crate::json::{Encoder, Marks, StandIn, Style, is_json_text};
use crate::unite::wider_scalar;
use crate::{Morsel, Stage, native_to_wkb};

/// Gives every morsel this schema.
pub struct Conform(pub SchemaRef);

impl Stage for Conform {
    fn apply(&self, mut morsel: Morsel) -> Result<Morsel> {
        morsel.batch =
            conform_batch(&morsel.batch, &self.0).map_err(|error| error.in_file(&morsel.origin.name))?;
        morsel.boxes.retain(|boxes| self.0.column_with_name(boxes.column()).is_some());
        Ok(morsel)
    }
}

/// Matches columns by name at every depth, drops those not in `schema`, fills in missing ones with nulls, and
/// widens the rest. A value that the wider type would round is an error.
pub fn conform_batch(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    if Arc::ptr_eq(batch.schema_ref(), schema) {
        return Ok(batch.clone());
    }
    let columns =
        conform_children(batch.schema_ref().fields(), batch.columns(), schema.fields(), batch.num_rows())?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

/// `field` with each type, at any depth, for which `replacement` has another.
pub fn map_types(field: &FieldRef, replacement: &dyn Fn(&DataType) -> Option<DataType>) -> FieldRef {
    let mapped = |child| map_types(child, replacement);
    let data_type = replacement(field.data_type()).unwrap_or_else(|| match field.data_type() {
        DataType::Struct(children) => DataType::Struct(children.iter().map(mapped).collect()),
        DataType::List(item) => DataType::List(mapped(item)),
        DataType::LargeList(item) => DataType::LargeList(mapped(item)),
        DataType::FixedSizeList(item, length) => DataType::FixedSizeList(mapped(item), *length),
        DataType::Map(entries, sorted) => DataType::Map(mapped(entries), *sorted),
        other => other.clone(),
    });
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// A schema with other fields, and the same footer keys.
pub fn with_fields(schema: &Schema, fields: impl Into<Fields>) -> Schema {
    Schema::new(fields).with_metadata(schema.metadata().clone())
}

/// A slice of a view keeps all its buffers alive.
pub fn without_views(data_type: &DataType) -> Option<DataType> {
    match data_type {
        DataType::Utf8View => Some(DataType::Utf8),
        DataType::BinaryView => Some(DataType::Binary),
        _ => None,
    }
}

/// A dictionary type with keys of 32 bits, if its own are narrower.
pub fn with_wide_keys(data_type: &DataType) -> Option<DataType> {
    let DataType::Dictionary(keys, values) = data_type else { return None };
    (keys.primitive_width() < Some(4)).then(|| DataType::Dictionary(DataType::Int32.into(), values.clone()))
}

fn conform_children(
    fields: &Fields,
    arrays: &[ArrayRef],
    target: &Fields,
    rows: usize,
) -> Result<Vec<ArrayRef>> {
    let mut by_name: Option<HashMap<&String, usize>> = None;
    let conform_child = |(index, field): (usize, &FieldRef)| {
        let index = match fields.get(index) {
            Some(same_place) if same_place.name() == field.name() => Some(index),
            _ => by_name
                .get_or_insert_with(|| fields.iter().map(|field| field.name()).zip(0..).collect())
                .get(field.name())
                .copied(),
        };
        let conformed =
            match index.map(|index| (&arrays[index], &fields[index], native_encoding(&fields[index]))) {
                Some((array, _, Some(encoding))) if *field.data_type() == DataType::Binary => {
                    native_to_wkb(array, encoding)
                }
                Some((array, own, _)) => conform_field(array, own, field),
                None => Ok(new_null_array(field.data_type(), rows)),
            };
        conformed.map_err(|error| error.in_column(field.name()))
    };
    target.iter().enumerate().map(conform_child).collect()
}

/// Sees to JSON text and stand-ins, of which only fields know.
fn conform_field(array: &ArrayRef, own: &Field, target: &Field) -> Result<ArrayRef> {
    let (wanted, is_blank) = (target.data_type(), array.null_count() == array.len());
    if is_json_text(target) && !is_json_text(own) {
        return Ok(Arc::new(Encoder::new(own, array, Style::Restored)?.texts(array.len())?));
    }
    match wanted {
        _ if wanted == array.data_type() => Ok(array.clone()),
        _ if is_blank && target.is_nullable() => Ok(new_null_array(wanted, array.len())),
        DataType::Struct(_) if Marks::of(own).stand_in == Some(StandIn::Hollow) => conform(
            &(Arc::new(StructArray::new_empty_fields(array.len(), array.nulls().cloned())) as _),
            wanted,
        ),
        _ if is_json_text(own) && !wanted.is_string() => {
            Err(Error::schema(format!("its values are of mixed types, and do not fit {wanted}")))
        }
        _ => conform(array, wanted),
    }
}

fn conform(array: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    Ok(match (array.data_type(), target) {
        (same, _) if same == target => array.clone(),
        (Null, _) => new_null_array(target, array.len()),
        (Dictionary(_, values), _) if !matches!(target, Dictionary(..)) => {
            conform(&cast(array, values)?, target)?
        }
        (Struct(fields), Struct(wanted)) => {
            let children = conform_children(fields, array.as_struct().columns(), wanted, array.len())?;
            Arc::new(StructArray::try_new_with_length(
                wanted.clone(),
                children,
                array.nulls().cloned(),
                array.len(),
            )?)
        }
        (List(item) | FixedSizeList(item, _), List(wanted)) => {
            conform_list::<i32>(&cast(array, &List(item.clone()))?, wanted)?
        }
        (List(item) | LargeList(item) | FixedSizeList(item, _), LargeList(wanted)) => {
            conform_list::<i64>(&cast(array, &LargeList(item.clone()))?, wanted)?
        }
        (FixedSizeList(..), FixedSizeList(wanted, length)) => {
            let values = conform(array.as_fixed_size_list().values(), wanted.data_type())?;
            Arc::new(FixedSizeListArray::try_new(wanted.clone(), *length, values, array.nulls().cloned())?)
        }
        (Map(..), Map(wanted, sorted)) => {
            // Writers differ in what they call the key and the value, so those are matched by position.
            let (map, Struct(fields)) = (array.as_map(), wanted.data_type()) else {
                return Err(Error::internal("a map has no entries"));
            };
            let parts = vec![
                conform(map.keys(), fields[0].data_type())?,
                conform(map.values(), fields[1].data_type())?,
            ];
            let entries = StructArray::try_new(fields.clone(), parts, None)?;
            Arc::new(MapArray::try_new(
                wanted.clone(),
                map.offsets().clone(),
                entries,
                map.nulls().cloned(),
                *sorted,
            )?)
        }
        _ => widen(array, target)?,
    })
}

fn conform_list<O: OffsetSizeTrait>(array: &ArrayRef, item: &FieldRef) -> Result<ArrayRef> {
    let list = array.as_list::<O>();
    let (DataType::List(own) | DataType::LargeList(own)) = list.data_type() else {
        unreachable!("it is a list")
    };
    let values = conform_field(list.values(), own, item)?;
    Ok(Arc::new(GenericListArray::try_new(
        item.clone(),
        list.offsets().clone(),
        values,
        list.nulls().cloned(),
    )?))
}

fn widen(array: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    let lossy = |value: String| {
        Error::schema(format!("{value} does not fit {target}, which the other inputs or the output need"))
    };
    let widened = cast_with_options(array, target, &CastOptions { safe: false, ..CastOptions::default() })
        .map_err(|error| lossy(format!("a value ({error})")))?;
    let source = array.data_type();
    let wider = || wider_scalar(source, target).or_else(|| wider_scalar(target, source));
    let narrows = source.is_primitive() && target.is_primitive() && wider().as_ref() != Some(target);
    if narrows || target.is_floating() && !source.is_floating() {
        let changed = arrow_ord::cmp::distinct(&cast(&widened, array.data_type())?, array)?;
        if let Some(row) = changed.values().set_indices().next() {
            return Err(lossy(array_value_to_string(array, row)?));
        }
    }
    Ok(widened)
}
