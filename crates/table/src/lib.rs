//! Tables in motion: morsels, the traits that every source and sink implements, and the stages between them.

mod boxes;
mod columns;
mod conform;
mod expr;
mod geometry;
pub mod intern;
mod locate;
mod morsel;
mod native;
mod region;
mod reproject;
mod settled;
mod sink;
mod size;
mod sort;
mod source;
mod unite;

pub use boxes::{Boxes, FindBoxes};
pub use columns::{ColumnPath, Projection, find_column};
pub use conform::{Conform, conform_batch, map_types};
pub use expr::{AddColumn, Condition, Expr, Filter, Sql, Statistics, Summary, canonical};
pub use geometry::{Details, Geometry, geometry_columns, primary_geometry};
pub use locate::{Locate, NULL_WORDS};
pub use morsel::{BadRow, Morsel, Origin, RowErrors, RowNumbers, Stage, excerpt};
pub use native::{is_native_encoding, native_to_wkb};
pub use region::{Region, SelectRegion};
pub use reproject::Reproject;
pub use settled::{Settled, shell_word};
pub use sink::{InOrder, Sink};
pub use size::{logical_bytes, rows_within};
pub use sort::{Partitioning, SortKey, SortMorsel, SortValue, Sorter};
pub use source::{Hints, Plan, Source, Split, tasks_of, with_stages};
pub use unite::unite_schemas;
