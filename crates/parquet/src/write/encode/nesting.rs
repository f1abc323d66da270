//! The way from a nested column to one of its leaves, and the repetition and definition levels along it.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Int32Array, ListArray, StructArray};
use arrow_cast::cast;
use arrow_schema::{DataType, Field};
use arrow_select::take::take;
use marquet_flow::Result;

use super::bits;

/// Each step comes with whether the field that it leads to is nullable. The first leads to the column.
#[derive(Clone, Default)]
pub struct Nesting(Vec<(Step, bool)>);

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Column,
    Child(usize),
    Items,
}

impl Nesting {
    /// Each leaf of a column with its type, in the file's order.
    pub fn leaves(column: &Field) -> Vec<(Self, &DataType)> {
        Self::default().through(Step::Column, column)
    }

    fn through(mut self, step: Step, field: &Field) -> Vec<(Self, &DataType)> {
        self.0.push((step, field.is_nullable()));
        match field.data_type() {
            DataType::Struct(children) if !children.is_empty() => {
                let of = |(index, child): (usize, _)| self.clone().through(Step::Child(index), child);
                children.iter().map(AsRef::as_ref).enumerate().flat_map(of).collect()
            }
            DataType::List(item)
            | DataType::LargeList(item)
            | DataType::FixedSizeList(item, _)
            | DataType::Map(item, _) => self.through(Step::Items, item),
            leaf => vec![(self, leaf)],
        }
    }

    pub fn is_flat(&self) -> bool {
        self.0.len() == 1
    }

    /// The greatest repetition and definition levels.
    pub fn most_levels(&self) -> (usize, usize) {
        let lists = self.0.iter().filter(|(step, _)| *step == Step::Items).count();
        (lists, lists + self.0.iter().filter(|(_, is_nullable)| *is_nullable).count())
    }

    /// The column as structs of one child and plain lists, with nothing but this leaf in them.
    pub fn alone(&self, column: &ArrayRef) -> Result<ArrayRef> {
        fn below(steps: &[(Step, bool)], array: &ArrayRef) -> Result<ArrayRef> {
            let [(step, _), rest @ ..] = steps else { return Ok(array.clone()) };
            let field = |inner: &ArrayRef| Arc::new(Field::new("", inner.data_type().clone(), true));
            let (offsets, items) = match (step, array.data_type()) {
                (Step::Child(index), _) => {
                    let child = below(rest, array.as_struct().column(*index))?;
                    let fields = [field(&child)].into();
                    return Ok(Arc::new(StructArray::try_new(fields, vec![child], array.nulls().cloned())?));
                }
                (_, DataType::LargeList(item) | DataType::FixedSizeList(item, _)) => {
                    return below(steps, &cast(array, &DataType::List(item.clone()))?);
                }
                (_, DataType::Map(..)) => {
                    (array.as_map().offsets(), Arc::new(array.as_map().entries().clone()) as _)
                }
                _ => (array.as_list::<i32>().offsets(), array.as_list::<i32>().values().clone()),
            };
            let items = below(rest, &items)?;
            Ok(Arc::new(ListArray::try_new(field(&items), offsets.clone(), items, array.nulls().cloned())?))
        }
        below(&self.0[1..], column)
    }

    /// Appends the levels of a page from [`Nesting::alone`]. Returns their number, and the values that are present.
    pub fn write_levels(&self, page: &ArrayRef, out: &mut Vec<u8>) -> Result<(usize, ArrayRef)> {
        // A place is an index into `array`, or the complement of the level at which its way has ended.
        let (mut places, mut repetitions) = (Vec::from_iter(0..page.len() as i32), Vec::new());
        let (mut array, mut defined, mut repeated) = (page, 0, 0);
        for (step, is_nullable) in &self.0 {
            match step {
                Step::Column => {}
                Step::Child(_) => array = array.as_struct().column(0),
                Step::Items => {
                    let list = array.as_list::<i32>();
                    repetitions.resize(places.len(), 0);
                    (places, repetitions) = items_of(list, &places, &repetitions, defined, repeated + 1);
                    (array, defined, repeated) = (list.values(), defined + 1, repeated + 1);
                }
            }
            if let Some(nulls) = array.nulls().filter(|nulls| *is_nullable && nulls.null_count() > 0) {
                let are_null =
                    places.iter_mut().filter(|place| **place >= 0 && nulls.is_null(**place as usize));
                are_null.for_each(|place| *place = !defined);
            }
            defined += i32::from(*is_nullable);
        }
        let levels = places.len();
        let mut definitions =
            places.iter().map(|place| if *place < 0 { !place } else { defined } as u32).collect();
        bits::levels(&mut repetitions, repeated, out);
        bits::levels(&mut definitions, defined as u32, out);
        if places.iter().fold(0, |signs, place| signs | place) < 0 {
            places.retain(|place| *place >= 0);
        }
        let first = places.first().map_or(0, |first| *first as usize);
        let values = match places.last().is_none_or(|last| *last as usize + 1 == first + places.len()) {
            true => array.slice(first, places.len()),
            false => take(array, &Int32Array::from(places), None)?,
        };
        Ok((levels, values))
    }
}

/// The places and repetition levels after a step into lists that are `defined` so far.
fn items_of(
    lists: &ListArray,
    places: &[i32],
    repetitions: &[u32],
    defined: i32,
    repeated: u32,
) -> (Vec<i32>, Vec<u32>) {
    let offsets = lists.value_offsets();
    let most = places.len() + (offsets[lists.len()] - offsets[0]) as usize;
    let (mut items, mut levels) = (Vec::with_capacity(most), vec![repeated; most]);
    for (place, level) in places.iter().zip(repetitions) {
        levels[items.len()] = *level;
        match usize::try_from(*place).map(|list| offsets[list]..offsets[list + 1]) {
            Ok(own) if own.is_empty() => items.push(!defined),
            Ok(own) => items.extend(own),
            Err(_) => items.push(*place),
        }
    }
    levels.truncate(items.len());
    (items, levels)
}
