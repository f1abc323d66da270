//! Refuses folders in which a write could cost someone files or rows that are not the dataset's.

use std::collections::HashSet;

use arrow_schema::SchemaRef;
use marquet_dataset::{DATASET_KEY, directories_of};
use marquet_flow::{Context, Error, ErrorKind, Result};
use marquet_store::{Input, JOURNAL, LOCK, Listing, Location, Storage};
use marquet_table::geometry_columns;

use super::existing::Existing;
use crate::listing::Files;
use crate::target::{Mode, Target};

fn refusal(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Exists, cause)
}

fn is_key_directory(name: &str) -> bool {
    name.split_once('=').is_some_and(|(key, _)| !key.is_empty())
}

/// Tables that keep their own list of files, and partitions that another writer holds.
pub fn check_owner(listing: &Listing, storage: &Storage) -> Result<()> {
    let mut above = listing.root.clone();
    while is_key_directory(&above.name()) {
        above = above.parent();
    }
    let is_iceberg = |path: &String| path.ends_with(".metadata.json");
    let has = |directory: Location, is_sign: &dyn Fn(&String) -> bool| {
        storage
            .list_directory(&directory)
            .is_ok_and(|listing| listing.files.iter().any(|(path, _)| is_sign(path)))
    };
    let table = if listing.hidden.iter().any(|path| path.split('/').any(|part| part == "_delta_log"))
        || above != listing.root && has(above.join("_delta_log"), &|_| true)
    {
        Some("a Delta")
    } else {
        let is_data = above.name() == "data" && has(above.parent().join("metadata"), &is_iceberg);
        (is_data || listing.files.iter().any(|(path, _)| is_iceberg(path))).then_some("an Iceberg")
    };
    if let Some(table) = table {
        return Err(refusal(format!("it belongs to {table} table, which changing its files would corrupt")));
    }
    let is_nested = |path: &&String| path.contains('/') && (path.ends_with(JOURNAL) || path.ends_with(LOCK));
    match listing.hidden.iter().find(is_nested) {
        Some(path) => Err(refusal(format!("another write is unfinished in {:?}", directories_of(path)))
            .with_hint("Wait for it, or run it again to finish it")),
        None => Ok(()),
    }
}

/// Whether the mode may be used on this folder with these inputs.
pub fn check_mode(target: &Target, existing: &Existing, inputs: &Files, context: &Context) -> Result<()> {
    let (paths, read) = (existing.paths(), inputs.in_output.iter().flatten().collect::<HashSet<_>>());
    let is_own_input = inputs.roots_in_output.iter().any(String::is_empty)
        || !paths.is_empty() && paths.iter().all(|path| read.contains(path));
    let is_outside_layout =
        |path: &&String| directories_of(path).split_terminator('/').any(|part| !is_key_directory(part));
    match (target.mode, paths.iter().find(is_outside_layout), &existing.other_file) {
        (Mode::Create, ..) if !paths.is_empty() => Err(refusal("the output already exists")
            .with_hint("Give --overwrite, --append, --replace-partitions or --upsert")),
        (Mode::Create | Mode::Overwrite, _, Some(other)) if paths.is_empty() => {
            Err(refusal(format!("it exists and holds other things, such as {other:?}, and no Parquet"))
                .with_hint("Name a new folder, or give --append to write beside them"))
        }
        (Mode::Overwrite, ..) if is_own_input => Ok(()),
        (Mode::Overwrite, ..) if !read.is_empty() => {
            Err(refusal("it holds an input without being that input, so it is not overwritten"))
        }
        (_, Some(stray), _) => {
            Err(refusal(format!("it is not one dataset: {stray:?} is not in a key=value directory")))
        }
        (Mode::Overwrite, ..) => check_likeness(existing, context),
        (Mode::Append, ..) if paths.iter().any(|path| read.contains(path)) => {
            Err(refusal("an input is part of the output, so appending would double its rows"))
        }
        _ => Ok(()),
    }
}

/// Other tools' files in the root are one dataset only if they have most of their columns in common.
fn check_likeness(existing: &Existing, context: &Context) -> Result<()> {
    let Some(files) = existing.files.as_ref() else { return Ok(()) };
    let in_root = files.paths.iter().zip(&files.inputs).filter(|(path, _)| !path.contains('/'));
    let (paths, inputs): (Vec<_>, Vec<Input>) =
        in_root.map(|(path, (_, input))| (path, input.clone())).unzip();
    let partitioned = files.paths.iter().find(|path| path.contains('/'));
    if paths.len() < 2 && partitioned.is_none() {
        return Ok(());
    }
    let mut first: Option<(&String, HashSet<String>)> = None;
    for (path, facts) in paths.into_iter().zip(marquet_parquet::facts(inputs, context)) {
        let schema = match facts.and_then(|facts| facts.content) {
            Err(damaged) if damaged.kind() == ErrorKind::Data => continue,
            content => content?.schema,
        };
        if schema.metadata().contains_key(DATASET_KEY) {
            continue;
        }
        let columns = attributes(&schema)?;
        let (other, theirs) = first.get_or_insert((path, columns.clone()));
        let is_alike = 2 * columns.intersection(theirs).count() >= columns.len().min(theirs.len());
        if let Some(other) = partitioned.or((!is_alike).then_some(other)) {
            return Err(refusal(format!(
                "it is not one dataset: {path:?} and {other:?} are different tables"
            ))
            .with_hint("If both may go, delete them first"));
        }
    }
    Ok(())
}

fn attributes(schema: &SchemaRef) -> Result<HashSet<String>> {
    let mut names: HashSet<_> = schema.fields().iter().map(|field| field.name().clone()).collect();
    for (name, geometry) in geometry_columns(schema)? {
        names.retain(|other| *other != name && Some(other) != geometry.details.covering.as_ref());
    }
    Ok(names)
}
