//! What makes a sample be taken: a file or a folder for each event, with the programs of its hooks.

mod cpu;
mod memory;
mod provisional;
mod thinning;
mod wait;
