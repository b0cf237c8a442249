//! Who does the work: threads, and the buffers that they work with. It knows nothing of arrays.

mod pool;
mod sync;
mod workers;
mod workspace;

pub(crate) use sync::Turns;
pub use sync::lock;
pub(crate) use workers::WORTH_A_THREAD;
pub use workers::Workers;
pub(crate) use workspace::zeroed;
pub use workspace::{Buffers, Workspace, sized};
