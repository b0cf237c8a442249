//! Compressed Morton (Z-order) codes and tables for any grid.
