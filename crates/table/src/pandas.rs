//! Keeps true what pandas recorded of a table.

use arrow_schema::{DataType, Fields};
use serde_json::Value;

pub const PANDAS_KEY: &str = "pandas";

/// The key without the columns that are gone, and without the dtypes of those whose type has changed, which pandas
/// would cast back.
pub fn current_pandas_key(text: &str, fields: &Fields) -> Option<String> {
    let mut key: Value = serde_json::from_str(text).ok()?;
    let type_of = |name: &Value| Some(fields.find(name.as_str()?)?.1.data_type());
    key.get_mut("columns")?.as_array_mut()?.retain_mut(|column| {
        let Some(data_type) = type_of(&column["field_name"]) else { return false };
        let is_text = matches!(column["numpy_type"].as_str(), Some("str" | "string"));
        let recorded = if is_text { Some("unicode") } else { column["pandas_type"].as_str() };
        if recorded.is_some_and(|recorded| has_changed(recorded, data_type)) {
            (column["pandas_type"], column["numpy_type"]) = ("object".into(), "object".into());
        }
        true
    });
    // pandas itself ignores a range index whose length no longer fits.
    key.get_mut("index_columns")?
        .as_array_mut()?
        .retain(|index| index.is_object() || type_of(index).is_some());
    Some(key.to_string())
}

fn has_changed(recorded: &str, data_type: &DataType) -> bool {
    match recorded {
        "bool" => *data_type != DataType::Boolean,
        "unicode" => !data_type.is_string(),
        number if ["int", "uint", "float"].iter().any(|kind| number.starts_with(kind)) => {
            !data_type.to_string().eq_ignore_ascii_case(number)
        }
        _ => false,
    }
}
