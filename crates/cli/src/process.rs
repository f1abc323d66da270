//! What only a program, and never a library, may set for the whole process.

use std::thread;
use std::time::Duration;

use marquet::{ByteSize, Cancel};
use mimalloc::sys::mi_option_purge_delay;

/// No job fills memory faster than this many bytes a millisecond, so the size need not be checked more often.
const FASTEST_GROWTH: u64 = 4 << 20;
const LEAST_PAUSE_MS: u64 = 3;
/// Huge pages spare most page faults, but make the size jump. They start once a job is this large, and only under
/// a limit that leaves room for the jumps.
const HUGE_PAGES_FROM: u64 = 64_000_000;
const HUGE_PAGES_LIMIT: u64 = 500_000_000;

pub fn prepare() {
    allow_huge_pages(false);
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
        let mut awaits_huge_pages = limit.0 >= HUGE_PAGES_LIMIT;
        while let Some(size) = memory_stats::memory_stats().map(|usage| usage.physical_mem as u64) {
            if awaits_huge_pages && size >= HUGE_PAGES_FROM {
                allow_huge_pages(true);
                awaits_huge_pages = false;
            }
            let room = if awaits_huge_pages { HUGE_PAGES_FROM } else { limit.0 / 4 * 3 }.saturating_sub(size);
            mimalloc::option_set(mi_option_purge_delay, if room == 0 { 0 } else { usual_delay });
            if room == 0 {
                mimalloc::collect(true);
            }
            thread::sleep(Duration::from_millis((room / FASTEST_GROWTH).max(LEAST_PAUSE_MS)));
        }
    };
    // Without it, the budget's own headroom is what remains.
    thread::Builder::new().name("marquet-memory".into()).spawn(watch).ok();
}

#[cfg(target_os = "linux")]
fn allow_huge_pages(is_allowed: bool) {
    // SAFETY: this sets a flag of the process and touches no memory. If it fails, the kernel's default stands.
    unsafe {
        libc::prctl(libc::PR_SET_THP_DISABLE, libc::c_ulong::from(!is_allowed), 0usize, 0usize, 0usize)
    };
}

#[cfg(not(target_os = "linux"))]
fn allow_huge_pages(_: bool) {}
