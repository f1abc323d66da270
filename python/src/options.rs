//! Keywords become options by way of the command's own parser, so that they are defined once.

use std::collections::BTreeMap;

use clap::{Arg, ArgAction, Args, Command, FromArgMatches};
use marquet::{Error, Options};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::capsule::ArrowSchema;
use crate::raised;

/// The headings of `--help`.
pub const READING: [&str; 4] = ["Read", "Select", "Gates", "Run"];
const ALL: [&str; 6] = ["Read", "Select", "Write", "Tiles", "Gates", "Run"];

#[derive(FromPyObject)]
pub struct Keywords {
    values: BTreeMap<String, Option<Value>>,
    schema: Option<ArrowSchema>,
    prepares: bool,
}

#[derive(FromPyObject)]
enum Value {
    Flag(bool),
    Text(String),
    List(Vec<String>),
}

/// A flag's spellings, and its field's name, which may be the plural.
fn names(flag: &Arg) -> impl Iterator<Item = String> {
    let long = flag.get_long().into_iter().chain(flag.get_all_aliases().unwrap_or_default());
    long.chain([flag.get_id().as_str()]).map(|name| name.replace('-', "_"))
}

fn unexpected(keyword: &str, flags: &[Arg]) -> PyErr {
    let scored = flags.iter().flat_map(names).map(|name| (strsim::jaro(keyword, &name), name));
    let nearest = scored.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|(score, _)| *score > 0.8);
    let hint = nearest.map_or(String::new(), |(_, name)| format!(". Did you mean '{name}'?"));
    PyTypeError::new_err(format!("unexpected keyword argument '{keyword}'{hint}"))
}

impl Keywords {
    pub fn options(self) -> PyResult<Options> {
        self.of(&ALL)
    }

    /// Takes only the flags under these headings.
    pub fn of(self, headings: &[&str]) -> PyResult<Options> {
        let mut command = Options::augment_args(Command::new("marquet").no_binary_name(true));
        let is_taken =
            |flag: &&Arg| flag.get_help_heading().is_some_and(|heading| headings.contains(&heading));
        let (flags, mut words): (Vec<_>, _) =
            (command.get_arguments().filter(is_taken).cloned().collect(), Vec::new());
        for (keyword, value) in self.values {
            let flag =
                flags.iter().find(|flag| names(flag).any(|name| name == keyword.trim_end_matches('_')));
            let flag = flag.ok_or_else(|| unexpected(&keyword, &flags))?;
            let long = format!("--{}", flag.get_long().unwrap_or_default());
            match (flag.get_action(), value) {
                (_, None) => {}
                (ArgAction::SetTrue, Some(Value::Flag(is_set))) => words.extend(is_set.then_some(long)),
                (ArgAction::SetTrue, _) => {
                    return Err(PyTypeError::new_err(format!("{keyword} takes True or False")));
                }
                (_, Some(Value::Flag(_))) => {
                    return Err(PyTypeError::new_err(format!("{keyword} takes a value, not a bool")));
                }
                (_, Some(Value::Text(text))) => words.push(format!("{long}={text}")),
                (ArgAction::Append, Some(Value::List(items))) => {
                    // An item is taken whole, commas and all, and no items is not the same as no flag.
                    command = command.mut_arg(flag.get_id(), |flag| flag.value_delimiter(None).num_args(0..));
                    words.extend(items.iter().map(|item| format!("{long}={item}")).chain([long.clone()]));
                }
                (_, Some(Value::List(items))) if items.is_empty() => {}
                (_, Some(Value::List(_))) if flag.get_id() == "filter" => {
                    return Err(PyTypeError::new_err(format!("{keyword} takes one condition, in SQL")));
                }
                (_, Some(Value::List(items))) => words.push(format!("{long}={}", items.join(","))),
            }
        }
        let parsed =
            command.try_get_matches_from(words).and_then(|matches| Options::from_arg_matches(&matches));
        let mut options = parsed.map_err(|error| {
            let text = error.to_string();
            raised(Error::usage(text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default()))
        })?;
        options.read.arrow_schema = self.schema.map(|schema| schema.0);
        Ok(if self.prepares { options.prepared() } else { options })
    }
}
