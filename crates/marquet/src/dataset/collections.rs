//! Gives each collection of STAC items files with only its own columns.

use std::sync::Arc;

use arrow_schema::{Fields, Schema, SchemaRef};
use marquet_dataset::{DatasetSink, MakeSink, keys_in};
use marquet_flow::{Context, Ordered, Result};
use marquet_json::{narrowed, polished};
use marquet_table::json::{Records, STAC_KEY, is_stac, stac_collections, stac_key};
use marquet_table::{Conform, FindBoxes, Morsel, Spool, Stage, with_fields, with_key, with_stages};

const KEY: &str = "collection";

pub fn is_by_collection(schema: &Schema, keys: &Fields) -> bool {
    keys.find(KEY).is_some() && is_stac(schema)
}

/// Each partition is spooled, since its schema is known only after its last row.
pub fn write_narrow(
    morsels: impl Iterator<Item = Result<Morsel>>,
    wide: &SchemaRef,
    sink: &mut DatasetSink,
    make: &dyn Fn(SchemaRef) -> MakeSink,
    context: &Context,
) -> Result<()> {
    let mut morsels = morsels.peekable();
    while let Some(first) = morsels.next().transpose()? {
        let (partition, mut spool) = (first.partition.clone(), Spool::new(context));
        let is_alike = |next: &Result<Morsel>| next.as_ref().map_or(true, |next| next.partition == partition);
        for morsel in std::iter::once(Ok(first)).chain(std::iter::from_fn(|| morsels.next_if(is_alike))) {
            let mut morsel = morsel?;
            morsel.batch = narrowed(&marquet_table::conform_batch(&morsel.batch, wide)?)?;
            spool.push(morsel)?;
        }
        let schema = own_schema(
            &spool.schema().unwrap_or(wide.clone()),
            wide,
            partition.as_deref().unwrap_or_default(),
        );
        let (pass, stages) = (
            context.child(),
            [Arc::new(Conform(schema.clone())) as Arc<dyn Stage>, Arc::new(FindBoxes::of(&schema)?)],
        );
        sink.continue_with(make(schema.clone()))?;
        let tasks = with_stages(
            Box::new(Arc::new(spool).replay(&context.memory.spool, |_| true, &schema, &pass)),
            stages.into(),
        );
        Ordered::start(&pass, tasks)?.try_for_each(|morsel| sink.write(morsel?))?;
    }
    Ok(())
}

/// With its columns in the table's order, and only its own Collection.
fn own_schema(narrow: &Schema, wide: &Schema, partition: &str) -> SchemaRef {
    let fields: Fields = wide
        .fields()
        .iter()
        .filter_map(|field| Some(narrow.fields().find(field.name())?.1.clone()))
        .collect();
    let id = keys_in(partition).into_iter().find(|(name, _)| name == KEY).and_then(|(_, id)| id);
    let mut collections = wide.metadata().get(STAC_KEY).map(|key| stac_collections(key)).unwrap_or_default();
    collections.retain(|known, _| Some(known) == id.as_ref());
    let schema = with_key(with_fields(wide, fields), STAC_KEY, Some(stac_key(collections)));
    Arc::new(polished(&schema, Records::Items))
}
