//! Delimited text in and out.
//!
//! One thread decodes the stream and cuts it into chunks at true record ends (`chunk`). Workers find each
//! chunk's fields from SIMD masks (`scan`, `records`) and parse them straight into columns (`column`).

mod chunk;
mod column;
mod formula;
mod habits;
mod head;
mod infer;
mod layout;
mod options;
mod parse;
mod records;
mod remarks;
mod render;
mod scan;
mod sniff;
mod source;
mod spelling;
mod unpad;
mod write;

pub use options::{ColumnType, Delimiter, Quote, TextOptions};
pub use render::{json_renderer, renderer};
pub use source::{TextSource, Typing};
pub use spelling::{DateFormat, Mark};
pub use write::text_sink;
