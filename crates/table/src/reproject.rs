use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, BinaryArray, RecordBatch};
use arrow_buffer::OffsetBuffer;
use marquet_flow::{Context, Error, Result};
use marquet_geo::{Change, Handling, Reprojection};

use crate::{FindBoxes, Geometry, Morsel, Stage};

/// Moves a geometry column whose boxes have been found, and finds them again.
pub struct Reproject {
    pub column: Arc<str>,
    pub reprojection: Reprojection,
    /// The column before and after.
    pub from: Geometry,
    pub to: Geometry,
    pub context: Context,
}

impl Stage for Reproject {
    fn apply(&self, mut morsel: Morsel) -> Result<Morsel> {
        let boxes = morsel.boxes_of(&self.column)?;
        let extent = boxes.extent();
        if self.reprojection.leaves_alone(&extent) {
            return Ok(morsel);
        }
        if self.from.edges != self.to.edges && boxes.kinds().any(|kind| !kind.is_edgeless()) {
            return Err(Error::crs("lines and polygons with non-planar edges cannot be projected")
                .in_file(&morsel.origin.name)
                .in_column(&*self.column));
        }
        let is_planar = self.to.edges.is_none();
        let how = Handling {
            checks_domain: !self.reprojection.is_safe_within(&extent),
            keeps_counterclockwise: is_planar && self.to.details.orientation.is_some(),
            is_planar,
        };
        let index = morsel.batch.schema_ref().index_of(&self.column)?;
        let values = morsel.batch.column(index).as_binary::<i32>();
        let (mut moved, mut offsets, mut errors) =
            (Vec::with_capacity(crate::logical_bytes(values, 0..values.len())), vec![0], Vec::new());
        let (mut wrapped, mut split) = (0, 0);
        for (row, wkb) in values.iter().enumerate() {
            let start = moved.len();
            match wkb.map(|wkb| self.reprojection.apply(wkb, how, &mut moved)) {
                Some(Ok(Change::Wrapped)) => wrapped += 1,
                Some(Ok(Change::Split)) => split += 1,
                Some(Err(cause)) => {
                    moved.splice(start.., values.value(row).iter().copied());
                    errors.push((
                        row,
                        Error::crs(cause)
                            .in_column(&*self.column)
                            .with_hint("Check --src-crs; --rejects FILE sets such rows aside"),
                    ));
                }
                _ => {}
            }
            offsets.push(i32::try_from(moved.len()).map_err(Error::internal)?);
        }
        self.context.progress.tally(
            "wrapped",
            "geometries whose longitudes were brought between -180° and 180°",
            wrapped,
        );
        self.context.progress.tally("split_at_180", "geometries split at 180°", split);
        let mut columns = morsel.batch.columns().to_vec();
        columns[index] = Arc::new(BinaryArray::try_new(
            OffsetBuffer::new(offsets.into()),
            moved.into(),
            values.nulls().cloned(),
        )?);
        morsel.batch = RecordBatch::try_new(morsel.batch.schema(), columns)?;
        morsel.boxes.retain(|boxes| boxes.column() != &*self.column);
        FindBoxes(vec![self.column.clone()]).apply(morsel.set_aside(errors, Morsel::row_as_text)?)
    }
}
