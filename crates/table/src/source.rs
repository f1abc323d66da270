use std::any::Any;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use marquet_flow::{Context, Result, Task, Tasks};
use marquet_geo::Bbox;

use crate::{Condition, Morsel, Region, Stage};

/// What the job will keep. A source may use this to read less; the stages after it check everything again.
#[derive(Debug, Clone)]
pub struct Hints {
    /// The columns that are needed, down to the children of structs.
    pub columns: SchemaRef,
    /// For each file, or none at all.
    pub regions: Arc<[Option<Arc<Region>>]>,
    pub condition: Option<Condition>,
    /// Columns that come from paths, with a row for each file. They stand in place of stored ones.
    pub keys: RecordBatch,
    /// The files that their keys do not rule out.
    pub files: Vec<usize>,
    /// Every bad row is wanted, not only the first.
    pub keeps_bad_rows: bool,
    /// This is not the last pass over the inputs.
    pub reads_again: bool,
    /// The job ends after this many rows of output.
    pub limit: Option<u64>,
    /// Some rows may be dropped, so the limit does not say how many must be read.
    pub is_filtered: bool,
}

/// A part of one input that can be read alone.
#[derive(Debug, Clone)]
pub struct Split {
    /// The index of the file among the source's inputs.
    pub file: usize,
    /// `None` is the whole file.
    pub row_groups: Option<Vec<usize>>,
    /// What planning found that its source can use again, such as the pages that are left.
    pub prepared: Option<Arc<dyn Any + Send + Sync>>,
}

impl Hints {
    pub fn region(&self, file: usize) -> Option<&Region> {
        self.regions.get(file)?.as_deref()
    }

    /// Every row of these columns, from all of so many files.
    pub fn everything(columns: SchemaRef, files: usize) -> Self {
        let keys = RecordBatch::new_empty(Arc::new(arrow_schema::Schema::empty()));
        Self {
            columns,
            regions: Arc::default(),
            reads_again: false,
            condition: None,
            keys,
            files: (0..files).collect(),
            keeps_bad_rows: false,
            limit: None,
            is_filtered: false,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Plan {
    pub splits: Vec<Split>,
    pub row_groups_total: u64,
    /// How many rows the splits hold; 0 if that is unknown.
    pub rows: u64,
    /// Pages of wanted columns that are ruled out within the row groups that are read.
    pub pages_skipped: u64,
    /// What reading the splits will fetch; 0 if that is unknown.
    pub bytes: u64,
}

impl Plan {
    /// How many row groups will be read.
    pub fn row_groups(&self) -> u64 {
        self.splits.iter().flat_map(|split| &split.row_groups).map(|groups| groups.len() as u64).sum()
    }

    /// One split for each hinted file, whose `size` may be unknown.
    pub fn whole_files(hints: &Hints, size: impl Fn(usize) -> Option<u64>) -> Self {
        let splits =
            hints.files.iter().map(|file| Split { file: *file, row_groups: None, prepared: None }).collect();
        Self {
            splits,
            bytes: hints.files.iter().map(|file| size(*file)).sum::<Option<u64>>().unwrap_or(0),
            ..Self::default()
        }
    }
}

/// Files of one format, opened far enough to know their columns.
pub trait Source: Send + Sync {
    /// The schema of each input.
    fn schemas(&self) -> Vec<SchemaRef>;

    /// The extent of a geometry column in one file, if metadata gives it.
    fn extent(&self, _file: usize, _column: &str) -> Option<Bbox> {
        None
    }

    /// How many rows a file has, if metadata says.
    fn rows(&self, _file: usize) -> Option<u64> {
        None
    }

    /// The first values of a column of delimited text, as they are written.
    fn sample(&self, _column: &str) -> &[String] {
        &[]
    }

    /// What reading has shown of the types, for a source in another process to start from.
    fn knowledge(&self) -> Result<serde_json::Value> {
        Ok(serde_json::Value::Null)
    }

    fn plan(&self, hints: &Hints, context: &Context) -> Result<Plan>;

    /// Tasks that yield the splits' rows in order. A morsel has its own file's columns, or at least the hinted ones.
    fn read(self: Arc<Self>, splits: Vec<Split>, hints: Hints, context: Context) -> Tasks<Morsel>;

    /// Whether a row whose error is [`marquet_flow::ErrorKind::Misfit`] calls for [`Source::revised`].
    fn is_guessed(&self) -> bool {
        false
    }

    /// A better guess, after a misfit and the end of the tasks from [`Source::read`].
    fn revised(self: Arc<Self>, context: &Context) -> Result<Arc<dyn Source>> {
        let _ = context;
        Err(marquet_flow::Error::internal("a fixed schema cannot be revised"))
    }
}

/// Chains the tasks of each split, opening a split only when its turn comes.
pub fn tasks_of<S: Send + 'static, I: Iterator<Item = Result<Task<Morsel>>> + Send + 'static>(
    splits: impl IntoIterator<Item = S, IntoIter: Send + 'static>,
    mut open: impl FnMut(S) -> Result<I> + Send + 'static,
) -> Tasks<Morsel> {
    Box::new(splits.into_iter().flat_map(move |split| {
        let (tasks, error) =
            open(split).map_or_else(|error| (None, Some(Err(error))), |tasks| (Some(tasks), None));
        tasks.into_iter().flatten().chain(error)
    }))
}

/// Runs `stages` on each morsel, on the worker that made it.
pub fn with_stages(tasks: Tasks<Morsel>, stages: Arc<[Arc<dyn Stage>]>) -> Tasks<Morsel> {
    Box::new(tasks.map(move |task| {
        let stages = stages.clone();
        Ok(task?.map(move |morsel| stages.iter().try_fold(morsel, |morsel, stage| stage.apply(morsel))))
    }))
}
