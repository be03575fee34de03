//! Reading back: profiles and a query in, a finished view out.
//!
//! It has no I/O, no clock and nothing of Linux. `report` and `top` print its views, and the web page
//! and the SVG run it as WebAssembly, so each rule is written once. A module imports only from those
//! before it in this order: `model`, `profile`, `query`, `view`, `page`.

pub mod model;
pub mod page;
pub mod profile;
pub mod query;
pub mod view;
