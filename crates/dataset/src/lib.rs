//! Hive-partitioned datasets: `key=value` directories as typed columns.

mod filter;
mod keys;
mod path;

pub use filter::KeyFilter;
pub use keys::{AddKeys, Keys};
