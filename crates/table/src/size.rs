use std::collections::HashSet;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{ArrowDictionaryKeyType, Int32Type};
use arrow_array::{Array, DictionaryArray, OffsetSizeTrait, RecordBatch, downcast_dictionary_array};
use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;

/// An array's own structs, beside its buffers.
const ARRAY_BYTES: usize = 250;

/// The size of the values in `rows`. It adds up row by row, so it does not depend on how rows are batched.
pub fn logical_bytes(array: &dyn Array, rows: Range<usize>) -> usize {
    fn span<O: OffsetSizeTrait>(offsets: &[O], rows: &Range<usize>) -> Range<usize> {
        offsets[rows.start].as_usize()..offsets[rows.end].as_usize()
    }
    let view_bytes =
        |views: &[u128]| views[rows.clone()].iter().map(|view| *view as u32 as usize).sum::<usize>();
    let variable = match array.data_type() {
        DataType::Utf8 => span(array.as_string::<i32>().value_offsets(), &rows).len(),
        DataType::LargeUtf8 => span(array.as_string::<i64>().value_offsets(), &rows).len(),
        DataType::Binary => span(array.as_binary::<i32>().value_offsets(), &rows).len(),
        DataType::LargeBinary => span(array.as_binary::<i64>().value_offsets(), &rows).len(),
        DataType::Utf8View => view_bytes(array.as_string_view().views()),
        DataType::BinaryView => view_bytes(array.as_binary_view().views()),
        DataType::Dictionary(..) => {
            let used = &*array.slice(rows.start, rows.len());
            downcast_dictionary_array!(used => used_bytes(used), _ => 0)
        }
        DataType::FixedSizeBinary(width) => width.as_usize() * rows.len(),
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            logical_bytes(list.values(), span(list.value_offsets(), &rows))
        }
        DataType::LargeList(_) => {
            let list = array.as_list::<i64>();
            logical_bytes(list.values(), span(list.value_offsets(), &rows))
        }
        DataType::Map(..) => {
            logical_bytes(array.as_map().entries(), span(array.as_map().value_offsets(), &rows))
        }
        DataType::FixedSizeList(_, length) => {
            let length = length.as_usize();
            logical_bytes(array.as_fixed_size_list().values(), rows.start * length..rows.end * length)
        }
        DataType::Struct(_) => {
            return array.as_struct().columns().iter().map(|child| logical_bytes(child, rows.clone())).sum();
        }
        DataType::RunEndEncoded(ends, _) if *ends.data_type() == DataType::Int32 && !rows.is_empty() => {
            let runs = array.as_run::<Int32Type>();
            let (first, last) = (runs.get_physical_index(rows.start), runs.get_physical_index(rows.end - 1));
            return logical_bytes(runs.values(), first..last + 1) + 4 * (last + 1 - first);
        }
        DataType::Boolean | DataType::Null => return rows.len(),
        other => return other.primitive_width().unwrap_or(8) * rows.len(),
    };
    variable + 4 * rows.len()
}

/// The size of the values that the keys stand for.
fn used_bytes<K: ArrowDictionaryKeyType>(array: &DictionaryArray<K>) -> usize {
    fn of_text<O: OffsetSizeTrait>(offsets: &[O], key: usize) -> usize {
        4 + offsets[key + 1].as_usize() - offsets[key].as_usize()
    }
    let (keys, values) = (array.keys().iter().flatten().map(ArrowNativeType::as_usize), array.values());
    match (values.as_string_opt::<i32>(), values.as_string_opt::<i64>()) {
        (Some(text), _) => keys.map(|key| of_text(text.value_offsets(), key)).sum(),
        (_, Some(text)) => keys.map(|key| of_text(text.value_offsets(), key)).sum(),
        _ => keys.map(|key| logical_bytes(values, key..key + 1)).sum(),
    }
}

/// The most rows, up to `most`, whose `size` is within `bytes`. `size` gives that of the first so many rows.
pub fn rows_within(most: usize, bytes: usize, size: impl Fn(usize) -> usize) -> usize {
    if size(most) <= bytes {
        return most;
    }
    let (mut fits, mut exceeds) = (0, most);
    while exceeds - fits > 1 {
        let middle = fits.midpoint(exceeds);
        *if size(middle) <= bytes { &mut fits } else { &mut exceeds } = middle;
    }
    fits
}

/// The memory that a batch keeps alive. An allocation that several arrays share counts once, and a
/// slice of a much larger batch counts for little more than its own part.
pub fn held_bytes(batch: &RecordBatch) -> usize {
    let mut pending: Vec<_> = batch.columns().iter().map(|column| column.to_data()).collect();
    let (mut seen, mut arrays, mut bytes) = (HashSet::new(), 0, 0);
    while let Some(data) = pending.pop() {
        let buffers = data.buffers().iter().chain(data.nulls().map(|nulls| nulls.buffer()));
        let unseen = buffers.filter(|buffer| seen.insert(buffer.data_ptr()));
        arrays += 1;
        bytes += unseen.map(|buffer| buffer.capacity().max(buffer.len())).sum::<usize>();
        pending.extend_from_slice(data.child_data());
    }
    let own: usize = batch.columns().iter().map(|column| logical_bytes(column, 0..column.len())).sum();
    arrays * ARRAY_BYTES + bytes.min(own + own / 2)
}
