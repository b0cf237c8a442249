//! The native module of the zshard Python package.
