use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use marquet::Progress;

/// A job that ends sooner shows no bar.
const REFRESH: Duration = Duration::from_millis(200);
const KNOWN_SIZE: &str = "{wide_bar} {percent:>3}%  {msg}  {decimal_bytes_per_sec}  {eta} left";
const UNKNOWN_SIZE: &str = "{spinner} {decimal_bytes}  {msg}  {decimal_bytes_per_sec}";

/// Runs `work` with a progress bar, if one `is_wanted` and standard error is a terminal.
pub fn show_while<T>(progress: Arc<Progress>, is_wanted: bool, work: impl FnOnce() -> T) -> T {
    if !is_wanted || !io::stderr().is_terminal() {
        return work();
    }
    let (running, ended) = channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let (bar, mut waits) = (ProgressBar::no_length(), 0);
            while ended.recv_timeout(REFRESH) == Err(RecvTimeoutError::Timeout) {
                let expected = progress.bytes_expected.get();
                let template = if expected == 0 { UNKNOWN_SIZE } else { KNOWN_SIZE };
                bar.set_style(ProgressStyle::with_template(template).expect("the templates are valid"));
                bar.set_length(expected);
                bar.set_position(progress.bytes_read.get());
                bar.set_message(match std::mem::replace(&mut waits, progress.waits.get()) < waits {
                    true => "waiting for another writer".into(),
                    false if progress.tiles_drawn.get() > 0 => {
                        format!("{} tiles", HumanCount(progress.tiles_drawn.get()))
                    }
                    false => format!("{} rows", HumanCount(progress.rows_written.get())),
                });
            }
            bar.finish_and_clear();
        });
        let _running = running;
        work()
    })
}
