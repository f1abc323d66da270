use std::collections::{HashMap, HashSet};

use marquet_flow::{Error, Result};

const COUNTER: &str = "{i}";
const RUN: &str = "{run}";

/// Gives each file of a run its path below the root.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Names {
    template: String,
    /// The default names are padded, so that they list in the order of their rows. `None` takes the template as it is.
    digits: Option<usize>,
    /// The paths of files that stay.
    pub taken: HashSet<String>,
    /// For a directory as we spell it, the one that another tool made for the same keys.
    pub spellings: HashMap<String, String>,
    directory: String,
    next: u64,
}

impl Names {
    pub fn check(template: &str) -> Result<()> {
        if template.matches(COUNTER).count() != 1
            || template.contains(['/', '\\'])
            || template.starts_with(['.', '_'])
        {
            return Err(Error::usage("--basename-template needs {i} once, no slash, and no leading . or _")
                .with_hint("Give one such as part-{i}.parquet"));
        }
        Ok(())
    }

    pub fn new(template: Option<&str>, extension: &str, run: &str) -> Self {
        let digits = Some(if template.is_some() { 0 } else { 5 });
        let template = template.map_or_else(|| format!("part-{RUN}-{COUNTER}.{extension}"), String::from);
        Self { template: template.replace(RUN, run), digits, ..Self::default() }
    }

    /// Names the one file of an output that is not a directory.
    pub fn only(name: &str) -> Self {
        Self { template: name.into(), ..Self::default() }
    }

    /// Names that no other task gives.
    pub fn for_task(&self, task: usize) -> Self {
        let template = self.template.replace(COUNTER, &format!("{task:05}-{COUNTER}"));
        let start = template.split(COUNTER).next().unwrap_or_default();
        let taken = self.taken.iter().filter(|path| path.contains(start)).cloned().collect();
        Self { taken, template, digits: self.digits, spellings: self.spellings.clone(), ..Self::default() }
    }

    /// The files of a directory must be asked for one after another.
    pub(crate) fn next(&mut self, directory: &str) -> String {
        let Some(digits) = self.digits else { return self.template.clone() };
        if directory != self.directory {
            (self.directory, self.next) = (directory.into(), 0);
        }
        let directory = self.spellings.get(directory).map_or(directory, String::as_str);
        loop {
            let name = self.template.replace(COUNTER, &format!("{:0digits$}", self.next));
            let path = if directory.is_empty() { name } else { format!("{directory}/{name}") };
            self.next += 1;
            if !self.taken.contains(&path) {
                return path;
            }
        }
    }
}
