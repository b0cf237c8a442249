//! Strided slices, selections split over a grid, and strided copies.
