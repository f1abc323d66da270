use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow_schema::{Field, Fields, Schema, SchemaRef};
use marquet_flow::Result;
use marquet_table::json::{OWN_BOX, holds_geometries};
use marquet_table::{Geometry, Morsel, Stage, primary_geometry, with_fields};

/// Checks STAC items' own boxes before a sort, so that a computed covering can still take their place.
pub struct OwnCovering {
    column: String,
    has_failed: AtomicBool,
}

impl OwnCovering {
    pub fn of(schema: &Schema) -> Result<Option<Arc<Self>>> {
        let expected = primary_geometry(schema)?
            .filter(|(_, geometry)| geometry.details.has_own_covering && schema.index_of(OWN_BOX).is_ok());
        Ok(expected.map(|(column, _)| Arc::new(Self { column, has_failed: false.into() })))
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed.load(Relaxed)
    }

    pub fn note_failure(&self, has_failed: bool) {
        self.has_failed.fetch_or(has_failed, Relaxed);
    }

    /// `schema` as far as the rows so far bear it out.
    pub fn judged(&self, schema: &SchemaRef) -> Result<SchemaRef> {
        let judge = |field: &Arc<Field>| match Geometry::of(field)?.filter(|_| self.has_failed()) {
            Some(mut geometry) => {
                geometry.details.has_own_covering = false;
                Ok(Arc::new(geometry.tag(Field::clone(field))))
            }
            None => Ok(field.clone()),
        };
        Ok(with_fields(schema, schema.fields().iter().map(judge).collect::<Result<Fields>>()?).into())
    }
}

impl Stage for OwnCovering {
    fn apply(&self, morsel: Morsel) -> Result<Morsel> {
        self.note_failure(!holds_geometries(
            &morsel.batch[OWN_BOX],
            morsel.boxes_of(&self.column)?.extents(),
        ));
        Ok(morsel)
    }
}
