//! What `--partition-by` names.

use arrow_schema::{DataType, Field, Fields, Schema};
use marquet_flow::{Error, Result};
use marquet_table::json::is_json_text;
use marquet_table::{AddColumn, Sql};

use crate::footer::{derived_by, key_field};

/// The keys, and the columns that must be computed for them.
pub fn partition_keys(text: &str, schema: &Schema) -> Result<(Fields, Vec<AddColumn>)> {
    let (mut keys, mut added) = (Vec::<Field>::new(), Vec::new());
    for (term, alias) in Sql::parse_named(text)? {
        let value = term.bind(schema)?;
        let unnamed = || {
            Error::usage(format!("the key {term} needs a name")).with_hint(format!("Write {term} AS name"))
        };
        let name = alias.or(term.column(&value)).or_else(|| term.own_name()).ok_or_else(unnamed)?;
        let is_column = term.column(&value).as_ref() == Some(&name);
        let namesake = schema
            .fields()
            .iter()
            .find(|field| *field.name() == name || !is_column && field.name().eq_ignore_ascii_case(&name));
        if is_column && namesake.is_some_and(|field| is_json_text(field)) {
            return Err(Error::schema("its values are of mixed types, which directories cannot tell apart")
                .in_column(&name)
                .with_hint(format!("Keep it, and name a copy as text: {term} AS name")));
        }
        let expression =
            if is_column { namesake.and_then(|field| derived_by(field)) } else { Some(term.to_string()) };
        // A key that an earlier write computed is not data, and may be computed again.
        if let Some(taken) =
            namesake.filter(|field| !is_column && (derived_by(field).is_none() || *field.name() != name))
        {
            return Err(Error::usage(format!(
                "the key {term} would be named {name:?}, but {:?} is a column",
                taken.name()
            ))
            .with_hint(format!("Name it otherwise: {term} AS name")));
        }
        if keys.iter().any(|key| key.name().eq_ignore_ascii_case(&name)) {
            return Err(
                Error::usage(format!("two keys are named {name:?}")).with_hint("Rename one: EXPR AS name")
            );
        }
        if name.is_empty() || name.starts_with(['_', '.']) {
            return Err(Error::usage(format!("other tools would skip directories of a key named {name:?}"))
                .with_hint(format!("Name it otherwise: {term} AS name")));
        }
        keys.push(key_field(
            &name,
            key_type(&value.data_type).map_err(|error| error.in_column(&name))?,
            expression,
        ));
        added.extend((!is_column).then_some(AddColumn { name, value }));
    }
    Ok((keys.into(), added))
}

fn key_type(data_type: &DataType) -> Result<DataType> {
    use DataType::*;
    match data_type {
        Dictionary(_, values) => key_type(values),
        Null | Utf8View => Ok(Utf8),
        Boolean | Utf8 | LargeUtf8 | Date32 | Time32(_) | Time64(_) | Timestamp(..) => Ok(data_type.clone()),
        Date64 => Ok(Date32),
        _ if data_type.is_numeric() => Ok(data_type.clone()),
        _ => Err(Error::usage(format!(
            "{data_type} cannot be a key: it must be text, a number, a boolean or a time"
        ))),
    }
}

/// The `--partition-by` that makes these keys, from their expressions or from columns of their names.
pub fn partition_flag(keys: &Fields, computes: bool) -> String {
    let term = |key: &std::sync::Arc<Field>| match derived_by(key).filter(|_| computes) {
        Some(expression) => format!("{expression} AS {}", Sql::quoted(key.name())),
        None => Sql::quoted(key.name()),
    };
    keys.iter().map(term).collect::<Vec<_>>().join(",")
}
