//! Our own encoders for leaves of the common types. They take Arrow's buffers as they are, where the
//! parquet crate's writer, which is the reference and handles every other column, works value by value.

mod bits;
mod chunk;
mod dictionary;
mod nesting;
mod numbers;
mod plain;
mod strings;

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_cast::cast;
use arrow_schema::DataType;
use arrow_select::concat::concat;
use arrow_select::filter::filter;
use marquet_flow::Result;
use marquet_table::{logical_bytes, rows_within};
use parquet::basic::{Encoding, Type};

pub use self::chunk::Chunk;
use self::chunk::PageFacts;
pub use self::nesting::Nesting;
use self::numbers::Numbers;
use self::plain::{Booleans, WideDecimals};
use self::strings::Strings;

/// Pages are what a reader can skip within a row group.
pub const PAGE_ROWS: usize = 20_000;
pub const PAGE_BYTES: usize = 1 << 20;

/// The plain encoding of a page's least and greatest value. Text may be cut short, to a wider pair.
#[derive(Debug, Clone, PartialEq)]
pub struct Bounds {
    pub min: Vec<u8>,
    pub max: Vec<u8>,
    pub is_exact: bool,
}

/// What encoding a page's values gave, beside their bytes.
pub struct Encoded {
    pub encoding: Encoding,
    pub bounds: Option<Bounds>,
    pub nans: Option<u64>,
    /// The total length of the values, if they are strings.
    pub text_bytes: Option<u64>,
}

/// Encodes the values of one column chunk, page by page.
trait Values: Send {
    /// Appends the values of `page` that are not null to `out`.
    fn encode(&mut self, page: &dyn Array, out: &mut Vec<u8>) -> Encoded;

    /// Says about how many values the group has, which counts until the first of them is encoded.
    fn expect(&mut self, _values: usize) {}

    /// Offers the values of an Arrow dictionary, whose order readers take for that of the categories.
    fn set_categories(&mut self, _categories: &dyn Array) {}

    /// What is kept in memory from one page to the next.
    fn held_bytes(&self) -> usize {
        0
    }

    /// The number of entries and their plain encoding, if any page used a dictionary.
    fn dictionary(&self) -> Option<(usize, Vec<u8>)> {
        None
    }
}

/// One leaf column of one row group.
pub struct LeafEncoder {
    values: Box<dyn Values>,
    /// The type that pages are cast to first, if it is not their own.
    stored_as: Option<DataType>,
    /// `None` if the pages are the leaf's own values.
    nesting: Option<Nesting>,
    rows: usize,
    chunk: Chunk,
    page: Vec<u8>,
}

impl LeafEncoder {
    /// `None` if the column is not one of ours. `rows` is about how many the group will have. Geometry
    /// `is_opaque`: its values are neither compared nor looked up.
    pub fn new(data_type: &DataType, chunk: Chunk, rows: usize, is_opaque: bool) -> Option<Self> {
        use DataType::*;
        let plain_type = if let Dictionary(_, values) = data_type { values } else { data_type };
        let (values, stored_as): (Box<dyn Values>, _) = match (plain_type, chunk.physical_type()) {
            (Boolean, _) => (Box::new(Booleans), Boolean),
            (Int8 | Int16 | UInt8 | UInt16, _) => (Box::new(Numbers::<i32>::new(rows)), Int32),
            (Int32 | Date32 | Time32(_), Type::INT32) => {
                (Box::new(Numbers::<i32>::new(rows)), plain_type.clone())
            }
            (Int64 | Timestamp(..) | Time64(_) | Duration(_), Type::INT64) => {
                (Box::new(Numbers::<i64>::new(rows)), plain_type.clone())
            }
            (UInt32, _) => (Box::new(Numbers::<u32>::new(rows)), UInt32),
            (UInt64, _) => (Box::new(Numbers::<u64>::new(rows)), UInt64),
            (Decimal128(..), Type::INT32) if data_type == plain_type => {
                (Box::new(Numbers::<i32>::new(rows)), Int32)
            }
            (Decimal128(..), Type::INT64) if data_type == plain_type => {
                (Box::new(Numbers::<i64>::new(rows)), Int64)
            }
            (Decimal128(..), _) if data_type == plain_type => {
                (Box::new(WideDecimals(chunk.width())), data_type.clone())
            }
            (Float32, _) => (Box::new(Numbers::<f32>::new(rows)), Float32),
            (Float64, _) => (Box::new(Numbers::<f64>::new(rows)), Float64),
            (Utf8 | LargeUtf8 | Utf8View, _) => (Box::new(Strings::new(rows, is_opaque)), Utf8),
            (Binary | LargeBinary | BinaryView, _) => (Box::new(Strings::new(rows, is_opaque)), Binary),
            _ => return None,
        };
        let stored_as = Some(stored_as).filter(|stored_as| stored_as != data_type);
        Some(Self { values, stored_as, nesting: None, rows, chunk, page: Vec::new() })
    }

    /// The same for a leaf of a column that may be nested.
    pub fn within(nesting: Nesting, data_type: &DataType, chunk: Chunk, rows: usize) -> Option<Self> {
        let is_ours =
            nesting.most_levels() == chunk.most_levels() && !matches!(data_type, DataType::Dictionary(..));
        let leaf = Self::new(data_type, chunk, rows, false)?;
        if nesting.is_flat() {
            Some(leaf)
        } else {
            is_ours.then_some(Self { nesting: Some(nesting), ..leaf })
        }
    }

    fn stored(&self, values: &ArrayRef) -> Result<ArrayRef> {
        // A decimal is stored as its digits, which a cast would divide by its scale.
        Ok(match (&self.stored_as, values.as_primitive_opt::<Decimal128Type>()) {
            (None, _) => values.clone(),
            (Some(DataType::Int32), Some(digits)) => Arc::new(digits.unary::<_, Int32Type>(|all| all as i32)),
            (Some(_), Some(digits)) => Arc::new(digits.unary::<_, Int64Type>(|all| all as i64)),
            (Some(stored_as), None) => cast(values, stored_as)?,
        })
    }

    /// Encodes consecutive slices of the column. Pages are cut by the rows alone, wherever the slices end.
    /// Each slice is let go once it is encoded, so that later pages take its memory.
    pub fn write(&mut self, slices: Vec<ArrayRef>) -> Result<()> {
        if let Some(first) = slices.first().and_then(|first| first.as_any_dictionary_opt()) {
            self.values.set_categories(&self.stored(first.values())?);
        }
        let own = |slice| {
            self.nesting.as_ref().map_or_else(|| self.stored(&slice), |nesting| nesting.alone(&slice))
        };
        let mut slices = slices.into_iter().map(own).collect::<Result<VecDeque<_>>>()?;
        while let Some(page) = take_page(&mut slices)? {
            self.page.clear();
            let (rows, mut levels, mut values) = (page.len(), page.len(), page.clone());
            if let Some(nesting) = &self.nesting {
                (levels, values) = nesting.write_levels(&page, &mut self.page)?;
                values = self.stored(&values)?;
                self.values.expect(self.rows * values.len() / rows);
            } else if self.chunk.most_levels().1 > 0 {
                bits::definition_levels(page.nulls(), rows, &mut self.page);
            }
            let encoded = self.values.encode(&values, &mut self.page);
            let nulls = levels - values.len() + values.null_count();
            self.chunk.add_page(&self.page, PageFacts { rows, levels, nulls, encoded })?;
        }
        self.page = Vec::new();
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.chunk.bytes() + self.values.held_bytes()
    }

    pub fn stored_bytes(&self) -> Result<usize> {
        self.chunk.stored_bytes(&self.values.dictionary().unwrap_or_default().1)
    }

    pub fn finish(mut self) -> Result<Chunk> {
        if let Some((entries, page)) = self.values.dictionary() {
            self.chunk.add_dictionary(&page, entries)?;
        }
        Ok(self.chunk)
    }
}

fn take_page(slices: &mut VecDeque<ArrayRef>) -> Result<Option<ArrayRef>> {
    let (mut parts, mut rows, mut bytes) = (Vec::new(), 0, 0);
    while let Some(slice) = slices.pop_front() {
        let size = |rows| logical_bytes(&slice, 0..rows);
        let fitting = rows_within(slice.len().min(PAGE_ROWS - rows), PAGE_BYTES.saturating_sub(bytes), size);
        let taken = fitting.max(usize::from(rows == 0)).min(slice.len());
        (rows, bytes) = (rows + taken, bytes + size(taken));
        parts.push(slice.slice(0, taken));
        if taken < slice.len() {
            slices.push_front(slice.slice(taken, slice.len() - taken));
            break;
        }
    }
    Ok((rows > 0).then(|| concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())).transpose()?)
}

/// `page` without its nulls.
fn present(page: &dyn Array) -> ArrayRef {
    let Some(nulls) = page.nulls().filter(|nulls| nulls.null_count() > 0) else {
        return page.slice(0, page.len());
    };
    let without_nulls = page.to_data().into_builder().nulls(None);
    // SAFETY: the buffers are those of a valid array of a flat type, and the slots that were null are not kept.
    let unmasked = arrow_array::make_array(unsafe { without_nulls.build_unchecked() });
    filter(&unmasked, &BooleanArray::new(nulls.inner().clone(), None))
        .expect("the mask is as long as the page")
}
