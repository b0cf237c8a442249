//! All that differs between operating systems. No other code of the workspace names one.
//!
//! `unix` and `windows` offer the same items with the same guarantees. `linux` and `append` are fast paths, and
//! `portable` stands in for them elsewhere.

#[cfg(target_os = "linux")]
mod append;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod portable;
mod status;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
pub(crate) use self::append::{Appender, Probe};
#[cfg(target_os = "linux")]
pub use self::linux::*;
#[cfg(not(target_os = "linux"))]
pub use self::portable::*;
pub(crate) use self::status::{Status, unless_absent};
#[cfg(unix)]
pub use self::unix::*;
#[cfg(windows)]
pub use self::windows::*;
