//! The values of columns that are not nested.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, Float64Array, StringArray, StructArray, TimestampMicrosecondArray,
    TimestampNanosecondArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, TimeUnit};
use marquet_table::json::CORNERS;
use marquet_table::moment::Moment;

use super::{Flaw, Reader};

pub struct Bytes {
    offsets: Vec<i32>,
    pub data: Vec<u8>,
}

impl Default for Bytes {
    fn default() -> Self {
        Self { offsets: vec![0], data: Vec::new() }
    }
}

impl Bytes {
    #[inline]
    pub fn push(&mut self, text: &str) {
        self.data.extend_from_slice(text.as_bytes());
        self.end_value();
    }

    /// Adds a JSON value without the white space between its parts.
    pub fn push_json(&mut self, json: &[u8]) -> Result<(), Flaw> {
        str::from_utf8(json)
            .map_err(|_| Flaw::new("the text is not valid Unicode; if it is not UTF-8, give --encoding"))?;
        let (mut is_quoted, mut is_escaped) = (false, false);
        self.data.extend(json.iter().filter(|byte| {
            is_quoted ^= **byte == b'"' && !is_escaped;
            is_escaped = **byte == b'\\' && !is_escaped;
            is_quoted || !byte.is_ascii_whitespace()
        }));
        self.end_value();
        Ok(())
    }

    #[inline]
    pub fn end_value(&mut self) {
        self.offsets.push(self.data.len() as i32);
    }

    pub fn pad(&mut self, rows: usize) {
        self.offsets.resize(rows + 1, self.data.len() as i32);
    }

    pub fn of(texts: &StringArray) -> Self {
        Self { offsets: texts.value_offsets().to_vec(), data: texts.value_data().to_vec() }
    }

    pub fn into_binary(self, nulls: Option<NullBuffer>) -> ArrayRef {
        Arc::new(BinaryArray::new(OffsetBuffer::new(self.offsets.into()), self.data.into(), nulls))
    }

    /// # Safety
    /// Values must have come only from [`Bytes::push`], [`Bytes::push_json`] and [`Bytes::of`].
    pub unsafe fn into_text(self, nulls: Option<NullBuffer>) -> ArrayRef {
        // SAFETY: those add whole strings, and an offset after each.
        Arc::new(unsafe {
            StringArray::new_unchecked(
                OffsetBuffer::new_unchecked(self.offsets.into()),
                self.data.into(),
                nulls,
            )
        })
    }
}

/// In microseconds, until a value has finer digits.
pub struct Instants {
    pub ticks: Vec<i64>,
    unit: TimeUnit,
    is_zoned: bool,
    /// Some value is outside the years that nanoseconds reach.
    pub is_wide: bool,
}

impl Instants {
    pub fn new(is_zoned: bool) -> Self {
        Self { ticks: Vec::new(), unit: TimeUnit::Microsecond, is_zoned, is_wide: false }
    }

    /// Returns false if `text` is not such a time, or no unit holds it beside the others.
    pub fn push(&mut self, text: &str) -> bool {
        let is_of_form =
            |moment: &Moment| (moment.form == marquet_table::moment::Form::Zoned) == self.is_zoned;
        let Some(moment) = Moment::read(text.as_bytes()).filter(is_of_form) else { return false };
        if moment.ticks(self.unit).is_none() && moment.is_near() && !self.is_wide {
            self.ticks.iter_mut().for_each(|ticks| *ticks *= 1000);
            self.unit = TimeUnit::Nanosecond;
        }
        let Some(ticks) = moment.ticks(self.unit) else { return false };
        self.is_wide |= !moment.is_near();
        self.ticks.push(ticks);
        true
    }

    pub fn finish(self, nulls: Option<NullBuffer>) -> ArrayRef {
        let zone = self.is_zoned.then_some("UTC");
        match self.unit {
            TimeUnit::Nanosecond => {
                Arc::new(TimestampNanosecondArray::new(self.ticks.into(), nulls).with_timezone_opt(zone))
            }
            _ => Arc::new(TimestampMicrosecondArray::new(self.ticks.into(), nulls).with_timezone_opt(zone)),
        }
    }
}

/// The boxes of STAC items, in the order of [`CORNERS`].
#[derive(Default)]
pub struct Corners(pub Vec<[Option<f64>; 6]>);

impl Corners {
    pub fn push(&mut self, reader: &mut Reader) -> Result<(), Flaw> {
        let (mut numbers, mut next) = (Vec::with_capacity(6), reader.next_array()?);
        while let Some(peek) = next {
            numbers.push(Some(reader.known_float(peek)?));
            next = reader.array_step()?;
        }
        self.0.push(match numbers[..] {
            [xmin, ymin, xmax, ymax] => [xmin, ymin, None, xmax, ymax, None],
            _ => numbers.try_into().map_err(|_| Flaw::new("a bbox must have 4 or 6 numbers"))?,
        });
        Ok(())
    }

    pub fn finish(self, nulls: Option<NullBuffer>) -> ArrayRef {
        let has_z = self.0.iter().any(|corners| corners[2].is_some());
        let kept = CORNERS.into_iter().enumerate().filter(|(_, name)| has_z || !name.starts_with('z'));
        let child = |(index, name): (usize, &str)| {
            let values: Float64Array =
                self.0.iter().map(|corners: &[Option<f64>; 6]| corners[index]).collect();
            (Field::new(name, DataType::Float64, true), Arc::new(values) as ArrayRef)
        };
        let (fields, arrays): (Vec<_>, _) = kept.map(child).unzip();
        Arc::new(StructArray::new(fields.into(), arrays, nulls))
    }
}
