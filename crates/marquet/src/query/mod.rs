//! Turns the options and the inputs' schema into hints for the source and stages for its morsels.

mod output;
mod stages;
mod steps;

use std::sync::Arc;

use arrow_schema::{Fields, SchemaRef};
use marquet_flow::{Context, Ordered, Result};
use marquet_table::{Hints, Morsel, Plan, SortKey, SortMorsel, Stage, with_stages};

use self::steps::{Steps, located};
use crate::covering::OwnCovering;
use crate::extent::Extent;
use crate::frames::{Frames, ShapeIn};
use crate::inputs::Inputs;
use crate::options::Curve;
use crate::{Options, SelectOptions};

pub type Stages = Arc<[Arc<dyn Stage>]>;

pub struct Query {
    pub hints: Hints,
    stages: Stages,
    /// Two only where a limit comes between the sort and the partitions.
    pub sorts: Vec<Sorting>,
    /// What `--sort` names.
    pub order: Vec<SortKey>,
    /// That of the result.
    pub schema: SchemaRef,
    /// The keys of a dataset's directories, and the result with them.
    pub keys: Fields,
    pub keyed_schema: SchemaRef,
    /// Watches the primary geometry, if it is read.
    pub extent: Option<Arc<Extent>>,
    /// The schema that the gates judge: the inputs', with any geometry that is made.
    pub located: SchemaRef,
    pub frames: Option<Frames>,
    pub own_covering: Option<Arc<OwnCovering>>,
    pub curve: Curve,
}

#[derive(Clone)]
pub struct Sorting {
    pub stage: Arc<SortMorsel>,
    /// The morsels have been through the stage. They have not if a limit had to see them first.
    pub is_applied: bool,
    /// A limit that applies to the sorted rows.
    pub limit: Option<u64>,
    /// What sorted morsels go through.
    pub after: Stages,
}

/// What becomes of the keys of `--partition-by`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Routing {
    /// The rows come out directory by directory, without their keys.
    Directories,
    /// The keys are columns of the result, which is sorted only as far as a limit needs.
    KeysAsColumns,
}

impl SelectOptions {
    /// Whether rows are selected by place.
    pub(crate) fn needs_geometry(&self) -> bool {
        self.bbox.is_some() || self.intersects.is_some()
    }

    pub(crate) fn uses_geometry(&self) -> bool {
        self.needs_geometry()
            || self.dst_crs.is_some()
            || self.sort.iter().any(|sort| sort.to_lowercase().contains(HILBERT))
    }
}

const HILBERT: &str = "hilbert";

impl Query {
    pub fn new(inputs: &Inputs, options: &Options, shape_in: ShapeIn, context: &Context) -> Result<Self> {
        let steps = Steps::new(inputs, options, shape_in, context);
        steps
            .and_then(|steps| steps.into_query(inputs, options))
            .map_err(|error| error.in_file(inputs.name()))
    }

    /// Whether the inputs' extents must be found before [`Query::new`] can choose a datum operation.
    pub fn needs_survey(inputs: &Inputs, options: &Options, context: &Context) -> bool {
        let frames = located(inputs, &options.read, context).ok().and_then(|(.., frames)| frames);
        [&options.select.dst_crs, &options.select.bbox_crs]
            .into_iter()
            .flatten()
            .any(|target| frames.iter().any(|frames| frames.lack_needed_extent(target)))
    }

    /// The schema to write, once a sort has seen all rows.
    pub fn judged(&self, schema: &SchemaRef) -> Result<SchemaRef> {
        self.own_covering.as_ref().map_or(Ok(schema.clone()), |covering| covering.judged(schema))
    }

    /// Whether its morsels have been through the first sort's stage.
    pub fn yields_pieces(&self) -> bool {
        self.sorts.first().is_some_and(|first| first.is_applied)
    }

    /// Adds stages that see the rows as the source gives them.
    pub fn start_with(&mut self, stages: impl IntoIterator<Item = Arc<dyn Stage>>) {
        self.stages = stages.into_iter().chain(self.stages.iter().cloned()).collect();
    }

    pub fn end_with(&mut self, stages: impl IntoIterator<Item = Arc<dyn Stage>>) {
        self.stages = self.stages.iter().cloned().chain(stages).collect();
    }

    /// The morsels of a plan, through every stage before a sort.
    pub fn run(&self, inputs: &Inputs, plan: &Plan, context: &Context) -> Result<Ordered<Morsel>> {
        let pass = context.child();
        let tasks = inputs.source.clone().read(plan.splits.clone(), self.hints.clone(), pass.clone());
        Ordered::start(&pass, with_stages(tasks, self.stages.clone()))
    }
}
