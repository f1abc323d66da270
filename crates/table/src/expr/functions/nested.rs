//! Structs, lists and maps.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, BooleanArray, Int64Array, UInt32Array};
use arrow_ord::ord::make_comparator;
use arrow_schema::{DataType, SortOptions};
use arrow_select::nullif::nullif;
use arrow_select::take::take;
use marquet_flow::{Error, Result};

use crate::expr::compare::canonical;
use crate::expr::json_text::as_seen;
use crate::expr::{Expr, Node, cast, coerce};
use crate::{ColumnPath, find_column};

/// `parent.name`. A path from a column stays a column, so that only its leaf is read and its statistics apply.
pub fn child(parent: Expr, name: &str) -> Result<Expr> {
    let DataType::Struct(fields) = &parent.data_type else {
        return Err(Error::schema(format!("{name:?} cannot be taken from {}", parent.data_type))
            .with_hint("Use [1] on a list and ['key'] on a map"));
    };
    let field = find_column(fields, name)?.clone();
    let name = field.name().clone();
    let stored = match &*parent.node {
        Node::Column(path) => {
            Expr::new(Node::Column(ColumnPath([&path.0[..], &[name]].concat())), field.data_type().clone())
        }
        _ => Expr::call(vec![parent], false, move |values| child_values(&values[0], &name))?,
    };
    as_seen(stored, &field)
}

/// A child is null wherever its struct is.
pub fn child_values(parent: &ArrayRef, name: &str) -> Result<ArrayRef> {
    let child = parent
        .as_struct()
        .column_by_name(name)
        .ok_or_else(|| Error::internal(format!("a struct lacks {name:?}")))?;
    match parent.nulls().filter(|_| *child.data_type() != DataType::Null) {
        Some(nulls) => Ok(nullif(child, &BooleanArray::new(!nulls.inner(), None))?),
        None => Ok(child.clone()),
    }
}

pub fn bind(name: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
    use DataType::{List, Map, Struct};
    let Some((first, rest)) = arguments.split_first() else { return Ok(None) };
    cast::unpacked(match (name, &first.data_type, rest) {
        ("element_at" | "struct_extract", Struct(_), [key]) if key.as_text().is_some() => {
            child(first.clone(), key.as_text().unwrap_or_default())?
        }
        ("element_at" | "list_extract", List(_), [index]) if index.data_type.is_integer() => Expr::call(
            vec![first.clone(), cast::implicit(index.clone(), &DataType::Int64)?],
            false,
            |values| nth(&values[0], &values[1]),
        )?,
        ("element_at", Map(..), [key]) => {
            search(first, key, |maps, found| Ok(take(maps.as_map().values(), &found, None)?))?
        }
        ("list_contains" | "list_has" | "array_contains" | "array_has" | "contains", List(_), [item])
        | ("map_contains", Map(..), [item]) => {
            let is_found =
                search(first, item, |_, found| Ok(Arc::new(arrow_arith::boolean::is_not_null(&found)?)))?;
            Expr::call(vec![is_found, first.clone(), item.clone()], false, |values| {
                let nulls =
                    arrow_buffer::NullBuffer::union(values[1].nulls(), values[2].logical_nulls().as_ref());
                Ok(Arc::new(BooleanArray::new(values[0].as_boolean().values().clone(), nulls)))
            })?
        }
        ("len" | "length" | "array_length" | "cardinality", List(_) | Map(..), []) => {
            Expr::call(vec![first.clone()], false, |values| {
                Ok(Arc::new(spans(&values[0]).map(|span| Some(span?.len() as i64)).collect::<Int64Array>()))
            })?
        }
        _ => return Ok(None),
    })
    .map(Some)
}

/// Where each list's items or each map's entries are.
fn spans(containers: &ArrayRef) -> impl Iterator<Item = Option<Range<usize>>> {
    let offsets = containers
        .as_map_opt()
        .map_or_else(|| containers.as_list::<i32>().value_offsets(), |maps| maps.value_offsets());
    (0..containers.len())
        .map(move |row| containers.is_valid(row).then(|| offsets[row] as usize..offsets[row + 1] as usize))
}

/// Counts from 1, or back from the end.
fn nth(lists: &ArrayRef, indexes: &ArrayRef) -> Result<ArrayRef> {
    let place = |(span, index): (Option<Range<usize>>, Option<i64>)| {
        let (mut span, steps) = (span?, index?.unsigned_abs().checked_sub(1)? as usize);
        if index? > 0 { span.nth(steps) } else { span.nth_back(steps) }.map(|place| place as u32)
    };
    let places: UInt32Array = spans(lists).zip(indexes.as_primitive::<Int64Type>()).map(place).collect();
    Ok(take(lists.as_list::<i32>().values(), &places, None)?)
}

/// Finds `wanted` among a list's items or a map's keys, and gives `then` the containers and the places found.
fn search(
    containers: &Expr,
    wanted: &Expr,
    then: fn(&ArrayRef, UInt32Array) -> Result<ArrayRef>,
) -> Result<Expr> {
    let items = |containers: &ArrayRef| {
        containers
            .as_map_opt()
            .map_or_else(|| containers.as_list::<i32>().values(), |maps| maps.keys())
            .clone()
    };
    let item = cast::unpacked(Expr::constant(arrow_array::new_null_array(
        items(&arrow_array::new_empty_array(&containers.data_type)).data_type(),
        1,
    )))?;
    let wanted = coerce::unify(vec![wanted.clone(), item])?.remove(0);
    Expr::call(vec![containers.clone(), wanted], false, move |values| {
        let (items, wanted) = (
            canonical(arrow_cast::cast(&items(&values[0]), values[1].data_type())?),
            canonical(values[1].clone()),
        );
        let compare = make_comparator(&items, &wanted, SortOptions::default())?;
        let find = |(row, span): (usize, Option<Range<usize>>)| {
            span?.find(|item| wanted.is_valid(row) && compare(*item, row).is_eq()).map(|item| item as u32)
        };
        then(&values[0], spans(&values[0]).enumerate().map(find).collect())
    })
}
