//! What only a program, and never a library, may set for the whole process.

use std::thread;
use std::time::Duration;

use marquet::{ByteSize, Cancel};
use mimalloc::sys::mi_option_purge_delay;

const MEMORY_CHECK: Duration = Duration::from_millis(5);

pub fn prepare() {
    // The engine turns panics into errors, which are then reported once.
    if std::env::var_os("RUST_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    #[cfg(unix)]
    // SAFETY: ignoring a signal runs no handler. A write past the limit on file size then fails, and is cleaned up.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
    }
}

/// The first Ctrl-C or SIGTERM lets the job clean up; a second ends the process at once.
pub fn cancel_on_signal(job: Cancel) {
    let handler = move || {
        if job.is_cancelled() {
            std::process::exit(crate::INTERRUPTED.into());
        }
        job.cancel();
    };
    // Without a handler, a signal still ends the process and publishes nothing.
    ctrlc::set_handler(handler).ok();
}

/// The allocator keeps freed memory for a while, which is faster. Near the limit it is made to give it back at once.
pub fn keep_allocator_within(limit: ByteSize) {
    let usual_delay = mimalloc::option_get(mi_option_purge_delay);
    let watch = move || {
        while let Some(usage) = memory_stats::memory_stats() {
            let is_near = usage.physical_mem as u64 > limit.0 / 4 * 3;
            mimalloc::option_set(mi_option_purge_delay, if is_near { 0 } else { usual_delay });
            if is_near {
                mimalloc::collect(true);
            }
            thread::sleep(MEMORY_CHECK);
        }
    };
    // Without it, the budget's own headroom is what remains.
    thread::Builder::new().name("marquet-memory".into()).spawn(watch).ok();
}
