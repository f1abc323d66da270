//! What every marquet job runs on: errors, the memory budget, the ordered worker pool, progress and
//! cancellation. Nothing here knows a file format.

mod cancel;
mod context;
mod cpu;
mod error;
mod memory;
mod ordered;
mod pool;
mod progress;
mod size;
mod spill;

pub use cancel::Cancel;
pub use context::{Context, Limits};
pub use cpu::with_wide_registers;
pub use error::{Error, ErrorKind, Position, Result, catch_panic};
pub use memory::{Memory, Reservation, Share};
pub use ordered::{Ordered, Task, Tasks, Weigh};
pub use pool::{Pending, Pool};
pub use progress::{Costs, Counter, Note, Progress};
pub use size::{ByteSize, counted};
pub use spill::{Spill, read_range};
