//! Runs one job on many processes. The driver plans and commits; workers read, sort and stage.
//!
//! 1. Every worker shows that it sees the inputs and the output's folder.
//! 2. Unless the format states its types, tasks *learn* them, and the driver unites what they found.
//! 3. Tasks *map* the splits. Where order does not matter they stage the final files; otherwise each leaves a sorted run.
//! 4. The driver cuts the keys into ranges by the runs' samples, and tasks *reduce* one range each into files.
//!
//! What only one process can do (one file, a limit, an upsert, STAC by collection) the driver does in place of the last step. A task
//! writes only under new names, and the driver takes one answer for each, so a retry changes nothing.

mod driver;
mod link;
mod protocol;
mod shuffle;
mod worker;

pub(crate) use self::driver::{Driver, Spread};
pub use self::link::Cluster;
pub use self::worker::{Worker, work};
