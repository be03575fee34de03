//! `nsprof record`.

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::builder::{PathBufValueParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::time::Instant;

use super::output::{self, Contents, Output};
use super::recording::{Ending, Recording, Start, warn_if_empty};
use super::sampling::Sampling;
use super::sudo_user::SudoUser;
use super::{UsageError, deaths, help, say, values};
use crate::kernel::privileges;
use crate::pipeline::Finished;
use crate::profile::{Parsed, Profile, Runs};
use crate::query::{Aggregate, AggregateOptions, Side};
use crate::session::Session;
use crate::view;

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
        keeps_moments: output::aggregate_options(&arguments.output, &[]).tracks,
        capabilities: privileges::WRITING,
    };
    let owner = SudoUser::from_environment();
    let Recording { mut session, mut target, frequency } =
        match start.begin(|| arguments.output.iter().try_for_each(Output::check))? {
            Ok(recording) => recording,
            Err(code) => return Ok(code),
        };

    let options = output::aggregate_options(&arguments.output, &[]);
    let has_timeline =
        options.stack_table.as_ref().is_some_and(|stack_table| stack_table.has_times);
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

    let options = AggregateOptions { totals: true, every_event: true, pprof: true, ..options };
    let is_saved = match add_up(earlier, &mut whole, &options) {
        Ok(aggregate) => {
            let run = cpu_time.map(|time| Runs { count: 1, cpu_time: time.as_nanos() as u64 });
            run.into_iter().flat_map(Runs::comments).for_each(|it| whole.profile.add_comment(it));
            say(&view::summary(&aggregate, &whole.counts));
            deaths::report(deaths, &target.named);
            warn_if_empty(&whole, frequency);
            if arguments.sampling.is_cpu_of_a_target(has_command) && whole.counts.filtered == 0 {
                say(&view::advice_on_waiting(&aggregate));
            }
            let contents = Contents {
                profile: &whole.profile,
                aggregate: &aggregate,
                size: view::TableSize::ALL,
            };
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

/// Makes the last window the whole recording, without its load addresses.
fn add_up(
    earlier: Vec<Finished>,
    last: &mut Finished,
    options: &AggregateOptions,
) -> Result<Aggregate> {
    let mut aggregate = Aggregate::new(options, false);
    let mut add = |profile: &Profile, moments| {
        let mut parsed = Parsed::of(profile)?;
        parsed.moments = moments;
        parsed.conceal_addresses();
        aggregate.add(&parsed, Side::Current)
    };
    for Finished { profile, counts, moments } in earlier {
        add(&profile, moments)?;
        last.counts.add(counts);
    }
    add(&last.profile, std::mem::take(&mut last.moments))?;
    if let Some(merged) = aggregate.take_profile()? {
        last.profile = merged;
    }
    Ok(aggregate)
}
