//! Files, wherever they are: locations, listing, ranged and streamed reads, decompression, and output
//! that appears whole or not at all.

mod blocks;
mod decode;
mod decompress;
mod folder;
mod input;
mod list;
mod local;
mod location;
mod output;
mod pipe;
mod remote;
mod siblings;
mod storage;
mod zip;

pub use self::zip::Zip;
pub use decode::{encoding_named, to_utf8};
pub use decompress::Wrapper;
pub use folder::{Folder, JOURNAL, JobId, LOCK, Stager, Workplace};
pub use input::{Fetch, FileRef, Input, Pass};
pub use list::{DirectoryFilter, Listing};
pub use location::Location;
pub use output::{Output, Scratch, StagedFile};
pub use remote::{Request, Response};
pub use storage::{Storage, StorageOptions};
