//! Rules out directories before the types of their keys are known.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, NullArray, RecordBatch, StringArray};
use arrow_schema::DataType;
use marquet_store::DirectoryFilter;
use marquet_table::Sql;
use parking_lot::Mutex;

use crate::path::{directories_of, keys_in, narrowest};

/// Keys beyond this many readings are left unknown.
const MOST_READINGS: usize = 32;

/// A directory is ruled out only if the condition fails under every type that its keys could turn out to have.
pub struct KeyFilter {
    condition: Sql,
    /// Columns that `--add` redefines, so that the condition does not mean the key.
    redefined: Vec<String>,
    ruled_out: Mutex<Vec<String>>,
}

impl KeyFilter {
    pub fn new(condition: Sql, redefined: Vec<String>) -> Self {
        Self { condition, redefined, ruled_out: Mutex::default() }
    }

    pub fn ruled_out(&self) -> Vec<String> {
        self.ruled_out.lock().clone()
    }

    pub fn takes(&self, file: &str) -> bool {
        self.may_hold(directories_of(file))
    }

    fn uses(&self, name: &str) -> bool {
        self.condition.mentions(name)
            && !self.redefined.iter().any(|redefined| redefined.eq_ignore_ascii_case(name))
    }

    fn may_hold(&self, directories: &str) -> bool {
        let mut rows: Vec<Vec<(String, ArrayRef)>> = vec![Vec::new()];
        for (name, value) in keys_in(directories).into_iter().filter(|(name, _)| self.uses(name)) {
            let readings = readings(value.as_deref());
            if !readings.is_empty() && rows.len() * readings.len() <= MOST_READINGS {
                let with = |row: &Vec<_>, reading: &ArrayRef| {
                    [&[(name.clone(), reading.clone())], &row[..]].concat()
                };
                rows =
                    rows.iter().flat_map(|row| readings.iter().map(|reading| with(row, reading))).collect();
            }
        }
        let rows: Vec<_> = rows.into_iter().filter_map(|row| RecordBatch::try_from_iter(row).ok()).collect();
        rows.is_empty() || self.condition.may_hold(&rows)
    }
}

/// None for a value that the files may hold as a float, a time or a boolean, which would compare in other ways.
fn readings(value: Option<&str>) -> Vec<ArrayRef> {
    let Some(value) = value else { return vec![Arc::new(NullArray::new(1))] };
    let (text, typed): (ArrayRef, _) = (Arc::new(StringArray::from(vec![value])), narrowest([Some(value)]));
    let is_other_type =
        value.parse::<f64>().is_ok() || value.to_lowercase().parse::<bool>().is_ok() || value.contains(':');
    match value.parse::<i64>() {
        Ok(integer) => vec![text, Arc::new(Int64Array::from(vec![integer]))],
        _ if *typed.data_type() != DataType::Utf8 => vec![text, typed],
        _ if is_other_type => Vec::new(),
        _ => vec![text],
    }
}

impl DirectoryFilter for KeyFilter {
    fn enters(&self, directory: &str) -> bool {
        let enters = self.may_hold(directory);
        if !enters {
            self.ruled_out.lock().push(directory.into());
        }
        enters
    }

    fn levels(&self, file: &str) -> usize {
        let is_used = |directory: &&str| keys_in(directory).iter().any(|(name, _)| self.uses(name));
        directories_of(file)
            .split('/')
            .zip(1..)
            .filter(|(directory, _)| is_used(directory))
            .last()
            .map_or(0, |(_, level)| level)
    }
}
