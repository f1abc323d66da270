//! One pass over the inputs: morsels in order, with bad rows dealt with, and the limit and the sort applied.

use std::sync::Arc;

use marquet_flow::{Context, ErrorKind, Ordered, Result};
use marquet_store::StagedFile;
use marquet_table::{BadRow, Morsel, Plan, Sorter, Stage, with_stages};

use crate::extent::Extent;
use crate::inputs::Inputs;
use crate::query::{Query, Sorting};
use crate::rejects::Rejects;

pub struct Rows {
    /// `None` once the limit is reached, which stops the work behind it.
    morsels: Option<Ordered<Morsel>>,
    remaining: u64,
    /// The sorts that are still to come, the last first.
    sorts: Vec<Sorting>,
    /// For each input file, the rows that passed the selection.
    pub selected: Vec<u64>,
    is_sorted: bool,
    may_replan: bool,
    rejects: Option<Rejects>,
    /// Set if finding no rows should be explained by the extent of those that were read.
    extent: Option<Arc<Extent>>,
    context: Context,
}

impl Rows {
    pub fn start(
        inputs: &Inputs,
        query: &Query,
        plan: &Plan,
        rejects: Option<Rejects>,
        may_miss: bool,
        context: &Context,
    ) -> Result<Self> {
        context.progress.rows_expected.set(plan.rows);
        let remaining = query.hints.limit.unwrap_or(u64::MAX);
        let is_pruned = plan.splits.len() < inputs.files.total
            || plan.row_groups() < plan.row_groups_total
            || plan.pages_skipped > 0;
        context.progress.bytes_expected.set(if plan.bytes == 0 {
            0
        } else {
            context.progress.bytes_read.get() + plan.bytes
        });
        Ok(Self {
            morsels: (remaining > 0).then(|| query.run(inputs, plan, context)).transpose()?,
            remaining,
            sorts: query.sorts.iter().rev().cloned().collect(),
            selected: vec![0; inputs.files.inputs.len()],
            is_sorted: false,
            may_replan: inputs.source.is_guessed(),
            rejects,
            extent: query.extent.clone().filter(|_| !may_miss && !is_pruned),
            context: context.clone(),
        })
    }

    /// The next morsel that has rows.
    pub fn next(&mut self) -> Result<Option<Morsel>> {
        while let Some(sort) = self.sorts.pop() {
            self.sort_all(sort)?;
        }
        let morsel = self.next_admitted()?;
        self.context.progress.rows_written.add(morsel.as_ref().map_or(0, |morsel| morsel.rows() as u64));
        Ok(morsel)
    }

    /// Takes all the selected rows, and goes on with the sorted ones in their place.
    fn sort_all(&mut self, Sorting { stage, is_applied, limit, after }: Sorting) -> Result<()> {
        let mut sorter = Sorter::new(&stage, &self.context);
        while let Some(morsel) = self.next_admitted()? {
            let mut morsel = if is_applied { morsel } else { stage.apply(morsel)? };
            morsel.bad_rows.pop().map_or(Ok(()), |bad| Err(bad.error))?;
            sorter.push(morsel)?;
        }
        let pass = self.context.child();
        (self.remaining, self.is_sorted) = (limit.unwrap_or(u64::MAX), true);
        self.morsels = (self.remaining > 0)
            .then(|| Ordered::start(&pass, with_stages(sorter.finish(&pass)?, after)))
            .transpose()?;
        Ok(())
    }

    fn next_admitted(&mut self) -> Result<Option<Morsel>> {
        while let Some(morsel) = self.morsels.as_mut().and_then(Iterator::next).transpose()? {
            let morsel = self.admit(morsel)?;
            if self.remaining == 0 {
                self.morsels = None;
            }
            if morsel.rows() > 0 {
                self.extent = None;
                return Ok(Some(morsel));
            }
        }
        self.extent.take().map_or(Ok(()), |extent| extent.check_seen())?;
        Ok(None)
    }

    pub fn finish_rejects(&mut self) -> Result<Vec<StagedFile>> {
        self.rejects.take().map_or(Ok(Vec::new()), Rejects::finish)
    }

    /// After a misfit: lets the source see the rest of the input, so that one new guess is enough.
    pub fn finish_as_scan(self) -> Result<()> {
        drop(self.rejects);
        self.morsels.into_iter().flatten().try_for_each(|morsel| morsel.map(drop))
    }

    /// A bad row beyond the limit does not count, so that the outcome does not depend on where morsels end.
    fn admit(&mut self, mut morsel: Morsel) -> Result<Morsel> {
        let mut bad_rows = std::mem::take(&mut morsel.bad_rows);
        if morsel.rows() as u64 >= self.remaining {
            let (rows, bad, read) = (self.remaining as usize, bad_rows.len(), morsel.rows_read);
            bad_rows.retain(|bad| morsel.rows_before(bad.number()) < rows);
            let beyond = morsel.rows() - rows + bad - bad_rows.len();
            morsel = Morsel { rows_read: read.saturating_sub(beyond as u64), ..morsel.slice(0, rows) };
        }
        bad_rows.sort_by_key(BadRow::number);
        let is_fatal = |bad: &&BadRow| {
            self.rejects.is_none() || self.may_replan && bad.error.kind() == ErrorKind::Misfit
        };
        if let Some(fatal) = bad_rows.iter().find(is_fatal) {
            return Err(fatal.error.clone());
        }
        if let Some(rejects) = self.rejects.as_mut().filter(|_| !bad_rows.is_empty()) {
            rejects.write(&bad_rows, &morsel.origin)?;
        }
        let progress = &self.context.progress;
        progress.rows_read.add(morsel.rows_read);
        progress.rows_rejected.add(bad_rows.len() as u64);
        self.selected[morsel.origin.file] += if self.is_sorted { 0 } else { morsel.rows() as u64 };
        self.remaining -= morsel.rows() as u64;
        Ok(morsel)
    }
}
