//! What makes a sample be taken: a file for each event, with the program that its hook runs.

mod cpu;
