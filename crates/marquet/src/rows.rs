//! One pass over the inputs: morsels in order, with bad rows dealt with, and the limit and the sort applied.

use std::sync::Arc;

use arrow_array::RecordBatch;
use marquet_flow::{Context, ErrorKind, Ordered, Result, Tasks};
use marquet_store::StagedFile;
use marquet_table::{BadRow, FindBoxes, Morsel, Plan, Sorter, Stage, with_stages};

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
    /// The rows have been counted in `selected`.
    is_counted: bool,
    may_replan: bool,
    pub rejects: Option<Rejects>,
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
        extent: Option<Arc<Extent>>,
        context: &Context,
    ) -> Result<Self> {
        context.progress.rows_expected.set(plan.rows);
        let remaining = query.hints.limit.unwrap_or(u64::MAX);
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
            is_counted: false,
            may_replan: inputs.source.is_guessed(),
            rejects,
            extent,
            context: context.clone(),
        })
    }

    /// Goes on from what [`Rows::hand_over`] gave in other processes. `pass` is the context of the tasks.
    pub fn resume(query: &Query, tasks: Tasks<Morsel>, pass: &Context, context: &Context) -> Result<Self> {
        let stages: Vec<Arc<dyn Stage>> = if query.yields_pieces() {
            Vec::new()
        } else {
            vec![Arc::new(FindBoxes::of(&query.keyed_schema)?)]
        };
        let remaining = query.hints.limit.unwrap_or(u64::MAX);
        Ok(Self {
            morsels: (remaining > 0)
                .then(|| Ordered::start(pass, with_stages(tasks, stages.into())))
                .transpose()?,
            remaining,
            sorts: query.sorts.iter().rev().cloned().collect(),
            selected: Vec::new(),
            is_counted: true,
            may_replan: false,
            rejects: None,
            extent: None,
            context: context.clone(),
        })
    }

    /// Gives out the selected rows as they are before any sort ends: as pieces in order, if they are pieces.
    pub fn hand_over(&mut self, mut take: impl FnMut(&RecordBatch) -> Result<()>) -> Result<()> {
        if let Some(sort) = self.sorts.pop().filter(|sort| sort.is_applied) {
            let pass = self.context.child();
            let pieces = self.sorter(&sort)?.finish_as_pieces(&pass)?;
            (self.morsels, self.is_counted) = (Some(Ordered::start(&pass, pieces)?), true);
            self.remaining = sort.limit.unwrap_or(u64::MAX);
        }
        while let Some(morsel) = self.next_admitted()? {
            take(&morsel.batch)?;
        }
        Ok(())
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

    /// Takes all the rows that are left.
    fn sorter(&mut self, Sorting { stage, is_applied, .. }: &Sorting) -> Result<Sorter> {
        let mut sorter = Sorter::new(stage, &self.context);
        while let Some(morsel) = self.next_admitted()? {
            let mut morsel = if *is_applied { morsel } else { stage.apply(morsel)? };
            morsel.bad_rows.pop().map_or(Ok(()), |bad| Err(bad.error))?;
            sorter.push(morsel)?;
        }
        Ok(sorter)
    }

    /// Goes on with the sorted rows in place of the selected ones.
    fn sort_all(&mut self, sort: Sorting) -> Result<()> {
        let (sorter, pass) = (self.sorter(&sort)?, self.context.child());
        (self.remaining, self.is_counted) = (sort.limit.unwrap_or(u64::MAX), true);
        self.morsels = (self.remaining > 0)
            .then(|| Ordered::start(&pass, with_stages(sorter.finish(&pass)?, sort.after)))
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
            rejects.write(&bad_rows)?;
        }
        let progress = &self.context.progress;
        progress.rows_read.add(morsel.rows_read);
        progress.rows_rejected.add(bad_rows.len() as u64);
        if !self.is_counted {
            self.selected[morsel.origin.file] += morsel.rows() as u64;
        }
        self.remaining -= morsel.rows() as u64;
        Ok(morsel)
    }
}
