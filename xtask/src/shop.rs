//! `cargo xtask shop`: real servers under load, with an agent, and incidents to switch on.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Error, Result, ensure};
use humantime::parse_duration;
use nsprof_tests::demo::programs::Programs;
use nsprof_tests::demo::{Incident, Settings, Shop};
use nsprof_tests::paths;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::shell::{ROOT_PATH, build_nsprof, is_root};
use crate::tools::{self, Purpose};

/// Set when xtask runs itself again, as root and with the `PATH` that the shop needs.
const PREPARED: &str = "XTASK_SHOP_NSPROF";
const SUMMARY_PERIOD: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Options {
    /// The incidents that are on from the start; docs/shop.md lists them
    incidents: Vec<Incident>,
    /// End after this long, such as 90s [default: at Ctrl-C]
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration)]
    duration: Option<Duration>,
    /// Keep the agent's store in this folder [default: one that goes with the shop]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Use this binary, and build none
    #[arg(long, value_name = "PATH")]
    nsprof: Option<PathBuf>,
    /// How long each transaction of row-lock stays idle [default: 8s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    row_lock: Option<Duration>,
}

pub fn run(options: &Options) -> Result<()> {
    match env::var_os(PREPARED) {
        Some(nsprof) => serve(options, nsprof.into()),
        None => prepare(options),
    }
}

/// Cargo builds as the user, and only the shop goes through sudo.
fn prepare(options: &Options) -> Result<()> {
    let nsprof = match &options.nsprof {
        Some(given) => path::absolute(given)?,
        None => build_nsprof().map(|()| paths::nsprof())?,
    };
    ensure!(nsprof.is_file(), "there is no file {}", nsprof.display());
    tools::install_missing(Purpose::Shop)?;
    let mut again = Command::new(if is_root() { "env" } else { "sudo" });
    if !is_root() {
        again.args(["--preserve-env", "env"]);
    }
    again.arg(format!("PATH={}:{ROOT_PATH}", tools::path_with_go()?));
    again.arg(format!("HOME={}", env::var("HOME")?));
    again.arg(format!("{PREPARED}={}", nsprof.display()));
    Err(again.arg(env::current_exe()?).args(env::args_os().skip(1)).exec())
        .context("cannot start the shop as root")
}

fn serve(options: &Options, nsprof: PathBuf) -> Result<()> {
    eprintln!("Starting the shop. The first time, this installs and builds its services.");
    // Until the signals are caught, Ctrl-C can end a long installation.
    Programs::build();
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, Arc::clone(&interrupted))?;
    }
    let defaults = Settings::default();
    let settings = Settings {
        nsprof,
        agent_flags: defaults.agent_flags + " --web 127.0.0.1:0",
        store: options.dir.as_ref().map(path::absolute).transpose()?,
        row_lock: options.row_lock.unwrap_or(defaults.row_lock),
    };
    let mut shop = Shop::try_start(&settings).map_err(Error::msg)?;
    greet(&shop, &settings.nsprof);
    options.incidents.iter().for_each(|&incident| shop.set_switch(incident, true));

    let (typed, start, mut summarised) = (typed_lines(), Instant::now(), Instant::now());
    let is_over = || options.duration.is_some_and(|duration| start.elapsed() >= duration);
    while !interrupted.load(Ordering::Relaxed) && !is_over() {
        typed.try_iter().for_each(|line| toggle(&shop, &line));
        let second = start.elapsed().as_secs();
        shop.check().map_err(Error::msg)?;
        for (incident, on) in shop.follow_switches().map_err(Error::msg)? {
            println!("{second:4} s  {incident} is {}", if on { "on" } else { "off" });
        }
        if summarised.elapsed() >= SUMMARY_PERIOD {
            summarised = Instant::now();
            println!("{second:4} s  {}", shop.take_requests());
        }
        thread::sleep(Duration::from_millis(100));
    }
    shop.stop_agent();
    Ok(())
}

fn greet(shop: &Shop, nsprof: &Path) {
    println!("\nThe shop is up. Type an incident's name to switch it on or off. Ctrl-C ends it.\n");
    for incident in Incident::all() {
        println!("  {incident:16}{}", incident.description());
    }
    let store = shop.store().display();
    println!("\nstore     {store}");
    println!("switches  {}", shop.switches().display());
    println!("logs      {}", shop.scene().path("logs").display());
    println!("page      {}", shop.agent().page());
    println!("\nThe agent stores a window every 10 s. After the first, try:\n");
    println!("  sudo {} report {store} --by service_name\n", nsprof.display());
}

fn typed_lines() -> Receiver<String> {
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || {
        io::stdin().lines().map_while(Result::ok).try_for_each(|it| sender.send(it))
    });
    lines
}

fn toggle(shop: &Shop, line: &str) {
    for word in line.split_whitespace() {
        match word.parse() {
            Ok(incident) => shop.set_switch(incident, !shop.is_on(incident)),
            Err(why) => eprintln!("{why}"),
        }
    }
}
