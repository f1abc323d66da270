use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow_cast::display::FormatOptions;
use arrow_cast::{CastOptions, cast, cast_with_options};
use arrow_schema::{DataType, TimeUnit};
use marquet_flow::{Error, Result};
use marquet_table::{canonical, excerpt};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const NULL_MARKER: &str = "__HIVE_DEFAULT_PARTITION__";
/// As pyarrow and DuckDB escape.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// The longest name that file systems take.
const MOST_NAME_BYTES: usize = 255;

/// A key's name and its value, which is `None` for null.
pub type Key = (String, Option<String>);

/// The keys in a path of directories. Each is split at its first `=` and decoded once; `+` is not a space.
pub fn keys_in(directories: &str) -> Vec<Key> {
    let decoded =
        |text: &str| percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), String::from);
    let pairs = directories
        .split('/')
        .filter_map(|directory| directory.split_once('='))
        .filter(|(name, _)| !name.is_empty());
    pairs.map(|(name, value)| (decoded(name), (value != NULL_MARKER).then(|| decoded(value)))).collect()
}

pub fn directories_of(file: &str) -> &str {
    file.rsplit_once('/').map_or("", |(directories, _)| directories)
}

/// The values as integers or dates if they all print back as they are spelled, so that `04` stays text.
pub fn narrowest<'a>(values: impl IntoIterator<Item = Option<&'a str>>) -> ArrayRef {
    let text: ArrayRef = Arc::new(values.into_iter().collect::<StringArray>());
    let read_as = |data_type| {
        cast(&text, data_type)
            .ok()
            .filter(|typed| cast(typed, &DataType::Utf8).is_ok_and(|back| back == Arc::clone(&text)))
    };
    let typed = [DataType::Int64, DataType::Date32]
        .iter()
        .filter(|_| text.null_count() < text.len())
        .find_map(read_as);
    typed.unwrap_or(text.clone())
}

/// The directory for each row of keys.
pub fn directories_for(keys: &RecordBatch) -> Result<Vec<String>> {
    let mut directories = vec![String::new(); keys.num_rows()];
    for (level, (field, values)) in keys.schema_ref().fields().iter().zip(keys.columns()).enumerate() {
        let name =
            format!("{}{}=", if level == 0 { "" } else { "/" }, utf8_percent_encode(field.name(), ESCAPED));
        let text = spelled(values).map_err(|error| error.in_column(field.name()))?;
        for (directory, value) in directories.iter_mut().zip(text.as_string::<i32>()) {
            let start = directory.len() + usize::from(level > 0);
            directory.push_str(&name);
            match value {
                None => directory.push_str(NULL_MARKER),
                Some(NULL_MARKER) => directory.extend(["%5F", &NULL_MARKER[1..]]),
                Some(value) => directory.extend(utf8_percent_encode(value, ESCAPED)),
            }
            if directory.len() - start > MOST_NAME_BYTES {
                let cause = format!(
                    "{} makes a directory name of over {MOST_NAME_BYTES} bytes",
                    excerpt(value.unwrap_or_default())
                );
                return Err(Error::data(cause)
                    .in_column(field.name())
                    .with_hint("Partition by something shorter"));
            }
        }
    }
    Ok(directories)
}

/// The values as text that reads back as the same values. Times are spelled as pyarrow spells them.
fn spelled(values: &ArrayRef) -> Result<ArrayRef> {
    let values = canonical(values.clone());
    let text = match values.data_type() {
        plain if plain.is_string() || plain.is_integer() => return Ok(cast(&values, &DataType::Utf8)?),
        DataType::Timestamp(unit, zone) => {
            let fraction = match unit {
                TimeUnit::Second => "",
                TimeUnit::Millisecond => "%.3f",
                TimeUnit::Microsecond => "%.6f",
                TimeUnit::Nanosecond => "%.9f",
            };
            let format = format!("%Y-%m-%d %H:%M:%S{fraction}{}", if zone.is_some() { "Z" } else { "" });
            let options = CastOptions {
                safe: false,
                format_options: FormatOptions::new().with_timestamp_format(Some(&format)),
            };
            let clock = cast(&cast(&values, &DataType::Int64)?, &DataType::Timestamp(*unit, None))?;
            cast_with_options(&clock, &DataType::Utf8, &options)?
        }
        _ => cast(&values, &DataType::Utf8)?,
    };
    if cast(&text, values.data_type())? != values {
        return Err(Error::data("a value is too extreme to be read back from a directory's name"));
    }
    Ok(text)
}
