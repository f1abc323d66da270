//! What a download has fetched. It is kept in the footers, so that it is published with the rows.

use std::collections::BTreeMap;

use arrow_schema::Schema;
use marquet_flow::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const DOWNLOAD_KEY: &str = "marquet:download";
const VERSION: u32 = 1;
/// In microseconds.
const DAY: i64 = 86_400_000_000;

/// The record of a download, or of all those in a dataset.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Download {
    version: u32,
    /// What was asked of every series, such as its fields. It is null for a mix of different queries.
    query: Value,
    series: BTreeMap<String, Series>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Series {
    name: Option<String>,
    /// Starts and exclusive ends, in microseconds since 1970. They are sorted, and none touches another.
    periods: Vec<[i64; 2]>,
}

impl Download {
    /// The record among a schema's keys.
    pub fn of(schema: &Schema) -> Result<Option<Self>> {
        schema.metadata().get(DOWNLOAD_KEY).map(|text| Self::read(text)).transpose()
    }

    fn read(text: &str) -> Result<Self> {
        let invalid = |cause| Error::data(format!("the footer key {DOWNLOAD_KEY} cannot be read ({cause})"));
        match serde_json::from_str::<Self>(text).map_err(|error| invalid(error.to_string()))? {
            newer if newer.version > VERSION => {
                Err(invalid("a newer marquet wrote it".into()).with_hint("Upgrade marquet"))
            }
            record => Ok(record),
        }
    }

    /// The key for rows that are merged. One that cannot be read is kept, so that it stops a later download.
    pub(crate) fn united(ours: &str, theirs: &str) -> String {
        let (mut all, other) = match (Self::read(ours), Self::read(theirs)) {
            (Ok(all), Ok(other)) => (all, other),
            (Err(_), _) => return ours.into(),
            (_, Err(_)) => return theirs.into(),
        };
        if all.query != other.query {
            all.query = Value::Null;
        }
        for (id, Series { name, periods }) in other.series {
            let series = all.series.entry(id).or_insert(Series { name, periods: Vec::new() });
            series.periods.extend(periods);
            series.periods.sort_unstable();
            series.periods.dedup_by(|next, last| {
                let touches = next[0] <= last[1];
                last[1] = if touches { last[1].max(next[1]) } else { last[1] };
                touches
            });
        }
        serde_json::json!(all).to_string()
    }

    /// The key without the UTC days outside `milliseconds`, the span of a file's rows. Compaction gives every file
    /// the whole record, and a day whose files are deleted must still be fetched again.
    pub fn within(key: &str, milliseconds: [i64; 2]) -> String {
        let Ok(mut record) = Self::read(key) else { return key.into() };
        let [first, last] = milliseconds.map(|time| time.saturating_mul(1000).div_euclid(DAY));
        let (start, end) = (first.saturating_mul(DAY), (last + 1).saturating_mul(DAY));
        for series in record.series.values_mut() {
            series.periods.retain_mut(|period| {
                *period = [period[0].max(start), period[1].min(end)];
                period[0] < period[1]
            });
        }
        serde_json::json!(record).to_string()
    }

    /// It is an error if adding the rows of `new` would double some, or mix two queries.
    pub fn check_addition(&self, new: &Self) -> Result<()> {
        if self.query != new.query {
            return Err(Error::schema(format!("it was downloaded with {}, not {}", self.query, new.query)));
        }
        let is_doubled = |(id, series): &(&String, &Series)| {
            let mut old = self.series.get(*id).into_iter().flat_map(|old| &old.periods);
            old.any(|old| series.periods.iter().any(|new| new[0] < old[1] && old[0] < new[1]))
        };
        match new.series.iter().find(is_doubled) {
            Some((id, series)) => {
                let cause = format!("it already has these rows of {}", series.name.as_ref().unwrap_or(id));
                Err(Error::new(ErrorKind::Exists, cause)
                    .with_hint("Run the download again, for what is missing"))
            }
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version_1(periods: &str) -> String {
        format!(
            r#"{{"version":1,"query":{{"field":[]}},"series":{{"a":{{"name":"AC60","periods":{periods}}}}}}}"#
        )
    }

    #[test]
    fn periods_that_touch_join_and_those_that_overlap_are_refused() {
        let all = Download::united(&version_1("[[0,5],[20,30]]"), &version_1("[[5,9],[22,23]]"));
        assert_eq!(all, version_1("[[0,9],[20,30]]"));
        let add = |periods| Download::read(&all)?.check_addition(&Download::read(&version_1(periods))?);
        assert!(add("[[9,20]]").is_ok());
        assert_eq!(add("[[9,21]]").unwrap_err().kind(), ErrorKind::Exists);
    }
}
