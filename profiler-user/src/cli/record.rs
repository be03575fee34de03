//! `nsprof record`.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::builder::{PathBufValueParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressStyle};
use rustix::process::Signal;
use rustix::thread::CapabilitySet;
use tokio::time::{Instant, sleep, timeout};

use super::command::Command;
use super::invoker::Invoker;
use super::output::{self, Output};
use super::sampling::Sampling;
use super::signals::Stops;
use super::{UsageError, say, values};
use crate::kernel::{privileges, sys};
use crate::pipeline::Finished;
use crate::session::Session;
use crate::{capture, view};

const DEFAULT_FREQUENCY: u32 = 99;
/// How long a command has to end after a signal, before we go on without it.
const GRACE: Duration = Duration::from_secs(2);
const REDRAW: Duration = Duration::from_millis(200);

/// Profile a command, some processes or everything, and write the result to files
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    sampling: Sampling,
    /// Stop after this long: 30, 30s, 5m, 1h30m
    #[arg(short, long, value_parser = values::duration_or_seconds)]
    duration: Option<Duration>,
    /// Write the profile here; the extension picks the format, and - is pprof on stdout
    #[arg(short, long, value_name = "FILE", default_value = "profile.pb.gz")]
    #[arg(value_parser = PathBufValueParser::new().try_map(Output::try_from))]
    output: Vec<Output>,
    /// Run this, and profile it with all its descendants
    #[arg(trailing_var_arg = true, conflicts_with_all = ["pid", "cgroup"])]
    command: Vec<OsString>,
}

enum Ending {
    Deadline,
    Signal(Signal),
    CommandExited(u8),
    TargetsExited,
}

pub async fn run(arguments: Arguments) -> Result<ExitCode> {
    let has_command = !arguments.command.is_empty();
    if has_command && arguments.output.iter().any(|output| output.path.is_none()) {
        bail!(UsageError(
            "-o - cannot be used with a COMMAND, which keeps stdout; name a file".into()
        ));
    }
    let frequency = arguments.sampling.frequency.unwrap_or(DEFAULT_FREQUENCY);
    let config = arguments.sampling.config(frequency, has_command)?;
    arguments.output.iter().try_for_each(Output::check)?;
    // A cgroup never ends, so with one among the targets neither does the recording.
    let pids = config.target.pids.iter().filter(|_| config.target.cgroups.is_empty());
    let watches = pids
        .map(|&pid| sys::awaitable(capture::exit_watch(pid)?))
        .collect::<Result<Vec<_>, _>>()?;
    let invoker = Invoker::from_environment();
    let mut stops = Stops::catch()?;

    let mut session = Session::start(config)?;
    log::info!("sampling at {frequency} Hz{}", if has_command { "" } else { "; Ctrl-C stops" });
    let mut command = None;
    if let Some((program, rest)) = arguments.command.split_first() {
        match Command::start(program, rest, &session, invoker.as_ref()) {
            Ok(started) => command = Some(started),
            Err(error) => {
                log::error!("cannot run {}: {error}", program.display());
                return Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound {
                    127
                } else {
                    126
                }));
            }
        }
    }

    let signalling = if has_command { CapabilitySet::KILL } else { CapabilitySet::empty() };
    session.reduce_privileges(privileges::WRITING | signalling);

    let ending = async {
        tokio::select! {
            biased;
            signal = stops.next() => Ending::Signal(signal),
            Some(code) = async { Some(command.as_mut()?.wait().await) } => Ending::CommandExited(code),
            () = sleep(arguments.duration.unwrap_or_default()), if arguments.duration.is_some() => Ending::Deadline,
            () = async { for watch in &watches { watch.readable().await.ok(); } }, if !watches.is_empty() => Ending::TargetsExited,
        }
    };
    let progress = ProgressBar::new_spinner()
        .with_style(ProgressStyle::with_template("{spinner} {elapsed} {msg}")?);
    let ending = sample_until(ending, &mut session, &progress).await;
    progress.set_message("naming frames; Ctrl-C writes the profile as it is");
    let (finished, code) =
        tokio::join!(session.finish(stops.insisted()), exit_code(ending, command));
    progress.finish_and_clear();

    say(&view::summary(&finished.profile, &finished.counts));
    warn_if_empty(&finished, frequency);
    Ok(ExitCode::from(if save(&finished, &arguments.output, invoker.as_ref()) { code } else { 1 }))
}

async fn sample_until(
    ending: impl Future<Output = Ending>,
    session: &mut Session,
    progress: &ProgressBar,
) -> Ending {
    let mut ending = std::pin::pin!(ending);
    let mut drawn = Instant::now();
    loop {
        tokio::select! {
            biased;
            ending = &mut ending => return ending,
            () = session.step() => {}
        }
        if !progress.is_hidden() && drawn.elapsed() >= REDRAW {
            drawn = Instant::now();
            let now = session.progress();
            progress.set_message(format!(
                "{} samples, {} lost, {} processes, {} files",
                now.samples, now.lost, now.processes, now.held_files
            ));
            progress.tick();
        }
    }
}

/// Tells the command to end, if it has not.
async fn exit_code(ending: Ending, command: Option<Command>) -> u8 {
    let Some(mut command) = command else { return 0 };
    let signal = match ending {
        Ending::CommandExited(code) => return code,
        Ending::Signal(signal) => signal,
        Ending::Deadline | Ending::TargetsExited => Signal::TERM,
    };
    let mut code = None;
    if signal == Signal::INT && Command::shares_terminal() {
        code = timeout(GRACE, command.wait()).await.ok();
    }
    if code.is_none() {
        command.signal(signal);
        code = timeout(GRACE, command.wait()).await.ok();
    }
    if code.is_none() {
        log::warn!("the command is still running");
    }
    if matches!(ending, Ending::Deadline) { 0 } else { code.unwrap_or(128 + signal.as_raw() as u8) }
}

fn warn_if_empty(Finished { profile, counts }: &Finished, frequency: u32) {
    if !profile.sample.is_empty() {
        return;
    }
    match counts.filtered {
        0 => log::warn!(
            "no samples: the target was idle, or ran for less than 1/{frequency} s; record for longer, or raise -F"
        ),
        filtered => {
            log::warn!("no samples: --where matched none of the {filtered} that were taken")
        }
    }
}

/// Says whether every output was written. One that fails does not stop the others.
fn save(
    Finished { profile, .. }: &Finished,
    outputs: &[Output],
    invoker: Option<&Invoker>,
) -> bool {
    let mut all_written = true;
    for output in outputs {
        match (output.write(profile, invoker), &output.path) {
            (Ok(()), Some(path)) => log::info!("wrote {}", path.display()),
            (Ok(()), None) => {}
            (Err(error), _) => {
                log::error!("{error:#}");
                all_written = false;
            }
        }
    }
    if !all_written && let Ok(path) = output::rescue(profile, invoker) {
        log::info!("kept the profile as {}", path.display());
    }
    all_written
}
