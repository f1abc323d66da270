//! Object stores and HTTP. Their I/O runs on one small tokio runtime, and callers wait on channels.

mod api;
mod client;
mod clouds;
mod explain;
mod listing;
mod network;
mod object;
mod read_ahead;
mod upload;

pub use api::{Request, Response};
pub(crate) use client::Client;
pub(crate) use clouds::http::{Web, header_map, login_of, whole_body};
pub(crate) use listing::Requests;
pub(crate) use network::Network;
pub(crate) use object::Object;
pub(crate) use read_ahead::ReadAhead;
pub(crate) use upload::{StagedUpload, Upload, Uploads};
