//! Builds one column from the values that a file holds, which need not be of the type that it declares.

use std::io::Write;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, Float64Array, Int64Array, StringArray, UInt64Array};
use arrow_buffer::{NullBufferBuilder, OffsetBuffer};
use arrow_cast::cast;
use arrow_schema::{DataType, TimeUnit};
use marquet_flow::{Error, Result};
use marquet_table::moment::{Form, Moment};

/// The first rows may be far from typical.
const MOST_RESERVED: usize = 4 << 20;

#[derive(Debug, Clone, Copy)]
pub enum Cell<'a> {
    Null,
    Integer(i64),
    Unsigned(u64),
    Float(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

pub fn timestamp(is_zoned: bool) -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, is_zoned.then(|| "UTC".into()))
}

/// The types that a column of this type may widen to, in order.
pub fn wider_than(data_type: &DataType) -> Vec<DataType> {
    use DataType::*;
    let chain = match data_type {
        Date32 | Timestamp(..) => vec![timestamp(false), timestamp(true), Utf8, Binary],
        Float32 => vec![Float64, Utf8, Binary],
        _ => vec![Int64, Float64, Utf8, Binary],
    };
    let own = chain.iter().position(|known| known == data_type);
    chain[own.map_or(0, |own| own + 1)..].to_vec()
}

enum Target {
    Integer(RangeInclusive<i64>),
    Unsigned,
    Float { is_single: bool },
    Date,
    Timestamp(TimeUnit, bool),
    Text,
    Binary,
}

pub struct Builder {
    data_type: DataType,
    target: Target,
    /// The bits of each number, or where each text ends.
    words: Vec<u64>,
    bytes: Vec<u8>,
    nulls: NullBufferBuilder,
}

impl Builder {
    pub fn new(data_type: &DataType) -> Result<Self> {
        use DataType::*;
        let bits = 8 * data_type.primitive_width().unwrap_or(0) as u32;
        let target = match data_type {
            Boolean => Target::Integer(0..=1),
            Int8 | Int16 | Int32 | Int64 => {
                Target::Integer(i64::MIN >> (64 - bits)..=i64::MAX >> (64 - bits))
            }
            UInt8 | UInt16 | UInt32 => Target::Integer(0..=(1 << bits) - 1),
            UInt64 => Target::Unsigned,
            Float32 | Float64 => Target::Float { is_single: bits == 32 },
            Date32 => Target::Date,
            Timestamp(unit @ (TimeUnit::Microsecond | TimeUnit::Nanosecond), zone) => {
                Target::Timestamp(*unit, zone.is_some())
            }
            Utf8 => Target::Text,
            Binary => Target::Binary,
            other => return Err(Error::usage(format!("a field of this format cannot be read as {other}"))),
        };
        Ok(Self {
            data_type: data_type.clone(),
            target,
            words: Vec::new(),
            bytes: Vec::new(),
            nulls: NullBufferBuilder::new(0),
        })
    }

    pub fn rows(&self) -> usize {
        self.words.len()
    }

    pub fn bytes(&self) -> usize {
        8 * self.words.len() + self.bytes.len()
    }

    pub fn reserve(&mut self, rows: usize) {
        self.words.reserve(rows);
    }

    /// Makes room for the reserved rows, if their values are about as long as those so far.
    pub fn reserve_bytes(&mut self) {
        let expected = self.bytes.len() * (self.words.capacity() - self.rows()) / self.rows();
        self.bytes.reserve((expected + expected / 8).min(MOST_RESERVED));
    }

    /// Adds a null in its place, and returns false, if the type cannot hold the value unchanged.
    #[inline(always)]
    pub fn push(&mut self, cell: Cell) -> bool {
        let word = self.word(cell);
        self.words.push(word.unwrap_or(self.bytes.len() as u64));
        self.nulls.append(word.is_some());
        word.is_some() || matches!(cell, Cell::Null)
    }

    /// Adds what `write` appends, unless it returns false.
    #[inline]
    pub fn push_with<E>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<bool, E>) -> Result<(), E> {
        let start = self.bytes.len();
        let written = write(&mut self.bytes);
        let is_valid = matches!(written, Ok(true));
        self.bytes.truncate(if is_valid { usize::MAX } else { start });
        self.words.push(self.bytes.len() as u64);
        self.nulls.append(is_valid);
        written.map(drop)
    }

    #[inline(always)]
    fn word(&mut self, cell: Cell) -> Option<u64> {
        let whole =
            |float: f64| Some(float as i64).filter(|whole| *whole as f64 == float && float.abs() < 9e18);
        let word = match (&self.target, cell) {
            (_, Cell::Null) => return None,
            (Target::Integer(range), Cell::Integer(value)) => range.contains(&value).then_some(value)? as u64,
            (Target::Integer(range), Cell::Float(value)) => {
                whole(value).filter(|value| range.contains(value))? as u64
            }
            (Target::Unsigned, Cell::Unsigned(value)) => value,
            (Target::Unsigned, Cell::Integer(value)) => value.try_into().ok()?,
            (Target::Float { is_single }, Cell::Float(value)) => {
                (!is_single || f64::from(value as f32) == value || value.is_nan()).then_some(value)?.to_bits()
            }
            (Target::Float { is_single }, Cell::Integer(value)) => {
                let float = if *is_single { f64::from(value as f32) } else { value as f64 };
                (float as i128 == i128::from(value)).then_some(float)?.to_bits()
            }
            (Target::Date, Cell::Text(text)) => i64::from(Moment::read(text.as_bytes())?.days()?) as u64,
            (Target::Timestamp(unit, is_zoned), Cell::Text(text)) => Moment::read(text.as_bytes())
                .filter(|moment| (moment.form == Form::Zoned) == *is_zoned)?
                .ticks(*unit)? as u64,
            (Target::Text, Cell::Bytes(_)) => return None,
            (Target::Text | Target::Binary, _) => {
                match cell {
                    Cell::Text(text) => self.bytes.extend_from_slice(text.as_bytes()),
                    Cell::Bytes(bytes) => self.bytes.extend_from_slice(bytes),
                    other => write!(self.bytes, "{other}").ok()?,
                }
                self.bytes.len() as u64
            }
            _ => return None,
        };
        Some(word)
    }

    pub fn finish(mut self) -> Result<ArrayRef> {
        let (nulls, words) = (self.nulls.finish(), arrow_buffer::Buffer::from_vec(self.words));
        let offsets = || -> Result<_> {
            i32::try_from(self.bytes.len()).map_err(|_| Error::data("a value is larger than 2 GB"))?;
            Ok(OffsetBuffer::new(
                [0].into_iter().chain(words.typed_data::<u64>().iter().map(|end| *end as i32)).collect(),
            ))
        };
        let array: ArrayRef = match self.target {
            Target::Text => Arc::new(StringArray::try_new(offsets()?, self.bytes.into(), nulls)?),
            Target::Binary => Arc::new(BinaryArray::try_new(offsets()?, self.bytes.into(), nulls)?),
            Target::Float { .. } => Arc::new(Float64Array::new(words.into(), nulls)),
            Target::Unsigned => Arc::new(UInt64Array::new(words.into(), nulls)),
            _ => Arc::new(Int64Array::new(words.into(), nulls)),
        };
        Ok(cast(&array, &self.data_type)?)
    }
}

impl std::fmt::Display for Cell<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Unsigned(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Text(text) => f.write_str(text),
            Self::Bytes(bytes) => write!(f, "{}", bytes.escape_ascii()),
        }
    }
}
