use std::fmt;

use marquet_flow::{ByteSize, Note, Result, catch_panic, counted};
use serde::Serialize;

use crate::Job;
use crate::job::Planned;

/// A plan lists no more files than this.
const MOST_LISTED: usize = 20;

/// What a job would read. Finding that out fetches footers, page indexes and the heads of text files, and no data,
/// except that `--replace-partitions` and `--upsert` must read the rows to say what they would remove.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The stored columns that are read.
    pub columns_read: Vec<String>,
    /// The columns of the result.
    pub columns_written: Vec<String>,
    /// Files from which rows would be read.
    pub files_read: u64,
    /// Files that were listed.
    pub files_total: u64,
    /// Row groups that would be read, in whole or in part. A limit may end the job sooner.
    pub row_groups_read: u64,
    /// Row groups in the files that were opened.
    pub row_groups_total: u64,
    /// Pages ruled out within those row groups.
    pub pages_skipped: u64,
    /// What running the job would fetch.
    pub bytes_to_read: u64,
    /// The size of the files that were opened.
    pub bytes_total: u64,
    /// What planning fetched.
    pub bytes_read: u64,
    /// The HTTP requests that planning made.
    pub requests: u64,
    /// The name of each file that would be read, with its row groups if it has any.
    pub splits: Vec<(String, Option<Vec<usize>>)>,
    /// The files of the output that would be removed or replaced.
    pub files_removed: Vec<String>,
    /// What was assumed or noticed.
    pub notes: Vec<Note>,
}

impl Job {
    /// Plans the job and checks its options, its inputs and the gates that need no rows. Nothing is written.
    pub fn explain(&self, output: Option<&str>) -> Result<Explanation> {
        let target = output.map(|output| self.target(output)).transpose()?;
        let (planned, files_removed) = catch_panic(|| match &target {
            Some(target) if target.is_dataset() => self.plan_dataset(target),
            Some(target) => {
                let tiling =
                    (target.format == crate::Format::PmTiles).then(|| self.for_tiles()).transpose()?;
                let is_replaced = self.options.write.overwrite && self.exists(target)?;
                let planned = tiling.as_ref().unwrap_or(self).open(Some(target), false)?;
                Ok((planned, Vec::from_iter(is_replaced.then(|| target.location.to_string()))))
            }
            None => Ok((self.open(None, false)?, Vec::new())),
        })?;
        Ok(self.explained(&planned, files_removed))
    }

    pub(crate) fn explained(&self, planned: &Planned, files_removed: Vec<String>) -> Explanation {
        let (summary, files, plan) = (self.summary(planned), &planned.inputs.files.inputs, &planned.plan);
        let names = |schema: &arrow_schema::Schema| {
            schema.fields().iter().map(|field| field.name().clone()).collect()
        };
        Explanation {
            columns_read: names(&planned.query.hints.columns),
            columns_written: names(&planned.query.keyed_schema),
            files_read: plan.splits.len() as u64,
            files_total: summary.files_total,
            row_groups_read: plan.row_groups(),
            row_groups_total: plan.row_groups_total,
            pages_skipped: plan.pages_skipped,
            bytes_to_read: plan.bytes,
            bytes_total: files.iter().filter_map(|(_, input)| input.file().size).sum(),
            bytes_read: summary.bytes_read,
            requests: summary.requests,
            splits: plan
                .splits
                .iter()
                .map(|split| (files[split.file].1.name().to_string(), split.row_groups.clone()))
                .collect(),
            files_removed,
            notes: summary.notes,
        }
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Would read {} of {}: {} of {}",
            ByteSize(self.bytes_to_read),
            ByteSize(self.bytes_total),
            self.files_read,
            counted(self.files_total, "file")
        )?;
        if self.row_groups_total > 0 {
            write!(
                f,
                ", {} of {}, less {}",
                self.row_groups_read,
                counted(self.row_groups_total, "row group"),
                counted(self.pages_skipped, "page")
            )?;
        }
        write!(
            f,
            "\nColumns read:    {}\nColumns written: {}",
            self.columns_read.join(", ").escape_debug(),
            self.columns_written.join(", ").escape_debug()
        )?;
        for (name, groups) in self.splits.iter().take(MOST_LISTED) {
            write!(
                f,
                "\n  {name}{}",
                groups.as_ref().map_or(String::new(), |groups| format!(
                    ": {}",
                    counted(groups.len() as u64, "row group")
                ))
            )?;
        }
        if let Some(more @ 1..) = self.splits.len().checked_sub(MOST_LISTED) {
            write!(f, "\n  and {more} more")?;
        }
        if !self.files_removed.is_empty() {
            write!(f, "\nWould remove {}:", counted(self.files_removed.len() as u64, "file"))?;
            self.files_removed.iter().try_for_each(|name| write!(f, "\n  {name}"))?;
        }
        write!(f, "\nPlanning read {} in {}", ByteSize(self.bytes_read), counted(self.requests, "request"))?;
        self.notes.iter().try_for_each(|note| write!(f, "\n{note}"))
    }
}
