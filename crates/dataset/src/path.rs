use std::sync::Arc;

use arrow_array::{Array, ArrayRef, StringArray};
use arrow_cast::cast;
use arrow_schema::DataType;
use percent_encoding::percent_decode_str;

const NULL_MARKER: &str = "__HIVE_DEFAULT_PARTITION__";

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
