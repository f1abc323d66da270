//! STAC, GeoJSON and plain JSON records, in and out.
//!
//! One thread finds the documents and cuts them into chunks of whole records (`read`). Workers parse each chunk
//! once, into columns whose types grow as values come (`build`). A spool keeps the chunks until the union of their
//! schemas is known, unless a schema was given.

mod build;
mod columns;
mod json_schema;
mod narrow;
mod read;
mod rule;
mod source;
mod write;

pub use columns::polished;
pub use json_schema::JsonSchemas;
pub use narrow::narrowed;
pub use read::{Search, is_api_url};
pub use source::{Enough, JsonOptions, JsonSource};
pub use write::{Form, json_sink, json_spelling};
