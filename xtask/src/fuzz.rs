//! `cargo xtask fuzz`: libFuzzer on each parser, with stable Rust and no sanitizer.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use nsprof_tests::paths::{target_dir, workspace_root};

use crate::shell::{Run, cargo, in_workspace};
use crate::tools::{self, Purpose};

#[derive(clap::Args)]
pub struct Options {
    /// Only this target, and not all of them side by side
    #[arg(value_parser = PossibleValuesParser::new(TARGETS.iter().map(|it| it.0)))]
    target: Option<String>,
    /// How long to run
    #[arg(long, default_value_t = 600, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
}

type Seeds = Vec<Vec<u8>>;

/// A file in `fuzz/fuzz_targets`, the size of its largest input in KiB, and its first inputs.
struct Target(&'static str, usize, fn() -> Result<Seeds>);

const TARGETS: &[Target] = &[
    Target("elf", 32, elf_files),
    Target("dwarf", 64, dwarf_files),
    Target("demangle", 1, mangled_names),
    Target("go", 8, || Ok(vec![library("cc fuzz/seeds/go.s -no-pie -static -Wl,-e0")?])),
    Target("machine_code", 1, machine_code),
    Target("unwind", 2, unwind_inputs),
    Target("perf_map", 4, || Ok(vec![b"1000 20 a\n0x1020 0x40 b c\r\n1010 20 d\n".into()])),
    Target("jitdump", 4, || Ok(vec![section("cc -c fuzz/seeds/jitdump.s", ".data")?])),
    Target("interpreter", 2, || Ok(vec![section("cc -c fuzz/seeds/python_frames.s", ".data")?])),
    Target("jvm", 2, || {
        Ok((0..4).map(|choice| [vec![choice], [0, 1].repeat(256)].concat()).collect())
    }),
    Target("v8", 1, || {
        Ok(vec![[&[0][..], &9u64.to_le_bytes(), &[0; 8], &(1u64 << 32).to_le_bytes()].concat()])
    }),
    Target("parked", 1, || {
        Ok((0..5).map(|runtime| [runtime, 0, 0, 0, 0, 0, 0, 0].repeat(99)).collect())
    }),
    Target("launch", 1, || {
        let lines = [
            "python3 -X dev -m gunicorn -b :80 --reload shop:app(1) ",
            "java -cp a @b --add-opens c -jar d.jar ",
            "node -r a --inspect b.js OTEL_RESOURCE_ATTRIBUTES=service.name=a%20b ",
            "ruby -W0 bundle exec rake ",
            "bash -eo pipefail a ",
        ];
        let titles = ["postgres: a: b c d(1) idle", "gunicorn: worker [a:b]"].map(String::from);
        Ok(lines.map(|it| it.replace(' ', "\0")).into_iter().chain(titles).map(Vec::from).collect())
    }),
    Target("pprof", 16, profiles),
    Target("summary", 16, summaries),
];

/// No input is large, so one that takes this much is a finding. A dictionary for xz may be 128 MiB.
const LIMITS: [&str; 3] = ["-timeout=20", "-malloc_limit_mb=256", "-rss_limit_mb=1024"];
/// The product ends a worker whose demangler backtracks for long, so such an input ends only a child.
const DEMANGLER_LIMITS: [&str; 3] = ["-fork=1", "-timeout=1", "-timeout_exitcode=0"];

pub fn run(options: &Options) -> Result<()> {
    tools::install_missing(Purpose::Fuzz)?;
    cargo("build --locked --release --package nsprof-fuzz --features link")
        .env("RUSTC_WORKSPACE_WRAPPER", workspace_root().join("fuzz/instrument.sh"))
        .run()?;
    let chosen = TARGETS.iter().filter(|it| options.target.as_ref().is_none_or(|one| one == it.0));
    let mut commands = Vec::new();
    for target in chosen {
        commands.push((target, target.prepare(options.seconds)?));
    }
    eprintln!("Fuzzing for {} s; logs are in {}", options.seconds, folder().display());
    let mut running = Vec::new();
    for (target, mut command) in commands {
        running.push((target, command.spawn()?));
    }
    let mut failed = Vec::new();
    for (Target(name, ..), mut fuzzer) in running {
        let before = children_cpu_seconds()?;
        let status = fuzzer.wait()?;
        let log = fs::read(folder().join(name).join("log"))?;
        let log = String::from_utf8_lossy(&log);
        let runs = log.lines().rev().find_map(|it| it.strip_prefix('#')?.split([':', '\t']).next());
        let (runs, seconds) = (runs.unwrap_or("?"), children_cpu_seconds()? - before);
        println!("{name:14}{runs:>10} inputs in {seconds:4} s of CPU, {status}");
        failed.extend((!status.success()).then_some(*name));
    }
    ensure!(failed.is_empty(), "the log names the input that broke: {}", failed.join(", "));
    Ok(())
}

impl Target {
    /// The corpus is kept, so each run goes on from the last.
    fn prepare(&self, seconds: u32) -> Result<Command> {
        let Self(name, kibibytes, seeds) = self;
        let folder = folder().join(name);
        fs::create_dir_all(folder.join("corpus"))?;
        for (number, seed) in seeds()?.iter().enumerate() {
            fs::write(folder.join(format!("corpus/seed-{number}")), seed)?;
        }
        let mut fuzzer = Command::new(target_dir().join("release").join(name));
        fuzzer.current_dir(&folder).stderr(File::create(folder.join("log"))?);
        fuzzer.args(if *name == "demangle" { DEMANGLER_LIMITS } else { LIMITS }).arg("corpus");
        fuzzer
            .args([format!("-max_len={}", kibibytes << 10), format!("-max_total_time={seconds}")]);
        Ok(fuzzer)
    }
}

fn folder() -> PathBuf {
    target_dir().join("fuzz")
}

/// Of the children that have been waited for: `cutime` and `cstime`, in hundredths of a second.
fn children_cpu_seconds() -> Result<u64> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    let (_, fields) = stat.rsplit_once(')').context("/proc/self/stat has no name")?;
    let ticks = fields.split_whitespace().skip(13).take(2).map(str::parse::<u64>);
    Ok(ticks.sum::<Result<u64, _>>()? / 100)
}

/// Runs a command in which `OUT` stands for a scratch file, and returns that file.
fn made_by(command: &str) -> Result<Vec<u8>> {
    let scratch = folder().join("scratch");
    let mut words = command.split_whitespace();
    let mut program = in_workspace(words.next().context("the command is empty")?);
    program.args(words.map(|word| if word == "OUT" { &scratch } else { Path::new(word) })).run()?;
    Ok(fs::read(scratch)?)
}

/// Without padding or the C library, so that most bytes matter.
fn library(compiler: &str) -> Result<Vec<u8>> {
    let kind = if compiler.contains("-static") { "" } else { "-shared -fPIC" };
    let packed = "-Wl,--build-id,-z,noseparate-code,-z,norelro,-z,max-page-size=4096";
    made_by(&format!("{compiler} -O2 -D_GNU_SOURCE -nostdlib {kind} {packed} -o OUT"))
}

fn section(compiler: &str, name: &str) -> Result<Vec<u8>> {
    made_by(&format!("{compiler} -o OUT"))?;
    made_by(&format!("objcopy -O binary --only-section={name} OUT"))
}

fn elf_files() -> Result<Seeds> {
    let ways = [
        "tests/workloads/stubs.c",
        "tests/workloads/stubs.c -s -fcf-protection -Wl,-z,ibtplt",
        "tests/workloads/burn.c -fno-asynchronous-unwind-tables",
        "tests/workloads/inlined.c -fno-asynchronous-unwind-tables -g1 -gz",
        "tests/workloads/clones.c",
        "fuzz/seeds/python.s",
    ];
    ways.iter().map(|way| library(&format!("cc {way}"))).collect()
}

fn dwarf_files() -> Result<Seeds> {
    let ways = [
        "cc -gdwarf-5 tests/workloads/inlined.c",
        "cc -gdwarf-4 tests/workloads/clones.c",
        "cc -gdwarf-2 -ffunction-sections tests/workloads/inlined.c",
        "cc -g -flto tests/workloads/mangled.cpp",
        "clang -gdwarf-5 -ffunction-sections tests/workloads/inlined.c",
        "clang -gdwarf-5 -gdwarf64 tests/workloads/mangled.cpp",
    ];
    ways.into_iter().map(library).collect()
}

fn system_library(name: &str) -> Result<String> {
    in_workspace("cc").arg(format!("-print-file-name={name}")).read()
}

/// C++ names from its standard library, and Rust names from this program.
fn mangled_names() -> Result<Seeds> {
    let cpp = in_workspace("nm").arg("-Dj").arg(system_library("libstdc++.so")?).read()?;
    let rust = in_workspace("nm").arg("-j").arg(std::env::current_exe()?).read()?;
    let names = cpp.lines().step_by(20).chain(rust.lines().step_by(200));
    Ok(names.filter_map(|name| name.split('@').next()).map(Vec::from).collect())
}

fn machine_code() -> Result<Seeds> {
    let libc = system_library("libc.so.6")?;
    let text = made_by(&format!("objcopy -O binary --only-section=.text {libc} OUT"))?;
    Ok(text.chunks(256).step_by(16).map(Vec::from).collect())
}

/// The words point into the code and into the stack, as `fuzzing::unwind` lays them out.
fn unwind_inputs() -> Result<Seeds> {
    let words = (0..32u64).map(|at| if at % 2 == 1 { at * 3 } else { 0x7010 + at * 8 });
    let words: Vec<_> = words.flat_map(u64::to_le_bytes).collect();
    let seed = |flags: &str| {
        let compiler = format!("cc -O2 -D_GNU_SOURCE -shared -fPIC tests/workloads/burn.c {flags}");
        Ok([section(&compiler, ".eh_frame")?, words.clone()].concat())
    };
    ["", "-fno-omit-frame-pointer", "-mstackrealign"].into_iter().map(seed).collect()
}

/// Unpacked, since gzip's checksum would refuse every mutation.
fn profiles() -> Result<Seeds> {
    let files = fs::read_dir(workspace_root().join("tests/fixtures/store-format-1"))?;
    let packed = files.flatten().map(|it| it.path()).filter(|it| it.extension().is_some());
    let unpacked =
        packed.map(|path| Ok(Command::new("gzip").arg("-dc").arg(path).output()?.stdout));
    unpacked
        .chain([Ok("# folded\nmain;f<a<b>>(c);read_[k] 3 4\r\nmain;g_[j] 0 2.0".into())])
        .collect()
}

/// An unpacked part: a stored profile as its tables, and one slice of one sample.
fn summaries() -> Result<Seeds> {
    let row = [0x12, 1, 0, 0x1a, 1, 0, 0x22, 2, 0, 1, 0x2a, 1, 0];
    let slice = [0x32, 15, 0x08, 1, 0x12, 4, 0x0a, 2, 2, 4, 0x22, 1, 0, 0x2a, 2, 2, 4];
    let tables = profiles()?.into_iter().filter(|it| (1 << 7..1 << 14).contains(&it.len()));
    let head = |tables: &[u8]| [0x0a, tables.len() as u8 | 0x80, (tables.len() >> 7) as u8];
    Ok(tables.map(|tables| [&head(&tables)[..], &tables, &row, &slice].concat()).collect())
}
