use std::collections::BTreeMap;

use arrow_schema::{DataType, Fields, SchemaRef};
use serde::Serialize;

use super::type_of;

/// A column, or a part of one, on which the files differ.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// Its name, after those of the structs that it is in.
    pub column: String,
    /// The ways that the files have it, the commonest first.
    pub variants: Vec<Variant>,
}

/// How some files have a column.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Variant {
    /// `None` if they lack it.
    #[serde(rename = "type")]
    pub data_type: Option<String>,
    /// How many they are.
    pub files: u64,
    /// The first of them.
    pub example: String,
}

/// Files with one schema: the first one's name, and their number.
pub type Alike<'a> = (&'a str, &'a SchemaRef, u64);

pub fn differences(files: &[Alike]) -> Vec<Difference> {
    let mut found = Vec::new();
    compare(
        &files.iter().map(|(name, schema, count)| (*name, schema.fields(), *count)).collect::<Vec<_>>(),
        "",
        &mut found,
    );
    found
}

fn compare(files: &[(&str, &Fields, u64)], parent: &str, found: &mut Vec<Difference>) {
    let mut columns: BTreeMap<&String, Vec<_>> = BTreeMap::new();
    for (index, (_, fields, _)) in files.iter().enumerate() {
        fields.iter().for_each(|field| {
            columns.entry(field.name()).or_insert_with(|| vec![None; files.len()])[index] = Some(field)
        });
    }
    for (name, fields) in columns {
        let (column, mut variants, mut nested) =
            (format!("{parent}{name}"), Vec::<Variant>::new(), Vec::new());
        for (field, (example, _, count)) in fields.into_iter().zip(files) {
            let children = field.and_then(|field| children(field.data_type()));
            nested.extend(children.map(|(_, children)| (*example, children, *count)));
            let data_type =
                field.map(|field| children.map_or_else(|| type_of(field), |(kind, _)| kind.into()));
            match variants.iter_mut().find(|known| known.data_type == data_type) {
                Some(known) => known.files += count,
                None => variants.push(Variant { data_type, files: *count, example: (*example).into() }),
            }
        }
        variants.sort_by_key(|variant| std::cmp::Reverse(variant.files));
        found.extend((variants.len() > 1).then(|| Difference { column: column.clone(), variants }));
        compare(&nested, &format!("{column}."), found);
    }
}

fn children(data_type: &DataType) -> Option<(&'static str, &Fields)> {
    match data_type {
        DataType::Struct(fields) => Some(("struct", fields)),
        DataType::List(item) | DataType::LargeList(item) => {
            children(item.data_type()).map(|(_, fields)| ("list of structs", fields))
        }
        _ => None,
    }
}
