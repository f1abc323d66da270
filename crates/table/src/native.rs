//! GeoArrow's native layouts, which are turned into WKB as they are read.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::BinaryBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::{OffsetBuffer, ScalarBuffer};
use arrow_schema::DataType;
use marquet_flow::{Error, Result};

/// In the order of their WKB codes, each with the depth of its lists.
const ENCODINGS: [(&str, usize); 6] = [
    ("point", 0),
    ("linestring", 1),
    ("polygon", 2),
    ("multipoint", 1),
    ("multilinestring", 2),
    ("multipolygon", 3),
];

pub fn is_native_encoding(name: &str) -> bool {
    ENCODINGS.iter().any(|(known, _)| *known == name)
}

pub fn native_to_wkb(array: &ArrayRef, encoding: &str) -> Result<ArrayRef> {
    let unfit =
        || Error::data(format!("{} is not the layout of the {encoding:?} encoding", array.data_type()));
    let (shape, (_, depth)) =
        (1..).zip(ENCODINGS).find(|(_, (name, _))| *name == encoding).ok_or_else(unfit)?;
    let (mut levels, mut inner) = (Vec::new(), array.clone());
    for _ in 0..depth {
        let (DataType::List(item) | DataType::LargeList(item)) = inner.data_type() else {
            return Err(unfit());
        };
        let list = arrow_cast::cast(&inner, &DataType::List(item.clone()))?.as_list::<i32>().clone();
        levels.push(list.offsets().clone());
        inner = list.values().clone();
    }
    let (names, axes) = axes(&inner).ok_or_else(unfit)?;
    let tag = 1000
        * ["xy", "xyz", "xym", "xyzm"].iter().position(|known| *known == names).ok_or_else(unfit)? as u32;
    let (layout, mut wkb) = (Layout { axes, tag }, Vec::new());
    let mut shapes =
        BinaryBuilder::with_capacity(array.len(), inner.len() * names.len() * 8 + array.len() * 13);
    for row in 0..array.len() {
        wkb.clear();
        shapes.append_option(
            array.is_valid(row).then(|| layout.write(shape, &levels, row, &mut wkb)).map(|()| &wkb),
        );
    }
    Ok(Arc::new(shapes.finish()))
}

/// Numbers, with the step between two of one axis.
type Axis = (ScalarBuffer<f64>, usize);

/// The axes' letters and numbers, from a struct of them or an interleaved list.
fn axes(coordinates: &ArrayRef) -> Option<(String, Vec<Axis>)> {
    let numbers = |values: &ArrayRef| Some(values.as_primitive_opt::<Float64Type>()?.values().clone());
    if let DataType::FixedSizeList(item, width @ 2..=4) = coordinates.data_type() {
        let (all, width) = (numbers(coordinates.as_fixed_size_list().values())?, *width as usize);
        let names = if item.name() == "xym" { "xym" } else { &"xyzm"[..width] };
        let from = |axis: usize| all.slice(axis.min(all.len()), all.len().saturating_sub(axis));
        return Some((names.into(), (0..width).map(|axis| (from(axis), width)).collect()));
    }
    let named = ["x", "y", "z", "m"]
        .into_iter()
        .filter_map(|name| Some((name, coordinates.as_struct_opt()?.column_by_name(name)?)));
    named.map(|(name, values)| Some((name, (numbers(values)?, 1)))).collect()
}

struct Layout {
    axes: Vec<Axis>,
    /// What ISO adds to type codes for these axes.
    tag: u32,
}

impl Layout {
    fn write(&self, shape: u32, levels: &[OffsetBuffer<i32>], index: usize, out: &mut Vec<u8>) {
        out.push(1);
        out.extend_from_slice(&(shape + self.tag).to_le_bytes());
        match shape {
            1..=3 => self.write_body(levels, index, out),
            _ => counted(&levels[0], index, out)
                .for_each(|member| self.write(shape - 3, &levels[1..], member, out)),
        }
    }

    fn write_body(&self, levels: &[OffsetBuffer<i32>], index: usize, out: &mut Vec<u8>) {
        match levels {
            [] => self
                .axes
                .iter()
                .for_each(|(numbers, step)| out.extend_from_slice(&numbers[index * step].to_le_bytes())),
            [level, inner @ ..] => {
                counted(level, index, out).for_each(|item| self.write_body(inner, item, out))
            }
        }
    }
}

/// Writes how many items a list has, and returns them.
fn counted(level: &OffsetBuffer<i32>, index: usize, out: &mut Vec<u8>) -> Range<usize> {
    out.extend_from_slice(&(level[index + 1] - level[index]).to_le_bytes());
    level[index] as usize..level[index + 1] as usize
}
