//! Tests of the real binary.

mod convert;
mod inspect;
mod support;
mod usage;
mod view;
