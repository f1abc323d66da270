//! The source of a job whose rows come from its caller.

use std::fmt;
use std::sync::{Arc, Mutex};

use arrow_schema::SchemaRef;
use crossbeam_channel::Receiver;
use marquet_flow::{Context, Error, Result, Task, Tasks, Weigh};
use marquet_table::{Hints, Morsel, Plan, Source, Split, Spool, tasks_of};

pub struct Given {
    schema: SchemaRef,
    rows: Mutex<Rows>,
}

enum Rows {
    /// They end when the sender is dropped. A caller that gives up cancels the job first.
    Arriving(Receiver<Morsel>),
    Spooled(Arc<Spool>),
    Taken,
}

impl Given {
    pub fn arriving(schema: SchemaRef, morsels: Receiver<Morsel>) -> Self {
        Self { schema, rows: Mutex::new(Rows::Arriving(morsels)) }
    }

    pub fn spooled(schema: SchemaRef, spool: Spool) -> Self {
        Self { schema, rows: Mutex::new(Rows::Spooled(spool.into())) }
    }

    fn tasks(&self, hints: &Hints, context: Context) -> Result<Tasks<Morsel>> {
        let mut rows = self.rows.lock().map_err(Error::internal)?;
        let spool = match std::mem::replace(&mut *rows, Rows::Taken) {
            Rows::Arriving(morsels) if hints.reads_again => {
                let mut spool = Spool::new(&context);
                while let Some(morsel) = context.cancel.receive(&morsels)? {
                    spool.push(morsel)?;
                }
                Arc::new(spool)
            }
            Rows::Arriving(morsels) => {
                return Ok(Box::new(std::iter::from_fn(move || next_task(&morsels, &context).transpose())));
            }
            Rows::Spooled(spool) => spool,
            Rows::Taken => return Err(Error::internal("the tables cannot be read twice")),
        };
        *rows = Rows::Spooled(spool.clone());
        Ok(Box::new(spool.replay(&context.memory.morsels, |_| true, &hints.columns, &context)))
    }
}

fn next_task(morsels: &Receiver<Morsel>, context: &Context) -> Result<Option<Task<Morsel>>> {
    let Some(morsel) = context.cancel.receive(morsels)? else { return Ok(None) };
    let bytes = morsel.bytes();
    let reservation = context.reserve_morsel(bytes, bytes * context.pool.workers(), "one of its rows")?;
    Ok(Some(Task::single(reservation, move || Ok(morsel))))
}

impl Source for Given {
    fn schemas(&self) -> Vec<SchemaRef> {
        vec![self.schema.clone()]
    }

    fn plan(&self, hints: &Hints, _: &Context) -> Result<Plan> {
        Ok(Plan::whole_files(hints, |_| None))
    }

    fn read(self: Arc<Self>, splits: Vec<Split>, hints: Hints, context: Context) -> Tasks<Morsel> {
        tasks_of(splits, move |_| self.tasks(&hints, context.clone()))
    }
}

impl fmt::Debug for Given {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Given")
    }
}
