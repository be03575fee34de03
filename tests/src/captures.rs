//! The builds and stories of which `tests/replays` has captures, and what each story's stack must hold.

use std::path::{Path, PathBuf};

use crate::java::{java, native_library};
use crate::{Cmd, Program, conda, line_of, node, paths, perl, php};

pub struct Build {
    /// The runtime and its version.
    pub name: String,
    /// Installs the runtime. A story's name goes after the command.
    pub command: Box<dyn Fn() -> Cmd>,
    /// How many seconds a story runs before it is dumped.
    pub warming: f64,
    /// Each story's name, and patterns for lines of its stack, in order, where `*` is any text. No line of a runtime's may stand
    /// between two of them, except after `...`.
    pub stories: Vec<(&'static str, Vec<String>)>,
}

/// No story ends before it is dumped.
const MILLISECONDS: &str = "60000";

pub fn all() -> Vec<Build> {
    [python_builds(), ruby_builds(), php_builds(), perl_builds(), jvm_builds(), node_builds()]
        .into_iter()
        .flatten()
        .collect()
}

fn build(
    name: String,
    warming: f64,
    stories: Vec<(&'static str, Vec<String>)>,
    command: impl Fn() -> Cmd + 'static,
) -> Build {
    Build { name, command: Box::new(command), warming, stories }
}

fn source(name: &str) -> PathBuf {
    paths::workload_sources().join(name)
}

/// Frames are separated by `;`. Each is `NAME`, `NAME at FILE:LINE`, `NAME @ MARK` for the line of
/// `file` that has the mark, or `=NAME` for a native frame.
fn stack(mapping: &str, file: &str, frames: &str) -> Vec<String> {
    let line = |frame: &str| match (frame.split_once(" @ "), frame.strip_prefix('=')) {
        (Some((name, mark)), _) => {
            let base_name = file.rsplit('/').next().unwrap_or(file);
            format!("{mapping} {name} at *{base_name}:{} *", line_of(file, mark))
        }
        (_, Some(native)) => format!("* {native}"),
        _ if frame == "..." => frame.into(),
        _ if frame.contains(" at ") => format!("{mapping} {frame}*"),
        _ => format!("{mapping} {frame} at *"),
    };
    frames.split(';').map(str::trim).map(line).collect()
}

/// A program of a Debian suite, with that suite's libraries.
fn in_root(root: &Path, program: &str) -> Cmd {
    let libraries = ["usr/lib", "lib"].map(|it| root.join(it).join("x86_64-linux-gnu"));
    let loaders = libraries.iter().map(|it| it.join("ld-linux-x86-64.so.2"));
    let loader = loaders.into_iter().find(|it| it.exists()).expect("the root has a loader");
    let path = format!("{}:{}", libraries[0].display(), libraries[1].display());
    Cmd::new(loader).arg("--library-path").arg(path).arg(root.join(program))
}

fn python_builds() -> Vec<Build> {
    const FILE: &str = "python/stories.py";
    let one = |version: &'static str| {
        let has_qualified_names = !["3.8", "3.9", "3.10"].contains(&version);
        let name = |qualified: &'static str| match qualified.rsplit_once('.') {
            Some((_, plain)) if !has_qualified_names => plain,
            _ => qualified,
        };
        let under_timed = |frames: &str| {
            stack("[python]", FILE, &format!("=Py_BytesMain; <module>; main; timed; {frames}"))
        };
        let (checkout, nested) = (name("Shop.checkout"), name("Shop.checkout.<locals>.nested"));
        let stories = vec![
            (
                "plain",
                under_timed(&format!(
                    "plain; {checkout} @ # from checkout; {nested} @ # from nested; hot"
                )),
            ),
            // The frame that CPython puts between a caller and an `__init__` is not shown.
            ("constructor", under_timed(&format!("constructor; {}; hot", name("Slow.__init__")))),
            ("through_c", under_timed("through_c; =ffi_call; =native_hot; called_back; hot")),
            ("generators", under_timed("generators; outer_generator; inner_generator; hot")),
            // These names and files have one, two and four bytes a character.
            (
                "alphabets",
                under_timed("alphabets; <module>; größe; 计算 at /src/données/файл.py:2 ; 𠀀; hot"),
            ),
        ];
        build(format!("python-{version}"), 0.1, stories, move || {
            let python = if version == "3.11" {
                "/usr/bin/python3.11".into()
            } else {
                conda::python(version)
            };
            Cmd::new(python).arg(source(FILE)).arg(Program::library("native")).arg(MILLISECONDS)
        })
    };
    ["3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.14t", "3.15"].map(one).into()
}

fn ruby_builds() -> Vec<Build> {
    const FILE: &str = "ruby/stories.rb";
    let one = |(version, flags): (&'static str, &'static str)| {
        let under_timed =
            |frames: &str| stack("[ruby]", FILE, &format!("<main>; ...; Object#timed; {frames}"));
        let plain = "Object#plain; Shop::Cart.checkout @ # from checkout; Shop::Cart#total @ # from total; \
            Shop::Pricing#price; Array#each; block in Shop::Pricing#price @ # from block; Array#each; \
            block (2 levels) in Shop::Pricing#price; Object#hot";
        let stories = vec![
            ("plain", under_timed(plain)),
            ("anonymous", under_timed("Object#anonymous; work; Object#hot")),
            ("rescued", under_timed("Object#rescued; rescue in Object#rescued; Object#hot")),
            (
                "through_c",
                under_timed(
                    "Object#through_c; Array#sort; =*; block in Object#through_c; Object#hot",
                ),
            ),
            (
                "alphabets",
                under_timed(
                    "Object#alphabets; Object#größe; Object#计算 at /src/données/файл.rb:2 ; Object#hot",
                ),
            ),
            ("long", under_timed("Object#long; Object#lengthy at long.rb:702 ; Object#hot")),
        ];
        let name = format!("ruby-{version}{}", if flags.is_empty() { "" } else { "-yjit" });
        build(name, 0.1, stories, move || {
            Cmd::new(conda::ruby(version)).words(flags).arg(source(FILE)).arg(MILLISECONDS)
        })
    };
    let interpreted = ["3.1", "3.2", "3.3", "3.4", "4.0"].map(|version| (version, ""));
    interpreted.into_iter().chain([("4.0", "--yjit --yjit-call-threshold=1")]).map(one).collect()
}

fn php_builds() -> Vec<Build> {
    const FILE: &str = "php/stories.php";
    const JIT: &str = "-dopcache.enable_cli=1 -dopcache.file_update_protection=0 \
        -dopcache.jit_buffer_size=8M -dopcache.jit=function";
    let one = |(version, flags): (&'static str, &'static str)| {
        let under_timed = |frames: &str| {
            stack("[php]", FILE, &format!(r"{{main}}; Shop\timed; {frames}; Shop\hot"))
        };
        let stories = vec![
            (
                "plain",
                under_timed(
                    r"Shop\plain; Shop\Cart::checkout @ // from checkout; Shop\Cart::total @ // from total; *{closure*",
                ),
            ),
            ("anonymous", under_timed(r"Shop\anonymous; class@anonymous::work")),
            ("through_c", under_timed(r"Shop\through_c; usort; =zend_call_function; Shop\compare")),
            ("generators", under_timed(r"Shop\generators; Shop\numbers")),
            ("alphabets", under_timed(r"Shop\alphabets; größe; 计算")),
        ];
        let name = format!("php-{version}{}", if flags.is_empty() { "" } else { "-jit" });
        build(name, 0.1, stories, move || {
            let from_debian =
                php::debian_root(version).map(|it| in_root(&it, &format!("usr/bin/php{version}")));
            let php =
                from_debian.unwrap_or_else(|| Cmd::new(php::conda_prefix(version).join("bin/php")));
            php.arg("-n").words(flags).arg(source(FILE)).arg(MILLISECONDS)
        })
    };
    php::VERSIONS.map(|version| (version, "")).into_iter().chain([("8.5", JIT)]).map(one).collect()
}

fn perl_builds() -> Vec<Build> {
    const FILE: &str = "perl/stories.pl";
    let stories = |has_threads: bool| {
        let under_timed = |frames: &str| {
            stack("[perl]", FILE, &format!("=perl_run; (main); main::timed; {frames}; main::hot"))
        };
        let plain = "main::plain; Shop::Cart::checkout @ # from checkout; Shop::Cart::__ANON__; \
            Shop::Cart::total @ # from total; price @ # from price";
        let magic = "main::magic; Tied::FETCH; =Perl_amagic_call; Overloaded::plus; \
            Doomed::DESTROY; =Perl_call_sv; main::on_signal";
        let threaded = format!("=Perl_call_sv; main::__ANON__; main::timed; {plain}; main::hot");
        let mut stories = vec![
            ("plain", under_timed(plain)),
            ("sorting", under_timed("main::sorting; =*; (sort block); main::compare")),
            ("magic", under_timed(magic)),
            ("caught", under_timed("main::caught; main::catching; =*; main::__ANON__")),
            // Perl keeps the first name in Latin-1, and the second in UTF-8.
            (
                "alphabets",
                under_timed("main::alphabets; main::größe; main::计算 at /src/données/файл.pl:2 "),
            ),
        ];
        if has_threads {
            stories.push(("threaded", stack("[perl]", FILE, &threaded)));
        }
        stories
    };
    let one = |(name, perl): (&str, perl::Build)| {
        build(format!("perl-{name}"), 0.1, stories(true), move || {
            let root = perl.root();
            let command = match perl {
                perl::Build::Debian(_, release) => {
                    let folders = ["share/perl", "lib/x86_64-linux-gnu/perl"];
                    let flags =
                        folders.map(|it| format!("-I{}/usr/{it}/{release}", root.display()));
                    in_root(&root, "usr/bin/perl").words(&flags.join(" "))
                }
                perl::Build::Conda(_) => Cmd::new(root.join("bin/perl")),
            };
            command.arg(source(FILE)).arg(MILLISECONDS)
        })
    };
    let builds = [
        ("5.32", perl::Build::Conda("5.32")),
        ("5.36", perl::Build::BOOKWORM),
        ("5.40", perl::Build::Debian("trixie", "5.40")),
        ("5.42", perl::Build::Debian("forky", "5.42")),
        ("5.44", perl::Build::Conda("5.44")),
    ];
    // No package has a Perl without threads, so that capture is renewed only from one that is given.
    let unthreaded = std::env::var_os("NSPROF_UNTHREADED_PERL").map(|perl| {
        let command = move || Cmd::new(&perl).arg(source(FILE)).arg(MILLISECONDS);
        build("perl-5.36-unthreaded".into(), 0.1, stories(false), command)
    });
    builds.map(one).into_iter().chain(unthreaded).collect()
}

fn jvm_builds() -> Vec<Build> {
    const FILE: &str = "java/Stories.java";
    const FLAGS: &str = "-Xmx32m -XX:+UseSerialGC -XX:-UsePerfData -XX:CompileCommand=quiet \
        -XX:CompileCommand=dontinline,Stories::hot -XX:CompileCommand=exclude,Stories::slow*";
    let one = |version: &'static str| {
        let under_timed = |frames: &str| {
            stack(
                "[jvm]",
                FILE,
                &format!("java.lang.Thread.run; ...; Stories.timed; Stories$$Lambda.act; {frames}"),
            )
        };
        let stories = vec![
            (
                "compiled",
                under_timed(
                    "Stories.compiled; Stories.checkout @ // from checkout; Stories.total @ // from total; Stories.hot",
                ),
            ),
            ("interpreted", under_timed("Stories.interpreted; ...; Stories.slowLeaf")),
            (
                "jni",
                under_timed(
                    "Stories.jni; Stories.down; =Java_Stories_down; =call_back; call_stub; Stories.up; Stories.hot",
                ),
            ),
            // A lambda's class has no serial number.
            ("lambda", under_timed("Stories.lambda; Stories$$Lambda.applyAsInt")),
            ("alphabets", under_timed("Stories.alphabets; Stories.größe合計; Stories.hot")),
        ];
        build(format!("jvm-{version}"), 0.7, stories, move || {
            let library = native_library(&["java/natives.c"], "");
            java(&conda::jdk(version), FLAGS).arg("Stories").arg(library).arg(MILLISECONDS)
        })
    };
    ["8", "11", "17", "21", "25"].map(one).into()
}

fn node_builds() -> Vec<Build> {
    const FILE: &str = "node/stories.js";
    let one = |(version, flags): (&'static str, &'static str)| {
        let under_timed = |frames: &str| stack("[v8]", FILE, &format!("main; timed; {frames}"));
        let mut stories = vec![
            (
                "plain",
                under_timed("plain; checkout @ // from checkout; total @ // from total; hot"),
            ),
            ("builtins", under_timed("builtins; =*; compare; hot")),
            ("alphabets", under_timed("alphabets; größe; 合計𝒳; hot")),
            ("regexp", under_timed("regexp; [regular expression]")),
            ("wasm", under_timed("wasm; ...; [WebAssembly]")),
        ];
        stories.truncate(if flags.is_empty() { usize::MAX } else { 3 });
        let name = format!("node-{version}{}", flags.replace("--", "-"));
        build(name, 0.4, stories, move || {
            Cmd::new(node::official(version)).words(flags).arg(source(FILE)).arg(MILLISECONDS)
        })
    };
    let compiled = ["18", "20", "22", "24", "26"].map(|version| (version, ""));
    compiled.into_iter().chain([("26", "--jitless")]).map(one).collect()
}
