//! Rows that wait to be encoded together.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, StructArray};
use arrow_select::concat::concat_batches;
use marquet_flow::{Context, Reservation, Result};
use marquet_table::{Boxes, Morsel, logical_bytes};

use super::column::Rows;
use super::layout::Role;

/// A row's box and type.
pub const BOX_BYTES: usize = 34;
/// So many morsels in a row are joined if they are tiny, since their arrays then take more memory than their rows.
const JOINED: usize = 64;
const TINY_BYTES: usize = 4 << 10;

pub struct Stripe {
    pub rows: usize,
    pub bytes: usize,
    batches: Vec<RecordBatch>,
    boxes: Vec<Boxes>,
    /// How many tiny batches are at the end.
    tiny: usize,
    memory: Reservation,
}

impl Stripe {
    pub fn new(context: &Context) -> Self {
        let memory = context.memory.sink.charge(0);
        Self { rows: 0, bytes: 0, batches: Vec::new(), boxes: Vec::new(), tiny: 0, memory }
    }

    /// `bytes` is the size of the rows, and `held` what they keep alive.
    pub fn push(&mut self, morsel: Morsel, bytes: usize, held: usize) -> Result<()> {
        // The first batch stays whole, since it gives the order of any categories.
        self.tiny = if bytes < TINY_BYTES && self.rows > 0 { self.tiny + 1 } else { 0 };
        (self.rows, self.bytes) = (self.rows + morsel.rows(), self.bytes + bytes);
        self.memory.resize(self.memory.bytes() + held);
        self.batches.push(morsel.batch);
        self.boxes.extend(morsel.boxes);
        if self.tiny == JOINED {
            let parts = self.batches.split_off(self.batches.len() - std::mem::take(&mut self.tiny));
            self.batches.push(concat_batches(parts[0].schema_ref(), &parts)?);
        }
        Ok(())
    }

    /// One column's rows, and their size.
    pub fn column(&self, role: &Role) -> Result<(Rows, usize)> {
        let arrays = |slices: Vec<ArrayRef>| {
            let bytes = slices.iter().map(|slice| logical_bytes(slice, 0..slice.len())).sum();
            (Rows::Arrays(slices), bytes)
        };
        let slices = |index: usize| self.batches.iter().map(move |batch| batch.column(index));
        Ok(match role {
            Role::Values { index, .. } => arrays(slices(*index).cloned().collect()),
            Role::Children { index, children } => {
                let part = |whole: &StructArray| {
                    let (fields, columns) =
                        (&whole.fields()[children.clone()], &whole.columns()[children.clone()]);
                    Ok(Arc::new(StructArray::try_new(fields.into(), columns.into(), whole.nulls().cloned())?)
                        as _)
                };
                arrays(slices(*index).map(|slice| part(slice.as_struct())).collect::<Result<_>>()?)
            }
            Role::Covering { geometry } => {
                let boxes = self.boxes.iter().filter(|boxes| boxes.column() == geometry);
                (Rows::Boxes(boxes.cloned().collect()), self.rows * BOX_BYTES)
            }
        })
    }
}
