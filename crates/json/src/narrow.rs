//! Takes from some STAC items what only the other items in their table needed.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, NullArray, RecordBatch, RecordBatchOptions, StructArray};
use arrow_schema::{DataType, Field, Fields};
use marquet_flow::Result;
use marquet_table::json::{Marks, OWN_BOX, Records, is_json_text};
use marquet_table::{primary_geometry, with_fields};

use crate::build::{Node, Reader};
use crate::columns::place_of;
use crate::rule::{PROJECTED_GEOMETRY, Rule};

/// `batch` without the fields that are null throughout, and with JSON text typed where its values allow that.
pub fn narrowed(batch: &RecordBatch) -> Result<RecordBatch> {
    let (mut rule, geometry) =
        (Rule::of_records(Records::Items), primary_geometry(batch.schema_ref())?.map(|(name, _)| name));
    let (mut fields, mut arrays) = (Vec::new(), Vec::new());
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let is_required =
            [OWN_BOX, "datetime"].contains(&field.name().as_str()) || Some(field.name()) == geometry.as_ref();
        let is_kept = is_required && array.null_count() == array.len()
            || field.name() == PROJECTED_GEOMETRY && is_json_text(field);
        let column = match is_kept {
            true => Some((Field::clone(field), array.clone())),
            false => narrowed_field(field, array, rule.at(place_of(field, Records::Items)))?,
        };
        column.into_iter().for_each(|(field, array)| {
            fields.push(field);
            arrays.push(array);
        });
    }
    let schema = with_fields(batch.schema_ref(), fields);
    Ok(RecordBatch::try_new_with_options(
        schema.into(),
        arrays,
        &RecordBatchOptions::new().with_row_count(Some(batch.num_rows())),
    )?)
}

fn narrowed_field(field: &Field, array: &ArrayRef, rule: &Rule) -> Result<Option<(Field, ArrayRef)>> {
    let marks = Marks::of(field);
    if array.logical_null_count() == array.len() {
        return Ok(marks.shows_null().then(|| {
            (
                marks.put(Field::new(field.name(), DataType::Null, true)),
                Arc::new(NullArray::new(array.len())) as _,
            )
        }));
    }
    let array: ArrayRef = match array.data_type() {
        DataType::Utf8 if is_json_text(field) => {
            return Ok(Some(typed(field, array, rule).unwrap_or_else(|| (field.clone(), array.clone()))));
        }
        DataType::Struct(children) => {
            let narrow = |(child, values): (&Arc<Field>, _)| {
                narrowed_field(child, values, &rule.of_key(child.name()).unwrap_or_default()).transpose()
            };
            let (fields, arrays): (Vec<_>, _) =
                children.iter().zip(array.as_struct().columns()).filter_map(narrow).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(
                Fields::from(fields),
                arrays,
                array.nulls().cloned(),
                array.len(),
            )?)
        }
        DataType::List(item) => {
            let (list, offsets) = (array.as_list::<i32>(), array.as_list::<i32>().value_offsets());
            let items = list.values().slice(offsets[0] as usize, (offsets[list.len()] - offsets[0]) as usize);
            let untyped = || {
                (Field::new(item.name(), DataType::Null, true), Arc::new(NullArray::new(items.len())) as _)
            };
            let (item, items) = narrowed_field(item, &items, &Rule::default())?.unwrap_or_else(untyped);
            let offsets =
                arrow_buffer::OffsetBuffer::new(offsets.iter().map(|offset| offset - offsets[0]).collect());
            Arc::new(ListArray::try_new(item.into(), offsets, items, list.nulls().cloned())?)
        }
        _ => array.clone(),
    };
    Ok(Some((field.clone().with_data_type(array.data_type().clone()), array)))
}

fn typed(field: &Field, texts: &ArrayRef, rule: &Rule) -> Option<(Field, ArrayRef)> {
    let mut node = Node::new(Arc::new(rule.clone()), 2);
    for (row, text) in
        texts.as_string::<i32>().iter().enumerate().filter_map(|(row, text)| Some((row, text?)))
    {
        let mut reader = Reader::new(text.as_bytes());
        let peek = reader.peek().ok()?;
        node.pad(row);
        node.append(&mut reader, peek).ok()?;
    }
    let (own, array) = node.take(field.name(), texts.len(), 0);
    let Marks { null, absent, .. } = Marks::of(field);
    Some((Marks { null, absent, ..Marks::of(&own) }.put(own), array))
}
