//! nsprof, from the outside, on the real kernel. Run with `cargo xtask test [FILTER]`.

mod bad_files;
mod cgroups;
mod command;
mod containers;
mod debug_files;
mod debuginfod;
mod empty_root;
mod exec;
mod files;
mod go;
mod hostile_containers;
mod install;
mod kernel_code;
mod labels;
mod lifetimes;
mod names;
mod outputs;
mod pid_namespaces;
mod pids;
mod refusals;
mod reporting;
mod runc;
mod short_lived;
mod stopping;
