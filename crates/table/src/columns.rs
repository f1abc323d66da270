//! Finds the columns that users name, and cuts schemas down to them.

use std::collections::HashSet;
use std::sync::Arc;

use crate::with_fields;
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use marquet_flow::{Error, Result};

/// A message lists the columns when there are no more than this.
const MOST_LISTED: usize = 30;

/// The field with this name, in any letter case if only one fits. The error suggests the nearest name.
pub fn find_column<'a>(fields: &'a Fields, name: &str) -> Result<&'a FieldRef> {
    let lower = name.to_lowercase();
    let alike: Vec<_> = fields.iter().filter(|field| field.name().to_lowercase() == lower).collect();
    if let Some(field) = alike.iter().find(|field| field.name() == name || alike.len() == 1) {
        return Ok(field);
    }
    let likeness = |field: &FieldRef| strsim::jaro_winkler(&field.name().to_lowercase(), &lower);
    let nearest = fields
        .iter()
        .filter(|field| likeness(field) > 0.8)
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let names: Vec<_> = fields.iter().take(MOST_LISTED).map(|field| crate::excerpt(field.name())).collect();
    let hint = match nearest {
        Some(nearest) => format!("Did you mean {:?}?", nearest.name()),
        None => format!(
            "The columns are {}{}",
            names.join(", "),
            if fields.len() > MOST_LISTED { ", …" } else { "" }
        ),
    };
    Err(Error::schema(format!("there is no column {name:?}")).with_hint(hint))
}

/// The layer with this name, in any letter case if none has it exactly, or without a name the only one.
pub fn choose_layer(layers: &[String], wanted: Option<&str>) -> Result<usize> {
    let listed =
        layers.iter().take(MOST_LISTED).map(|name| crate::excerpt(name)).collect::<Vec<_>>().join(", ");
    let listed = format!("{listed}{}", if layers.len() > MOST_LISTED { ", …" } else { "" });
    let Some(wanted) = wanted else {
        let several = || {
            Error::schema(format!("it has {} layers: {listed}", layers.len()))
                .with_hint("Choose one with --layer")
        };
        return if layers.len() == 1 { Ok(0) } else { Err(several()) };
    };
    let alike = || layers.iter().position(|name| name.to_lowercase() == wanted.to_lowercase());
    let missing = || {
        Error::schema(format!("there is no layer {wanted:?}")).with_hint(format!("The layers are {listed}"))
    };
    layers.iter().position(|name| name == wanted).or_else(alike).ok_or_else(missing)
}

/// Names every column once, and lists those that were renamed. No given name is taken by a made-up one.
pub fn distinct_names(given: &[String]) -> (Vec<String>, Vec<usize>) {
    let mut taken: HashSet<String> = given.iter().cloned().collect();
    let (mut seen, mut names, mut renamed) = (HashSet::new(), Vec::new(), Vec::new());
    for (index, name) in given.iter().enumerate() {
        if !name.is_empty() && seen.insert(name) {
            names.push(name.clone());
            continue;
        }
        let mut made_up = format!("{}_{}", if name.is_empty() { "column" } else { name }, index + 1);
        while !taken.insert(made_up.clone()) {
            made_up.push('_');
        }
        names.push(made_up);
        renamed.push(index);
    }
    (names, renamed)
}

/// The exact names from a top-level column down through structs. Lists on the way take no name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ColumnPath(pub Vec<String>);

impl ColumnPath {
    pub fn top(name: &str) -> Self {
        Self(vec![name.to_owned()])
    }

    /// Reads `a` or `a.b.c`. A name that itself holds dots wins over a path.
    pub fn resolve(fields: &Fields, text: &str) -> Result<Self> {
        let whole = find_column(fields, text).map(|field| Self::top(field.name()));
        let nested = text.match_indices('.').find_map(|(dot, _)| {
            let parent = find_column(fields, &text[..dot]).ok()?;
            let rest = Self::resolve(children(parent.data_type())?, &text[dot + 1..]);
            Some(
                rest.map(|rest| Self([vec![parent.name().clone()], rest.0].concat()))
                    .map_err(|error| error.in_column(parent.name())),
            )
        });
        whole.or_else(|error| nested.unwrap_or(Err(error)))
    }
}

/// The children of a struct, or of the struct inside lists.
fn children(data_type: &DataType) -> Option<&Fields> {
    match data_type {
        DataType::Struct(fields) => Some(fields),
        DataType::List(item) | DataType::LargeList(item) => children(item.data_type()),
        _ => None,
    }
}

fn with_children(field: &Field, fields: Fields) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::List(item) => DataType::List(with_children(item, fields)),
        DataType::LargeList(item) => DataType::LargeList(with_children(item, fields)),
        _ => DataType::Struct(fields),
    };
    Arc::new(field.clone().with_data_type(data_type))
}

/// A set of columns and parts of columns, in the order in which they were first named.
#[derive(Debug, Clone, Default)]
pub struct Projection(Vec<ColumnPath>);

impl FromIterator<ColumnPath> for Projection {
    fn from_iter<I: IntoIterator<Item = ColumnPath>>(paths: I) -> Self {
        Self(paths.into_iter().collect())
    }
}

impl Projection {
    pub fn all(schema: &Schema) -> Self {
        Self(schema.fields().iter().map(|field| ColumnPath::top(field.name())).collect())
    }

    /// Exactly the parts of columns that `schema` has.
    pub fn leaves(schema: &Schema) -> Self {
        fn paths(field: &FieldRef) -> Vec<Vec<String>> {
            let below: Vec<_> = children(field.data_type()).into_iter().flatten().flat_map(paths).collect();
            let below = if below.is_empty() { vec![Vec::new()] } else { below };
            below.into_iter().map(|rest| [vec![field.name().clone()], rest].concat()).collect()
        }
        Self(schema.fields().iter().flat_map(paths).map(ColumnPath).collect())
    }

    pub fn add(&mut self, path: ColumnPath) {
        self.0.push(path);
    }

    pub fn remove(&mut self, column: &str) {
        self.0.retain(|path| path.0[0] != column);
    }

    pub fn has(&self, column: &str) -> bool {
        self.0.iter().any(|path| path.0[0] == column)
    }

    /// The part of `schema` that is in the set. A struct keeps its nesting and only the named children.
    pub fn keep(&self, schema: &Schema) -> SchemaRef {
        let paths: Vec<_> = self.0.iter().map(|path| &path.0[..]).collect();
        Arc::new(with_fields(schema, kept(schema.fields(), &paths)))
    }

    /// The part of `schema` that is not in the set.
    pub fn drop_from(&self, schema: &Schema) -> SchemaRef {
        let paths: Vec<_> = self.0.iter().map(|path| &path.0[..]).collect();
        Arc::new(with_fields(schema, not_dropped(schema.fields(), &paths)))
    }
}

/// What the paths say below `field`: `None` if one of them ends at it.
fn below<'a>(field: &Field, paths: &[&'a [String]]) -> Option<Vec<&'a [String]>> {
    let through = paths.iter().filter(|path| path[0] == *field.name());
    through.map(|path| Some(&path[1..]).filter(|rest| !rest.is_empty())).collect()
}

fn kept(fields: &Fields, paths: &[&[String]]) -> Fields {
    let mut seen = std::collections::HashSet::new();
    let named = paths.iter().filter(|path| seen.insert(&path[0])).filter_map(|path| fields.find(&path[0]));
    let cut = |(_, field): (usize, &FieldRef)| match (below(field, paths), children(field.data_type())) {
        (Some(rest), Some(children)) => with_children(field, kept(children, &rest)),
        _ => field.clone(),
    };
    named.map(cut).collect()
}

fn not_dropped(fields: &Fields, paths: &[&[String]]) -> Fields {
    let cut = |field: &FieldRef| match (below(field, paths)?, children(field.data_type())) {
        (rest, Some(children)) if !rest.is_empty() => Some(not_dropped(children, &rest))
            .filter(|left| !left.is_empty())
            .map(|left| with_children(field, left)),
        _ => Some(field.clone()),
    };
    fields.iter().filter_map(cut).collect()
}
