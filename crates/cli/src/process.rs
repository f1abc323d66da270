//! What only a program, and never a library, may set for the whole process.

use marquet::Cancel;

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
