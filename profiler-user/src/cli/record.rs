//! `nsprof record`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::builder::{PathBufValueParser, TypedValueParser};
use engine::query::{Aggregate, Need, Options, Side, name_of};
use engine::view::TableSize;
use indicatif::{ProgressBar, ProgressStyle};
use tokio::time::Instant;

use super::output::{self, Contents, Output};
use super::recording::{Ending, Recording, Start, warn_if_empty};
use super::sampling::Sampling;
use super::sudo_user::SudoUser;
use super::{UsageError, deaths, help, say, values};
use crate::kernel::privileges;
use crate::pipeline::Finished;
use crate::profile::{Parsed, Runs};
use crate::session::Session;
use crate::{reading, view};

pub const DEFAULT_FILE: &str = "profile.pb.gz";
const REDRAW: Duration = Duration::from_millis(200);
/// A timeline needs windows. They grow with the recording, so that a day has a few hundred.
const SHORTEST_WINDOW: Duration = Duration::from_secs(1);
const WINDOWS_SO_FAR: u32 = 60;

/// Profile a command, some processes or everything, and write the result to files
#[derive(clap::Args)]
#[command(after_long_help = help::after(help::RECORD), after_help = help::RECORD)]
pub struct Arguments {
    #[command(flatten)]
    sampling: Sampling,
    /// Stop after this long: 30, 30s, 5m, 1h30m
    #[arg(short, long, value_parser = values::duration_or_seconds)]
    duration: Option<Duration>,
    /// Write the profile here; the extension picks the format, and - is pprof on stdout
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_FILE)]
    #[arg(value_parser = PathBufValueParser::new().try_map(Output::try_from))]
    output: Vec<Output>,
    /// Put the text of source files in this folder in a page
    #[arg(long, value_name = "DIR", value_parser = values::folder)]
    source: Vec<PathBuf>,
    /// Run this, and profile it with all its descendants
    #[arg(trailing_var_arg = true, conflicts_with_all = ["pid", "cgroup"])]
    command: Vec<OsString>,
}

pub async fn run(arguments: Arguments) -> Result<ExitCode> {
    let has_command = !arguments.command.is_empty();
    if has_command && arguments.output.iter().any(|output| output.path.is_none()) {
        bail!(UsageError(
            "-o - cannot be used with a COMMAND, which keeps stdout; name a file".into()
        ));
    }
    let start = Start {
        sampling: &arguments.sampling,
        command: &arguments.command,
        needs_terminal: false,
        keeps_moments: true,
        capabilities: privileges::WRITING,
    };
    let owner = SudoUser::from_environment();
    let Recording { mut session, mut target, frequency } =
        match start.begin(|| arguments.output.iter().try_for_each(Output::check))? {
            Ok(recording) => recording,
            Err(code) => return Ok(code),
        };

    let has_timeline = arguments.output.iter().any(Output::has_timeline);
    let progress = ProgressBar::new_spinner()
        .with_style(ProgressStyle::with_template("{spinner} {elapsed} {msg}")?);
    let ending = target.ending(arguments.duration);
    let ending = sample_until(ending, &mut session, &progress, has_timeline).await;
    let cpu_time = target.command.as_ref().and_then(|command| command.cpu_time);
    let mut deaths = session.take_deaths();
    // Ctrl-C reaches the command too.
    deaths.retain(|death| !matches!(ending, Ending::Signal(ours) if ours.as_raw() == death.signal));
    progress.set_message("naming frames; Ctrl-C writes the profile as it is");
    let mut earlier = Vec::new();
    let finishing = session.finish_all(target.stops.insisted(), |window| earlier.push(window));
    let (mut whole, code) = tokio::join!(finishing, ending.exit_code(target.command));
    progress.finish_and_clear();

    let is_saved =
        match add_up(earlier, &mut whole, output::options_for(&arguments.output), cpu_time) {
            Ok(mut events) => {
                say(&view::summary(&events, &whole.counts));
                deaths::report(deaths, &target.named);
                warn_if_empty(&whole, frequency);
                if arguments.sampling.is_cpu_of_a_target(has_command) && whole.counts.filtered == 0
                {
                    say(&view::advice_on_waiting(&events[0]));
                }
                let contents = Contents::new(
                    &whole.profile,
                    &mut events[0],
                    TableSize::ALL,
                    &arguments.source,
                );
                output::write_all(&arguments.output, &contents, owner.as_ref())
            }
            Err(error) => {
                log::error!("cannot add up the profile: {error:#}");
                false
            }
        };
    if !is_saved && let Ok(path) = output::rescue(whole.profile, owner.as_ref()) {
        log::info!("kept the profile as {}", path.display());
    }
    Ok(ExitCode::from(if is_saved { code } else { 1 }))
}

/// Closed windows stay in the session, so that they get the names that come at the end.
async fn sample_until(
    ending: impl Future<Output = Ending>,
    session: &mut Session,
    progress: &ProgressBar,
    has_timeline: bool,
) -> Ending {
    let mut ending = std::pin::pin!(ending);
    let began = Instant::now();
    let (mut drawn, mut closed, mut earlier) = (began, began, [0, 0]);
    loop {
        tokio::select! {
            biased;
            ending = &mut ending => return ending,
            () = session.step() => {}
        }
        if has_timeline && closed.elapsed() >= SHORTEST_WINDOW.max(began.elapsed() / WINDOWS_SO_FAR)
        {
            let now = session.progress();
            (closed, earlier) = (Instant::now(), [earlier[0] + now.samples, earlier[1] + now.lost]);
            session.close_window().await;
        }
        if !progress.is_hidden() && drawn.elapsed() >= REDRAW {
            drawn = Instant::now();
            let now = session.progress();
            let (samples, lost) = (earlier[0] + now.samples, earlier[1] + now.lost);
            progress.set_message(format!(
                "{samples} samples, {lost} lost, {} processes, {} files",
                now.processes, now.held_files
            ));
            progress.tick();
        }
    }
}

/// Makes the last window the whole recording, without its load addresses. Returns an aggregate for each
/// event, and first the one for the outputs. `cpu_time` is that of a command which ran to its end.
fn add_up(
    mut earlier: Vec<Finished>,
    last: &mut Finished,
    mut options: Options,
    cpu_time: Option<Duration>,
) -> Result<Vec<Aggregate>> {
    options.needs.extend([Need::Table, Need::Pprof { has_every_window: true }]);
    let mut events = vec![Aggregate::new(options)];
    let windows = earlier.len() + 1;
    for (number, window) in earlier.iter_mut().chain([&mut *last]).enumerate() {
        let mut parsed = Parsed::of(&window.profile)?;
        parsed.conceal_addresses();
        // The windows add up to one run.
        let is_last = u64::from(number + 1 == windows);
        parsed.facts.runs =
            cpu_time.map(|it| Runs { count: is_last, cpu_time: is_last * it.as_nanos() as u64 });
        if number == 0 {
            let others =
                parsed.columns.iter().filter(|it| it.event().is_some() && *it != parsed.measure());
            let of_event = |it| Options {
                event: Some(name_of(it).into()),
                ..reading::options(vec![Need::Table])
            };
            events.extend(others.map(of_event).map(Aggregate::new));
        }
        // The first takes from the window what its archives do not keep.
        events.iter_mut().rev().try_for_each(|event| event.add(&mut parsed, Side::Current))?;
    }
    earlier.into_iter().for_each(|window| last.counts.add(window.counts));
    events.iter_mut().for_each(Aggregate::finish);
    if let Some(merged) = events[0].take_profile()? {
        last.profile = merged;
    }
    Ok(events)
}
