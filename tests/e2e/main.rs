//! nsprof, from the outside, on the real kernel. Run with `cargo xtask test [FILTER]`.

mod cgroups;
mod command;
mod containers;
mod empty_root;
mod exec;
mod install;
mod jit;
mod labels;
mod names;
mod outputs;
mod pid_namespaces;
mod pids;
mod refusals;
mod reporting;
mod runtimes;
mod short_lived;
mod stacks;
mod stopping;
