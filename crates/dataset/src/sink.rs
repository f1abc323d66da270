//! Turns rows that arrive partition by partition into staged files. One large file is open at a time, and each
//! small one is a task on the pool.

use std::collections::VecDeque;
use std::sync::Arc;

use marquet_flow::{Context, Pending, Reservation, Result, Weigh, counted};
use marquet_store::{Output, StagedFile, Stager};
use marquet_table::{InOrder, Morsel, Sink};

use crate::Names;

/// Rows up to this size make a file that is smaller than one part of an upload.
const SMALL_FILE_BYTES: usize = 2 << 20;
const MOST_UPLOADS: usize = 128;
/// What is kept of each file beside its path, with the copies made for the journal.
const BYTES_PER_FILE: usize = 500;

pub type MakeSink = Arc<dyn Fn(Output, &Context) -> Result<Box<dyn Sink>> + Send + Sync>;

pub struct DatasetSink {
    stager: Stager,
    make: MakeSink,
    names: Names,
    /// No more than this is sure to make one file.
    small_bytes: usize,
    partition: Arc<str>,
    rows: Rows,
    encoding: InOrder<(String, Vec<StagedFile>)>,
    sending: VecDeque<(String, Pending<StagedFile>, Reservation)>,
    staged: Vec<(String, StagedFile)>,
    records: Reservation,
    context: Context,
}

/// Those of the current file.
enum Rows {
    Few(Vec<Morsel>, Reservation),
    Many(String, Box<dyn Sink>),
}

impl Rows {
    fn none(context: &Context) -> Self {
        Self::Few(Vec::new(), context.memory.sink.charge(0))
    }
}

impl DatasetSink {
    pub fn new(
        stager: Stager,
        make: MakeSink,
        names: Names,
        file_bytes: Option<f64>,
        context: &Context,
    ) -> Self {
        let small_bytes = file_bytes.map_or(usize::MAX, |bytes| bytes as usize / 2);
        Self {
            stager,
            make,
            names,
            small_bytes: small_bytes.min(SMALL_FILE_BYTES).min(context.memory.sink.capacity() / 16),
            partition: "".into(),
            rows: Rows::none(context),
            encoding: InOrder::new(context),
            sending: VecDeque::new(),
            staged: Vec::new(),
            records: context.memory.sink.charge(0),
            context: context.clone(),
        }
    }

    pub fn write(&mut self, morsel: Morsel) -> Result<()> {
        if let Some(partition) = morsel.partition.clone().filter(|partition| *partition != self.partition) {
            self.close_file()?;
            self.partition = partition;
        }
        let Rows::Few(few, memory) = &mut self.rows else { return self.stream(morsel) };
        memory.resize(memory.bytes() + morsel.bytes());
        few.push(morsel);
        if memory.bytes() > self.small_bytes {
            std::mem::take(few).into_iter().try_for_each(|morsel| self.stream(morsel))?;
        }
        Ok(())
    }

    /// The files with their paths below the root, in that order.
    pub fn finish(mut self) -> Result<Vec<(String, StagedFile)>> {
        self.close_file()?;
        while let Some((path, files)) = self.encoding.next_remaining()? {
            self.send(path, files)?;
        }
        while self.await_oldest()? {}
        self.staged.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(self.staged)
    }

    /// The files from here on are made by `make`.
    pub fn continue_with(&mut self, make: MakeSink) -> Result<()> {
        self.close_file().map(|()| self.make = make)
    }

    /// Stages one file with no rows, in the root.
    pub fn finish_empty(mut self) -> Result<Vec<(String, StagedFile)>> {
        self.open_file()?;
        self.finish()
    }

    fn open_file(&mut self) -> Result<()> {
        let path = self.next_path()?;
        let sink = (self.make)(self.stager.create(&path)?, &self.context)?;
        self.rows = Rows::Many(path, sink);
        Ok(())
    }

    fn next_path(&mut self) -> Result<String> {
        let (path, share) = (self.names.next(&self.partition), &self.context.memory.sink);
        self.records.resize(self.records.bytes() + BYTES_PER_FILE + 3 * path.len());
        if self.records.bytes() > share.capacity() {
            let what = format!("keeping track of {} so far", counted(self.staged.len() as u64, "file"));
            return Err(share.refusal(2 * self.records.bytes(), &what));
        }
        Ok(path)
    }

    fn stream(&mut self, mut morsel: Morsel) -> Result<()> {
        loop {
            let Rows::Many(_, sink) = &mut self.rows else {
                self.open_file()?;
                continue;
            };
            let Some(rest) = sink.fill(morsel)? else { return Ok(()) };
            self.close_file()?;
            morsel = rest;
        }
    }

    fn close_file(&mut self) -> Result<()> {
        match std::mem::replace(&mut self.rows, Rows::none(&self.context)) {
            Rows::Many(path, sink) => self.send(path, sink.finish()?)?,
            Rows::Few(few, _) if few.is_empty() => {}
            Rows::Few(few, memory) => {
                let (path, stager, make, context) =
                    (self.next_path()?, self.stager.clone(), self.make.clone(), self.context.inline());
                self.encoding.start(memory.bytes(), move || {
                    let mut sink = make(stager.create(&path)?, &context)?;
                    few.into_iter().try_for_each(|morsel| sink.write(morsel))?;
                    Ok((path, sink.finish()?))
                });
            }
        }
        while let Some((path, files)) = self.encoding.next_due()? {
            self.send(path, files)?;
        }
        Ok(())
    }

    fn send(&mut self, path: String, files: Vec<StagedFile>) -> Result<()> {
        let share = self.context.memory.upload.clone();
        for file in files {
            let memory = share.charge(file.held_bytes());
            self.sending.push_back((path.clone(), self.stager.settle(file)?, memory));
        }
        while self.sending.front().is_some_and(|(_, oldest, _)| {
            oldest.is_ready() || share.is_overdrawn() || self.sending.len() > MOST_UPLOADS
        }) {
            self.await_oldest()?;
        }
        Ok(())
    }

    fn await_oldest(&mut self) -> Result<bool> {
        let Some((path, file, _memory)) = self.sending.pop_front() else { return Ok(false) };
        self.staged.push((path, file.wait()?));
        Ok(true)
    }
}
