//! Who does the work, and when: one pool of threads, the loops and queued jobs that borrow them, and their
//! buffers. It knows nothing of arrays.

mod detached;
mod line;
mod pool;
mod submission;
mod sync;
mod team;
mod workers;
mod workspace;

pub use detached::start;
pub use line::Access;
pub(crate) use line::Line;
pub use primitives::lock;
pub use submission::Submission;
pub(crate) use submission::submit;
pub(crate) use sync::Turns;
pub(crate) use workers::{WORTH_A_THREAD, pool};
pub use workers::{Width, Workers};
pub(crate) use workspace::zeroed;
pub use workspace::{Buffers, Workspace, sized};
use zarr_store::primitives;
