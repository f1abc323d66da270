//! Python handles signals only on its main thread, so the work moves to another while the caller's looks for them.

use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};

use marquet::{Cancel, Progress};
use pyo3::prelude::*;

const TICK: Duration = Duration::from_millis(50);

pub struct Watch {
    cancel: Cancel,
    progress: Arc<Progress>,
    /// Takes the rows written, the bytes read and the bytes expected.
    show: Option<Py<PyAny>>,
    last_look: Instant,
}

impl Watch {
    pub fn new(cancel: Cancel, progress: Arc<Progress>, show: Option<Py<PyAny>>) -> Self {
        Self { cancel, progress, show, last_look: Instant::now() }
    }

    /// Must be called without the GIL. An interrupt cancels the job, and is returned once that has cleaned up.
    pub fn run<T: Send>(&mut self, work: impl FnOnce() -> T + Send) -> PyResult<T> {
        let ((running, ended), mut interrupt) = (channel::<()>(), Ok(()));
        thread::scope(|scope| {
            let worker = thread::Builder::new().name("marquet-job".into()).stack_size(8 << 20).spawn_scoped(
                scope,
                move || {
                    let _running = running;
                    work()
                },
            )?;
            loop {
                if interrupt.is_ok() && self.last_look.elapsed() >= TICK {
                    interrupt = self.look().inspect_err(|_| self.cancel.cancel());
                }
                if ended.recv_timeout(TICK) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
            }
            interrupt.and(Ok(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
        })
    }

    fn look(&mut self) -> PyResult<()> {
        self.last_look = Instant::now();
        let progress = &self.progress;
        let counts = (progress.rows_written.get(), progress.bytes_read.get(), progress.bytes_expected.get());
        let look = |py: Python<'_>| {
            py.check_signals()?;
            self.show.iter().try_for_each(|show| show.call1(py, counts).map(drop))
        };
        Python::try_attach(look).unwrap_or(Ok(()))
    }
}
