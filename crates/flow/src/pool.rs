use std::sync::Arc;
use std::thread;

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use parking_lot::Mutex;

use crate::{Cancel, Error, Result, catch_panic};

type Job = Box<dyn FnOnce() + Send>;

/// Worker threads that start jobs in the order given.
///
/// A pool belongs to one marquet job. Its threads start on demand and end with its last clone, so a
/// forked process inherits none that it would wait for.
#[derive(Debug, Clone)]
pub struct Pool {
    queue: Sender<Job>,
    jobs: Receiver<Job>,
    started: Arc<Mutex<usize>>,
    workers: usize,
}

impl Pool {
    pub fn new(workers: usize) -> Self {
        let (queue, jobs) = unbounded();
        Self { queue, jobs, started: Arc::default(), workers }
    }

    pub fn workers(&self) -> usize {
        self.workers
    }

    /// Queues `work`, which is skipped if `cancel` is raised first.
    pub fn spawn<T: Send + 'static>(
        &self,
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
        self.queue.send(Box::new(job)).expect("the pool holds a receiver");
        pending
    }

    fn add_worker(&self) -> Result<()> {
        let mut started = self.started.lock();
        if *started < self.workers {
            let jobs = self.jobs.clone();
            thread::Builder::new()
                .name("marquet-worker".into())
                .spawn(move || jobs.iter().for_each(|job| job()))?;
            *started += 1;
        }
        Ok(())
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

    pub fn is_ready(&self) -> bool {
        !self.result.is_empty()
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
        let error = pool.spawn::<()>(&cancel, || panic!("boom")).wait().unwrap_err();
        assert_eq!((error.kind(), error.cause()), (ErrorKind::Internal, "internal error: boom"));
        assert_eq!(pool.spawn(&cancel, || Ok(7)).wait().unwrap(), 7);
    }
}
