//! What is in the output before a write.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use arrow_schema::{Field, FieldRef, Fields, Schema};
use marquet_dataset::{derived_by, directories_for, directories_of, keys_in, partition_flag};
use marquet_flow::{Error, ErrorKind, Result};
use marquet_table::json::{JSON_KEY, is_json_text};
use marquet_table::{Settled, shell_word, with_fields};

use super::collections::is_by_collection;
use super::guards::check_owner;
use crate::inputs::Inputs;
use crate::listing::Files;
use crate::query::Query;
use crate::target::{Mode, Target};
use crate::{Job, Options};

#[derive(Default)]
pub struct Existing {
    /// The dataset's files, if there are any.
    pub files: Option<Files>,
    /// One of the things beside them.
    pub other_file: Option<String>,
    /// For the modes that keep some rows, once there are any.
    pub content: Option<Content>,
    /// For each file, in those modes.
    pub rows: Vec<u64>,
}

pub struct Content {
    /// Without the keys whose types are only guessed from the directories.
    pub settled: Arc<Settled>,
    /// In the order of the directories.
    keys: Fields,
}

impl Existing {
    pub fn list(job: &Job, target: &Target) -> Result<Self> {
        let (storage, location) = (&job.output_storage, &target.location);
        let mut listing = match target.is_directory {
            true => storage.list_directory(location)?,
            false => match storage.check_target(location, false) {
                Err(error) if error.kind() == ErrorKind::Exists => {
                    storage.list(std::slice::from_ref(location), None)?.remove(0)
                }
                absent => return absent.map(|()| Self::default()),
            },
        };
        if target.is_directory {
            check_owner(&listing, storage).map_err(|error| error.in_file(location))?;
        } else {
            listing.files[0].0 = location.name();
        }
        if listing.hidden.iter().any(|path| path == "_metadata") {
            job.context.progress.warn(
                "stale_metadata",
                "the output's _metadata file is not updated; delete it, or tools that use it will go wrong",
            );
        }
        let (files, other_file) = Files::of_dataset(listing, &job.context)?;
        Ok(Self { files, other_file, ..Self::default() })
    }

    pub fn paths(&self) -> &[String] {
        self.files.as_ref().map_or(&[], |files| &files.paths)
    }

    /// Reads the footers, if the mode keeps old rows beside the new.
    pub fn open(&mut self, job: &Job, target: &Target) -> Result<()> {
        let Some(files) =
            self.files.clone().filter(|_| !matches!(target.mode, Mode::Create | Mode::Overwrite))
        else {
            return Ok(());
        };
        let inputs = Inputs::of_parquet(files, &job.context)?;
        self.rows = (0..self.paths().len()).map(|file| inputs.source.rows(file).unwrap_or(0)).collect();
        let names_in = |path: &String| {
            keys_in(directories_of(path)).into_iter().map(|(name, _)| name).collect::<Vec<_>>()
        };
        let mut filled = self
            .paths()
            .iter()
            .zip(&self.rows)
            .filter(|(path, rows)| **rows > 0 || path.contains('/'))
            .map(|(path, _)| path);
        let Some(first) = filled.next() else { return Ok(()) };
        let names = names_in(first);
        if let Some(other) = filled.find(|path| names_in(path) != names) {
            let cause = format!("it is not one dataset: {first:?} and {other:?} have different keys");
            return Err(Error::new(ErrorKind::Exists, cause).in_file(&target.location));
        }
        let keys: Fields = names
            .iter()
            .filter_map(|name| inputs.keys.schema_ref().field_with_name(name).ok().cloned())
            .collect();
        let all = Query::new(&inputs, &Options::default(), &|_| Ok(None), &job.context)?.schema;
        let is_guessed = |name: &String| names.contains(name) && !inputs.has_typed_key(name);
        let known: Fields = all.fields().iter().filter(|field| !is_guessed(field.name())).cloned().collect();
        let schema = Arc::new(with_fields(&all, known));
        let widens = schema.metadata().contains_key(JSON_KEY)
            && (target.mode == Mode::Upsert || is_by_collection(&schema, &keys));
        let settled = Arc::new(Settled { schema, rewrite: rewrite_command(target, &keys), widens });
        self.content = Some(Content { settled, keys });
        Ok(())
    }

    /// The files with no rows that stand for an empty dataset. They go when rows come.
    pub fn placeholders(&self) -> impl Iterator<Item = usize> {
        (0..self.rows.len()).filter(|file| self.rows[*file] == 0 && !self.paths()[*file].contains('/'))
    }

    /// The version of each of these files, by its path.
    pub fn versions(&self, chosen: impl Iterator<Item = usize>) -> BTreeMap<String, String> {
        let Some(files) = &self.files else { return BTreeMap::new() };
        chosen
            .map(|file| {
                (files.paths[file].clone(), files.inputs[file].1.file().version.clone().unwrap_or_default())
            })
            .collect()
    }

    /// Each file's directory as a write with these keys would spell it.
    pub fn directories(&self, keys: &Fields) -> Result<Vec<String>> {
        let Some(files) = self.files.as_ref().filter(|_| self.content.is_some()) else {
            return Ok(vec![String::new(); self.paths().len()]);
        };
        let typed = files.keys.table(&Schema::empty(), &Schema::new(keys.clone()))?;
        if let Some((_, key)) =
            typed.schema_ref().fields().iter().zip(keys).find(|(old, new)| old.data_type() != new.data_type())
        {
            let cause = format!(
                "the dataset's directories do not hold {}, the type of the new keys",
                key.data_type()
            );
            return Err(Error::schema(cause)
                .in_column(key.name())
                .with_hint("Make the new keys text that is spelled like the old"));
        }
        let spelled = directories_for(&typed)?.into_iter().zip(self.paths());
        Ok(spelled
            .map(|(directory, path)| if path.contains('/') { directory } else { String::new() })
            .collect())
    }

    /// The directories that other tools spelled their own way, by our spelling.
    pub fn spellings(&self, directories: &[String]) -> HashMap<String, String> {
        let pairs = directories.iter().zip(self.paths()).map(|(ours, path)| (ours, directories_of(path)));
        pairs
            .filter(|(ours, theirs)| !ours.is_empty() && ours != theirs)
            .map(|(ours, theirs)| (ours.clone(), theirs.into()))
            .collect()
    }

    /// The files in any of the `replaced` directories.
    pub fn within(&self, directories: &[String], replaced: &HashSet<&str>) -> Vec<usize> {
        let is_replaced = |file: &usize| {
            replaced.contains(directories[*file].as_str())
                || replaced.contains(directories_of(&self.paths()[*file]))
        };
        (0..directories.len()).filter(is_replaced).collect()
    }
}

impl Content {
    /// Other columns may widen, but under another type a key's old directories would mean something else.
    pub fn check_key_types(&self, extended: &Schema) -> Result<()> {
        let has_changed = |key: &&Arc<Field>| {
            let (old, new) =
                (self.settled.schema.field_with_name(key.name()), extended.field_with_name(key.name()));
            old.ok()
                .zip(new.ok())
                .is_some_and(|(old, new)| is_json_text(new) || old.data_type() != new.data_type())
        };
        match self.keys.iter().find(has_changed).filter(|_| self.settled.widens) {
            Some(key) => Err(Error::schema(
                "the new values of this partition key are of another type than the dataset's",
            )
            .in_column(key.name())
            .with_hint("Give them its type with --add NAME=CAST(...), or write a new dataset")),
            None => Ok(()),
        }
    }

    /// It is an error if these are not the dataset's keys.
    pub fn check_keys(&self, keys: &Fields) -> Result<()> {
        let is_same = |(old, new): (&FieldRef, &FieldRef)| {
            let same_sql = |(old, new): (String, String)| old.eq_ignore_ascii_case(&new);
            old.name() == new.name() && derived_by(old).zip(derived_by(new)).is_none_or(same_sql)
        };
        if keys.len() != self.keys.len() || !self.keys.iter().zip(keys).all(is_same) {
            let hint = match self.keys.is_empty() {
                true => "Leave out --partition-by".into(),
                false => format!("Give --partition-by {}", shell_word(&partition_flag(&self.keys, true))),
            };
            return Err(Error::schema("the dataset has other partition keys than this write").with_hint(hint));
        }
        Ok(())
    }
}

fn rewrite_command(target: &Target, keys: &Fields) -> String {
    let place =
        shell_word(&if target.is_directory { target.root() } else { target.location.clone() }.to_string());
    let keys = if keys.is_empty() {
        String::new()
    } else {
        format!(" --partition-by {}", shell_word(&partition_flag(keys, false)))
    };
    format!("marquet convert {place} {place} --overwrite{keys}")
}
