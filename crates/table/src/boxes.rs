use std::sync::Arc;

use arrow_array::builder::BinaryBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, RecordBatch};
use arrow_buffer::{BooleanBuffer, ScalarBuffer};
use marquet_flow::{Error, Result};
use marquet_geo::{Bbox, Kind, measure, to_iso};

use crate::{Morsel, Stage};

/// The planar box and the type of each row of one geometry column.
#[derive(Debug, Clone)]
pub struct Boxes {
    column: Arc<str>,
    /// Four to a row. Null and empty geometries have [`Bbox::EMPTY`].
    bounds: ScalarBuffer<f64>,
    /// ISO codes; 0 for null.
    kinds: ScalarBuffer<u16>,
}

impl Boxes {
    pub fn column(&self) -> &str {
        &self.column
    }

    #[inline]
    pub fn get(&self, row: usize) -> Bbox {
        self.bounds.as_chunks::<4>().0[row].into()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Bbox> + '_ {
        self.bounds.as_chunks::<4>().0.iter().map(|bounds| Bbox::from(*bounds))
    }

    /// Runs of rows of one type, or of nulls, with their lengths.
    pub fn runs(&self) -> impl Iterator<Item = (Option<Kind>, usize)> + '_ {
        self.kinds.chunk_by(|a, b| a == b).map(|run| (Kind::from_code(run[0].into()), run.len()))
    }

    /// The types that occur, perhaps with repeats.
    pub fn kinds(&self) -> impl Iterator<Item = Kind> + '_ {
        self.runs().filter_map(|(kind, _)| kind)
    }

    /// For each row, the box of a geometry that is not null.
    pub fn extents(&self) -> impl Iterator<Item = Option<Bbox>> + '_ {
        self.iter().zip(&self.kinds).map(|(bbox, kind)| (*kind != 0).then_some(bbox))
    }

    pub fn extent(&self) -> Bbox {
        let mut extent = Bbox::EMPTY;
        self.iter().for_each(|bbox| extent.add(&bbox));
        extent
    }

    pub(crate) fn slice(&self, offset: usize, length: usize) -> Self {
        let (bounds, kinds) = (self.bounds.slice(offset * 4, length * 4), self.kinds.slice(offset, length));
        Self { column: self.column.clone(), bounds, kinds }
    }

    pub(crate) fn filter(&self, keep: &BooleanBuffer) -> Self {
        let bounds: Vec<[f64; 4]> = keep.set_indices().map(|row| self.get(row).into()).collect();
        let kinds = keep.set_indices().map(|row| self.kinds[row]).collect();
        Self { column: self.column.clone(), bounds: bounds.into_flattened().into(), kinds }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bounds.inner().len() + self.kinds.inner().len()
    }
}

/// Checks the WKB of the named columns and finds their boxes, once for all later stages.
pub struct FindBoxes(pub Vec<Arc<str>>);

impl FindBoxes {
    pub fn of(schema: &arrow_schema::Schema) -> Result<Self> {
        Ok(Self(crate::geometry_columns(schema)?.into_iter().map(|(name, _)| name.into()).collect()))
    }
}

impl Stage for FindBoxes {
    fn apply(&self, mut morsel: Morsel) -> Result<Morsel> {
        let mut errors = Vec::new();
        for column in &self.0 {
            let index = morsel.batch.schema_ref().index_of(column)?;
            let values = morsel.batch.column(index).as_binary::<i32>();
            let mut bounds: Vec<[f64; 4]> = vec![Bbox::EMPTY.into(); values.len()];
            let (mut kinds, mut extended) = (vec![0; values.len()], false);
            for (row, wkb) in values.iter().enumerate() {
                match wkb.map(measure) {
                    None => {}
                    Some(Ok(found)) => {
                        (bounds[row], kinds[row]) = (found.bbox.into(), found.kind.code());
                        extended |= found.extended;
                    }
                    Some(Err(error)) => errors.push((row, Error::data(error).in_column(&**column))),
                }
            }
            if extended {
                let mut columns = morsel.batch.columns().to_vec();
                columns[index] = with_iso_codes(values);
                morsel.batch = RecordBatch::try_new(morsel.batch.schema(), columns)?;
            }
            morsel.boxes.push(Boxes {
                column: column.clone(),
                bounds: bounds.into_flattened().into(),
                kinds: kinds.into(),
            });
        }
        morsel.set_aside(errors, Morsel::row_as_text)
    }
}

fn with_iso_codes(values: &BinaryArray) -> ArrayRef {
    let (mut mended, mut wkb) =
        (BinaryBuilder::with_capacity(values.len(), values.values().len()), Vec::new());
    for value in values {
        wkb.clear();
        // An invalid value is copied as it is, and its row is already among the bad ones.
        mended.append_option(value.map(|value| to_iso(value, &mut wkb)).map(|_| &wkb));
    }
    Arc::new(mended.finish())
}
