//! Orders the steps into stages, and works out what the source may skip.

use std::sync::Arc;

use arrow_schema::{Schema, SchemaRef};
use marquet_dataset::{AddKeys, directories_for};
use marquet_flow::Result;
use marquet_table::{
    AddColumn, ColumnPath, Condition, Conform, Filter, FindBoxes, Hints, Partitioning, Projection, SortKey,
    SortMorsel, SortValue, Stage,
};

use super::steps::Steps;
use super::{Query, Routing, Sorting};
use crate::covering::OwnCovering;
use crate::inputs::Inputs;
use crate::{Options, SelectOptions};

impl Steps {
    /// What the steps read of the located schema, worked out from the last step back. Unused steps are dropped.
    fn needed(&mut self, select: &SelectOptions) -> Projection {
        let mut needed = Projection::leaves(&self.output);
        self.sort.iter().flat_map(SortKey::columns).for_each(|path| needed.add(path));
        self.condition
            .iter()
            .flat_map(|condition| condition.expr.columns())
            .for_each(|path| needed.add(path.clone()));
        self.added.reverse();
        self.added.retain(|added| {
            let is_used = needed.has(&added.name);
            needed.remove(&added.name);
            added.value.columns().into_iter().filter(|_| is_used).for_each(|path| needed.add(path.clone()));
            is_used
        });
        self.added.reverse();
        self.frames
            .iter()
            .filter(|_| select.needs_geometry())
            .for_each(|frames| needed.add(ColumnPath::top(&frames.column)));
        needed
    }

    pub fn into_query(mut self, inputs: &Inputs, options: &Options) -> Result<Query> {
        let select = &options.select;
        let mut needed = self.needed(select);
        let find_boxes = find_boxes(&needed.keep(&self.located))?;
        let spatial =
            self.spatial.filter(|_| self.frames.as_ref().is_some_and(|frames| needed.has(&frames.column)));
        let locate = self.locate.filter(|locate| needed.has(locate.name()));
        if let Some(locate) = &locate {
            needed.remove(locate.name());
            locate.inputs().iter().for_each(|column| needed.add(ColumnPath::top(column)));
        }
        let columns = needed.keep(&inputs.schema);
        // The first rows along a curve would be one corner of the data, so there the limit comes first.
        let limits_sorted = self.sort.first().is_some_and(|first| matches!(first.value, SortValue::Expr(_)));
        let (limit_before, limit_after) =
            if limits_sorted { (None, select.limit) } else { (select.limit, None) };
        let pushed = self.condition.clone().filter(|_| inputs.keys_are_certain);
        let hints = Hints {
            // A geometry that is made here has no statistics in the source, whatever its name.
            regions: spatial
                .as_ref()
                .filter(|_| locate.is_none())
                .map_or_else(Vec::new, |spatial| spatial.regions.clone())
                .into(),
            files: pushed.as_ref().map_or_else(
                || (0..inputs.keys.num_rows()).collect(),
                |condition| condition.may_match(&inputs.keys).set_indices().collect(),
            ),
            condition: pushed,
            keys: inputs.keys.clone(),
            keeps_bad_rows: options.read.rejects.is_some(),
            reads_again: false,
            limit: limit_before,
            is_filtered: select.needs_geometry() || self.condition.is_some(),
            columns: columns.clone(),
        };

        let mut stages: Vec<Arc<dyn Stage>> = Vec::new();
        if inputs.keys.num_columns() > 0 {
            stages.push(Arc::new(AddKeys {
                keys: inputs.files.keys.clone().into(),
                table: inputs.keys.clone(),
                wanted: columns.clone(),
            }));
        }
        stages.push(Arc::new(Conform(columns)));
        stages.extend(locate.map(|locate| Arc::new(locate) as _));
        // Rows are dropped as early as they can be: a later step neither works nor fails on them.
        let placed: Vec<_> =
            [find_boxes].into_iter().chain(spatial.iter().map(|spatial| spatial.selection.clone())).collect();
        let computed = computed(self.added, self.condition);
        stages.extend(if select.needs_geometry() { [placed, computed] } else { [computed, placed] }.concat());
        stages.extend(spatial.iter().map(|spatial| spatial.reprojection.clone()));
        let routing =
            options.write.routing.filter(|_| !self.keys.is_empty() || !options.write.upsert.is_empty());
        let stored = Projection::from_iter(self.keys.iter().map(|key| ColumnPath::top(key.name())))
            .drop_from(&self.output);
        let (mut sorts, partitions) = (Vec::new(), routing == Some(Routing::Directories));
        let sorting = |keys: &[SortKey],
                       partitioning: Option<Partitioning>,
                       schema: &SchemaRef,
                       limit,
                       is_applied|
         -> Result<_> {
            let stage = Arc::new(SortMorsel::new(keys.to_vec(), partitioning, schema, limit)?);
            Ok(Sorting {
                stage,
                is_applied,
                limit,
                after: [Arc::new(Conform(schema.clone())), self::find_boxes(schema)?].into(),
            })
        };
        if limit_after.is_some() || routing.is_none() && !self.sort.is_empty() {
            sorts.push(sorting(&self.sort, None, &self.output, limit_after, limit_before.is_none())?);
        }
        if partitions {
            // The sort is stable, so rows that are in order stay so.
            let (order, is_applied) =
                (if sorts.is_empty() { &self.sort[..] } else { &[] }, select.limit.is_none());
            let columns = Arc::new(Schema::new(self.keys.clone()));
            sorts.push(sorting(
                order,
                Some(Partitioning { columns, directories: directories_for }),
                &stored,
                None,
                is_applied,
            )?);
        }
        let own_covering = OwnCovering::of(&self.output)?.filter(|_| !sorts.is_empty());
        stages.extend(own_covering.clone().map(|covering| covering as _));
        stages.extend(sorts.first().map_or(Some(Arc::new(Conform(self.output.clone())) as _), |first| {
            first.is_applied.then(|| first.stage.clone() as _)
        }));
        let extent = spatial.and_then(|spatial| spatial.extent);
        Ok(Query {
            hints,
            stages: stages.into(),
            sorts,
            order: self.sort,
            schema: if partitions { stored } else { self.output.clone() },
            keys: self.keys,
            keyed_schema: self.output,
            extent,
            located: self.located,
            frames: self.frames,
            own_covering,
            curve: self.curve,
        })
    }
}

fn find_boxes(schema: &Schema) -> Result<Arc<dyn Stage>> {
    Ok(Arc::new(FindBoxes::of(schema)?))
}

/// The filter runs as soon as the columns that it reads have been added.
fn computed(added: Vec<AddColumn>, condition: Option<Condition>) -> Vec<Arc<dyn Stage>> {
    let is_read = |added: &AddColumn| {
        condition.iter().any(|condition| condition.expr.columns().iter().any(|path| path.0[0] == added.name))
    };
    let filter_at = added.iter().rposition(is_read).map_or(0, |last| last + 1);
    let mut stages: Vec<Arc<dyn Stage>> = added.into_iter().map(|added| Arc::new(added) as _).collect();
    stages.splice(filter_at..filter_at, condition.map(|condition| Arc::new(Filter(condition.expr)) as _));
    stages
}
