use std::sync::Arc;

use arrow_schema::SchemaRef;
use marquet_flow::{Context, Result, Task, Tasks};
use marquet_geo::Bbox;

use crate::{Morsel, Region};

/// What the job will keep. A source may use this to read less; the stages after it check everything again.
#[derive(Debug, Clone)]
pub struct Hints {
    /// The columns that are needed, down to the children of structs.
    pub columns: SchemaRef,
    pub region: Option<Region>,
    /// The job ends after this many rows of output.
    pub limit: Option<u64>,
    /// Some rows may be dropped, so the limit does not say how many must be read.
    pub is_filtered: bool,
}

/// A part of one input that can be read alone.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Split {
    /// The index of the file among the source's inputs.
    pub file: usize,
    /// `None` is the whole file.
    pub row_groups: Option<Vec<usize>>,
}

#[derive(Debug, Clone, Default)]
pub struct Plan {
    pub splits: Vec<Split>,
    pub row_groups_total: u64,
    /// What reading the splits will fetch; 0 if that is unknown.
    pub bytes: u64,
}

impl Plan {
    /// How many row groups will be read.
    pub fn row_groups(&self) -> u64 {
        self.splits.iter().flat_map(|split| &split.row_groups).map(|groups| groups.len() as u64).sum()
    }

    /// One split for each file, given their sizes.
    pub fn whole_files(sizes: impl Iterator<Item = Option<u64>>) -> Self {
        let sizes: Vec<_> = sizes.collect();
        let splits = (0..sizes.len()).map(|file| Split { file, row_groups: None }).collect();
        Self { splits, row_groups_total: 0, bytes: sizes.into_iter().sum::<Option<u64>>().unwrap_or(0) }
    }
}

/// Files of one format, opened far enough to know their columns.
pub trait Source: Send + Sync {
    /// The schema of each input.
    fn schemas(&self) -> Vec<SchemaRef>;

    /// The extent of a geometry column over all inputs, if metadata gives it.
    fn extent(&self, _column: &str) -> Option<Bbox> {
        None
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
