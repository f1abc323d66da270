use std::str::FromStr;
use std::sync::Arc;

use arrow_schema::{DECIMAL128_MAX_PRECISION, DataType, TimeUnit};
use marquet_flow::{Error, Result};
use marquet_table::Settled;
use serde::{Deserialize, Serialize};

use crate::{DateFormat, Mark};

/// How to read delimited text.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TextOptions {
    /// A label such as `latin-1` or `shift_jis`. A byte-order mark wins over it; the default is UTF-8.
    pub encoding: Option<String>,
    /// By default, what the file's name and header suggest.
    pub delimiter: Option<Delimiter>,
    /// By default `"`, except in a tab-separated file whose quotes turn out to be data.
    pub quote: Option<Quote>,
    /// The first record is data, and the columns are named `column_1` and so on.
    pub no_header: bool,
    /// Lines to skip before the header. By default a title is found.
    pub skip_rows: Option<u64>,
    pub decimal_mark: Option<Mark>,
    pub date_format: Option<DateFormat>,
    /// Fields that mean null in every column, beside the empty one.
    pub null: Vec<String>,
    /// Columns whose type is given, not inferred.
    pub types: Vec<(String, ColumnType)>,
    /// The dataset that the rows are added to, whose types stand.
    pub settled: Option<Arc<Settled>>,
    /// The size of the pieces that workers parse. It never changes the result.
    pub chunk_bytes: Option<usize>,
}

/// The ASCII character between fields. `tab` and `\t` spell a tab.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delimiter(pub(crate) u8);

impl Delimiter {
    pub const COMMA: Self = Self(b',');
    pub const TAB: Self = Self(b'\t');
}

/// The ASCII character around fields, or `none`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quote(pub(crate) Option<u8>);

fn punctuation(text: &str) -> Result<u8> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !byte.is_ascii_alphanumeric() && !b"\r\n\0".contains(&byte) => Ok(byte),
        _ => Err(Error::usage(format!("{text:?} is not one ASCII character other than a letter or digit"))),
    }
}

impl FromStr for Delimiter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        punctuation(text).map(Self)
    }
}

impl FromStr for Quote {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if matches!(text, "" | "none") {
            Ok(Self(None))
        } else {
            punctuation(text).map(|quote| Self(Some(quote)))
        }
    }
}

/// A type that text can be parsed into, such as `int64`, `text` or `decimal(12,2)`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnType(pub(crate) DataType);

impl ColumnType {
    pub fn data_type(&self) -> &DataType {
        &self.0
    }
}

/// Each type's own name comes first.
fn named_types() -> [(&'static [&'static str], DataType); 17] {
    use DataType::*;
    let timestamp = |unit, zoned: bool| Timestamp(unit, zoned.then(|| "UTC".into()));
    [
        (&["text", "string", "varchar", "utf8", "str"], Utf8),
        (&["boolean", "bool"], Boolean),
        (&["int64", "int", "integer", "bigint"], Int64),
        (&["int32"], Int32),
        (&["int16", "smallint"], Int16),
        (&["int8", "tinyint"], Int8),
        (&["uint64"], UInt64),
        (&["uint32"], UInt32),
        (&["uint16"], UInt16),
        (&["uint8"], UInt8),
        (&["float64", "double", "float"], Float64),
        (&["float32", "real"], Float32),
        (&["date"], Date32),
        (&["timestamp", "datetime"], timestamp(TimeUnit::Microsecond, false)),
        (&["timestamptz"], timestamp(TimeUnit::Microsecond, true)),
        (&["timestamp_ns"], timestamp(TimeUnit::Nanosecond, false)),
        (&["timestamptz_ns"], timestamp(TimeUnit::Nanosecond, true)),
    ]
}

/// The type to parse text as, for a column that is stored as `stored`.
pub(crate) fn parsed_as(stored: &DataType) -> Option<DataType> {
    use DataType::*;
    match stored {
        Dictionary(_, values) => parsed_as(values),
        LargeUtf8 | Utf8View => Some(Utf8),
        Timestamp(unit, zone) => {
            Some(Timestamp((*unit).max(TimeUnit::Microsecond), zone.as_ref().map(|_| "UTC".into())))
        }
        Decimal128(_, 0..) => Some(stored.clone()),
        _ => named_types().into_iter().map(|(_, known)| known).find(|known| known == stored),
    }
}

/// The name by which `--type` knows a type.
pub(crate) fn type_name(data_type: &DataType) -> String {
    match data_type {
        DataType::Decimal128(precision, scale) => format!("decimal({precision},{scale})"),
        _ => named_types()
            .iter()
            .find(|(_, known)| known == data_type)
            .map_or(data_type.to_string(), |(names, _)| names[0].into()),
    }
}

impl FromStr for ColumnType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.to_ascii_lowercase().replace(' ', "");
        let decimal = || {
            let (precision, scale) = name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
            let (precision, scale): (u8, u8) = (precision.parse().ok()?, scale.parse().ok()?);
            let is_valid = (1..=DECIMAL128_MAX_PRECISION).contains(&precision) && scale <= precision;
            is_valid.then_some(DataType::Decimal128(precision, scale as i8))
        };
        let named = named_types().into_iter().find(|(names, _)| names.contains(&name.as_str()));
        named.map(|(_, data_type)| data_type).or_else(decimal).map(Self).ok_or_else(|| {
            let names = named_types().map(|(names, _)| names[0]).join(", ");
            Error::usage(format!("{text:?} is not a type")).with_hint(format!("Use {names} or decimal(P,S)"))
        })
    }
}
