//! Hive-partitioned datasets: `key=value` directories as typed columns, and the routing of rows to their files.

mod filter;
mod footer;
mod keys;
mod names;
mod partition;
mod path;
mod sink;
mod upsert;

pub use filter::KeyFilter;
pub use footer::{DATASET_KEY, declared_keys, derived_by, derived_keys, with_dataset_key};
pub use keys::{AddKeys, Keys};
pub use names::Names;
pub use partition::{partition_flag, partition_keys};
pub use path::{directories_for, directories_of, keys_in};
pub use sink::{DatasetSink, MakeSink};
pub use upsert::{Dropped, Entries, Keyed, Matcher};
