//! Arrow IPC in and out, in its file and its stream form.

mod frames;
mod read;
mod write;

pub use frames::{FILE_MAGIC, STREAM_MAGIC};
pub use read::ArrowSource;
pub use write::ArrowSink;
