//! The list of runtimes. Each has a folder of its name here, and one in `profiler-user/src/runtimes/`.

/// Calls the macro `$then` with the runtimes' names. A runtime's number is its place in the list.
#[cfg_attr(target_arch = "bpf", macro_export)]
macro_rules! with_runtimes {
    ($then:ident) => {
        $then! {
            python,
            hotspot,
            v8,
            ruby,
            php,
            perl,
        }
    };
}
