use std::fmt;
use std::time::Duration;

use marquet_flow::{ByteSize, Note, Progress, counted};
use marquet_table::Plan;
use serde::Serialize;

/// What a job did and what it cost.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Rows decoded from the inputs, before selection.
    pub rows_read: u64,
    /// Rows in the result.
    pub rows_written: u64,
    /// Bad rows that went to the rejects file.
    pub rows_rejected: u64,
    /// Old rows that `--replace-partitions` or `--upsert` removed.
    pub rows_removed: Option<u64>,
    /// Bytes fetched, as stored, over every pass.
    pub bytes_read: u64,
    /// The size of the output.
    pub bytes_written: u64,
    /// HTTP requests, for input and output, retries included.
    pub requests: u64,
    /// Files from which rows were read.
    pub files_read: u64,
    /// Files that were listed.
    pub files_total: u64,
    /// Files in the result.
    pub files_written: u64,
    /// Old files of a dataset that were removed or replaced.
    pub files_removed: u64,
    /// Parquet row groups that were read, in whole or in part.
    pub row_groups_read: u64,
    /// Parquet row groups in the files that were opened.
    pub row_groups_total: u64,
    /// Pages ruled out within the row groups that were read.
    pub pages_skipped: u64,
    /// What went into an archive of map tiles.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tiles: Option<marquet_tiles::TilesReport>,
    /// Time since the job was made.
    pub seconds: f64,
    /// What was assumed, changed or noticed.
    pub notes: Vec<Note>,
}

impl Summary {
    pub(crate) fn new(progress: &Progress, files_total: u64, plan: &Plan, elapsed: Duration) -> Self {
        Self {
            rows_read: progress.rows_read.get(),
            rows_written: progress.rows_written.get(),
            rows_rejected: progress.rows_rejected.get(),
            bytes_read: progress.bytes_read.get(),
            rows_removed: None,
            tiles: None,
            files_written: 0,
            files_removed: 0,
            bytes_written: 0,
            requests: progress.requests.get(),
            files_read: progress.files_read.get(),
            files_total,
            row_groups_read: progress.row_groups_read.get(),
            row_groups_total: plan.row_groups_total,
            pages_skipped: plan.pages_skipped,
            seconds: elapsed.as_secs_f64(),
            notes: progress.notes(),
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Wrote {} ({})", counted(self.rows_written, "row"), ByteSize(self.bytes_written))?;
        if self.files_written > 1 {
            write!(f, " to {}", counted(self.files_written, "file"))?;
        }
        write!(f, " in {:.2} s", self.seconds)?;
        if self.files_removed > 0 {
            let rows =
                self.rows_removed.map_or(String::new(), |rows| format!("{} and ", counted(rows, "old row")));
            write!(f, "; removed {rows}{}", counted(self.files_removed, "old file"))?;
        }
        if self.rows_rejected > 0 {
            write!(f, "; rejected {}", self.rows_rejected)?;
        }
        write!(f, "\nRead {} ({})", counted(self.rows_read, "row"), ByteSize(self.bytes_read))?;
        if self.files_total > 1 {
            write!(f, ", {} of {}", self.files_read, counted(self.files_total, "file"))?;
        }
        if self.row_groups_total > 0 {
            write!(f, ", {} of {}", self.row_groups_read, counted(self.row_groups_total, "row group"))?;
        }
        if self.pages_skipped > 0 {
            write!(f, " less {}", counted(self.pages_skipped, "page"))?;
        }
        if self.requests > 0 {
            write!(f, ", {}", counted(self.requests, "request"))?;
        }
        self.tiles.iter().try_for_each(|tiles| write!(f, "\n{tiles}"))?;
        self.notes.iter().try_for_each(|note| write!(f, "\n{note}"))
    }
}
