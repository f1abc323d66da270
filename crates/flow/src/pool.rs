use std::sync::Arc;
use std::thread;

use crossbeam_channel::{Receiver, Sender, bounded, select_biased, unbounded};
use parking_lot::Mutex;

use crate::{Cancel, Error, Result, catch_panic};

type Job = Box<dyn FnOnce() + Send>;

/// Work that frees memory goes before work that fills it, so that buffers are used again while they are warm.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Urgency {
    Drains,
    Fills,
}

/// Worker threads that start the jobs of each urgency in the order given.
///
/// A pool belongs to one marquet job. Its threads start on demand and end with its last clone, so a
/// forked process inherits none that it would wait for.
#[derive(Debug, Clone)]
pub struct Pool {
    /// For each urgency.
    queues: [(Sender<Job>, Receiver<Job>); 2],
    started: Arc<Mutex<usize>>,
    workers: usize,
}

impl Pool {
    pub fn new(workers: usize) -> Self {
        Self { queues: [unbounded(), unbounded()], started: Arc::default(), workers }
    }

    pub(crate) fn inline(&self) -> Self {
        Self { workers: 0, ..self.clone() }
    }

    pub fn workers(&self) -> usize {
        self.workers
    }

    /// Queues `work`, which is skipped if `cancel` is raised first.
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        urgency: Urgency,
        cancel: &Cancel,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        let (done, pending) = Pending::channel(cancel);
        if let Err(error) = self.add_worker() {
            done(Err(error));
            return pending;
        }
        let cancel = cancel.clone();
        let job = move || done(cancel.check().and_then(|()| catch_panic(work)));
        match self.workers {
            0 => job(),
            _ => self.queues[urgency as usize].0.send(Box::new(job)).expect("the pool holds a receiver"),
        }
        pending
    }

    pub(crate) fn more_urgent_than(&self, urgency: Urgency) -> Urgent {
        let yields = matches!(urgency, Urgency::Fills) && self.workers > 0;
        Urgent(yields.then(|| self.queues[Urgency::Drains as usize].1.clone()))
    }

    fn add_worker(&self) -> Result<()> {
        let mut started = self.started.lock();
        if *started < self.workers {
            let [draining, filling] = self.queues.each_ref().map(|(_, jobs)| jobs.clone());
            let work = move || {
                while let Ok(job) =
                    select_biased! { recv(draining) -> job => job, recv(filling) -> job => job }
                {
                    job();
                }
            };
            thread::Builder::new().name("marquet-worker".into()).spawn(work)?;
            *started += 1;
        }
        Ok(())
    }
}

/// Jobs that a long one runs between its own steps, so that they need not wait for a free worker.
pub(crate) struct Urgent(Option<Receiver<Job>>);

impl Urgent {
    pub fn run_waiting(&self) {
        self.0.iter().flat_map(Receiver::try_iter).for_each(|job| job());
    }
}

/// The result of work that runs on another thread.
#[derive(Debug)]
pub struct Pending<T> {
    result: Receiver<Result<T>>,
    cancel: Cancel,
}

impl<T> Pending<T> {
    /// A pending result, and the function that delivers it.
    pub fn channel(cancel: &Cancel) -> (impl FnOnce(Result<T>) + use<T>, Self) {
        let (sender, result) = bounded(1);
        // The result of abandoned work is dropped.
        (move |value| drop(sender.send(value)), Self { result, cancel: cancel.clone() })
    }

    pub fn ready(value: T, cancel: &Cancel) -> Self {
        let (done, pending) = Self::channel(cancel);
        done(Ok(value));
        pending
    }

    pub fn is_ready(&self) -> bool {
        !self.result.is_empty()
    }

    /// Waits until the work has ended or been abandoned, even in a cancelled job.
    pub fn settle(self) {
        self.result.iter().for_each(drop);
    }

    pub fn wait(self) -> Result<T> {
        self.cancel.receive(&self.result)?.unwrap_or_else(|| Err(Error::internal("a task was lost")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    #[test]
    fn a_panic_becomes_an_error_and_the_worker_lives_on() {
        let (pool, cancel) = (Pool::new(1), Cancel::default());
        let error = pool.spawn::<()>(Urgency::Fills, &cancel, || panic!("boom")).wait().unwrap_err();
        assert_eq!((error.kind(), error.cause()), (ErrorKind::Internal, "internal error: boom"));
        assert_eq!(pool.spawn(Urgency::Drains, &cancel, || Ok(7)).wait().unwrap(), 7);
    }
}
