//! The store, with clocks that a test sets.
