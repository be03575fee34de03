//! Ruby and PHP: what their samples cost (see `warm.rs`), how many samples of real programs have their
//! frames, and whether Ruby's agree with rbspy's.
//!
//! A sample ought to have frames if it is in a thread of the interpreter's that is running a script:
//! every one of Ruby's, and one of PHP's under `php_execute_script`. rbspy samples the same run. Its
//! names differ in form, so methods written in Ruby are compared by their own name and their file's.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use nsprof_tests::{Cmd, Frame, Profile, Program, Sample, Scene, conda, paths};

use super::agreement::{self, Totals};
use super::table::{Table, Target};
use super::warm::{self, Subject};
use super::{Options, peers};
use crate::tools::{self, Purpose};

const DEPTH: usize = 30;

fn rbspy() -> PathBuf {
    conda::environment("rbspy", "rbspy=0.45.0").join("bin/rbspy")
}

pub fn install() -> Result<()> {
    _ = (conda::ruby("3.4"), rbspy());
    tools::install_missing(Purpose::ScriptsBench)
}

pub fn measure_ruby(options: &Options) -> Result<Table> {
    let mut table = Table::default();
    if options.includes("cost") {
        let ruby = Cmd::new(conda::ruby("3.4")).arg("--disable-gems");
        cost(
            ("Ruby", "[ruby]"),
            ruby.arg(paths::workload_sources().join("ruby/gaps.rb")),
            options,
            &mut table,
        )?;
    }
    let library = conda::ruby("3.4").with_file_name("../lib/ruby/3.4.0/rdoc");
    let rdoc = |flags| {
        let rdoc = Cmd::new(conda::ruby("3.4"))
            .words(flags)
            .arg(conda::ruby("3.4").with_file_name("rdoc"));
        rdoc.words("--quiet --output pages").arg(&library)
    };
    let rubocop =
        Cmd::new("/usr/bin/ruby").words("/usr/bin/rubocop --cache=false --force-default-config");
    let rubocop = rubocop.words("--format=offenses /usr/lib/ruby/3.1.0/net");
    for (job, command) in
        [("rdoc", rdoc("")), ("rdoc with YJIT", rdoc("--yjit")), ("rubocop", rubocop)]
    {
        if options.includes(job) {
            compare(job, command, &mut table)?;
        }
    }
    if options.includes("puma") {
        let is_rubys = |sample: &Sample| sample.label("exe").contains("ruby");
        add_coverage("puma", &record("puma", options).filter(is_rubys), "[ruby]", &mut table)?;
    }
    Ok(table)
}

pub fn measure_php(options: &Options) -> Result<Table> {
    let mut table = Table::default();
    if options.includes("cost") {
        let extensions = format!("-dextension_dir={}", addon().path.with_file_name("").display());
        let php = Cmd::new("/usr/bin/php8.2").arg("-n").arg(extensions);
        cost(
            ("PHP", "[php]"),
            php.arg(paths::workload_sources().join("php/gaps.php")),
            options,
            &mut table,
        )?;
    }
    for job in ["dokuwiki", "phpcs"].into_iter().filter(|job| options.includes(job)) {
        // A stack that is cut may be under it too.
        let is_running = |sample: &Sample| {
            let is_under = |it: &Frame| ["php_execute_script", "[truncated]"].contains(&&*it.name);
            sample.label("exe").contains("php") && sample.stack.iter().any(is_under)
        };
        add_coverage(job, &record(job, options).filter(is_running), "[php]", &mut table)?;
    }
    Ok(table)
}

fn addon() -> Program {
    Program::from_c(
        "gaps.so",
        &["bench/gaps_addon.c", "bench/gaps.c"],
        "-shared -fPIC -Wl,-Bsymbolic",
    )
}

fn cost(
    (language, module): (&str, &str),
    script: Cmd,
    options: &Options,
    table: &mut Table,
) -> Result<()> {
    let workload = |_: &str| script.clone().arg(addon());
    warm::measure(
        &Subject { language, depth: DEPTH, module, workload: &workload, peer: None },
        options,
        table,
    )
}

fn record(job: &str, options: &Options) -> Profile {
    eprintln!("  {job}");
    let (scene, script) = (Scene::new(), paths::workload_sources().join("bench/scripts.sh"));
    let run = Cmd::new("bash").arg(script).arg(job).arg(options.seconds.to_string());
    scene.run(peers::nsprof_record().on(run)).exited_with(0);
    scene.profile()
}

fn add_coverage(job: &str, profile: &Profile, module: &str, table: &mut Table) -> Result<()> {
    let count = |profile: &Profile| profile.count() as f64;
    ensure!(count(profile) >= 1000.0, "{job} ran too little:\n{profile}");
    let share =
        |holds: &dyn Fn(&Sample) -> bool| 100.0 * count(&profile.filter(holds)) / count(profile);
    let with_frames = share(&|sample| sample.stack.iter().any(|it| it.module == module));
    let what = format!("{job}: have their script's frames, of {} samples", count(profile));
    table.row(what, with_frames, "%").target(Target::AtLeast(99.0));
    table.row(format!("{job}: are truncated"), share(&|it| it.stack[0].name == "[truncated]"), "%");
    Ok(())
}

fn compare(job: &str, command: Cmd, table: &mut Table) -> Result<()> {
    eprintln!("  {job}");
    let scene = Scene::new();
    let peer =
        Cmd::new(rbspy()).words("record --silent --rate 701 --nonblocking --format collapsed");
    let peer = peer.words("--no-drop-root --raw-file peer.gz --file peer.folded");
    scene.run(peers::nsprof_record().on(peer.on(command)));
    let profile = scene.profile().filter(|sample| sample.label("exe").contains("/ruby"));
    add_coverage(job, &profile, "[ruby]", table)?;

    let (mut ours, mut theirs) = (Totals::default(), Totals::default());
    for sample in &profile.samples {
        let frames = sample.stack.iter().filter(|it| it.module == "[ruby]");
        ours.add(frames.filter_map(|it| method(&it.name, &it.file)).collect(), sample.count as f64);
    }
    let folded = fs::read_to_string(scene.path("peer.folded"))?;
    for (stack, count) in folded.lines().filter_map(|line| line.rsplit_once(' ')) {
        let frames = stack.split(';').filter_map(|it| it.rsplit_once(':')?.0.split_once(" - "));
        theirs.add(frames.filter_map(|(name, file)| method(name, file)).collect(), count.parse()?);
    }
    agreement::add_difference(job, &ours, &theirs, table)
}

/// Its name without its class or a block's depth, and its file's. rbspy leaves out the top level of
/// a file, and what is written in Ruby but built in.
fn method(label: &str, file: &str) -> Option<String> {
    let is_comparable = file.starts_with('/') && file.ends_with(".rb") && !label.ends_with('>');
    let name = label.rsplit([' ', '#', '.']).next().filter(|_| is_comparable)?;
    let within = if label.starts_with("block ") { "block in " } else { "" };
    Some(format!("{within}{name} {}", file.rsplit('/').next()?))
}
