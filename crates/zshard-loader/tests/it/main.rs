//! What a loader decodes, requests and holds. Values and orders are checked against NumPy, in `python/tests`.

mod batches;
mod cost;
mod support;
