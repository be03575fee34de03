//! `nsprof top`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result};
use engine::query::{Aggregate, Need, Options, Side};
use engine::view::{TableSize, tables};
use rustix::thread::CapabilitySet;
use tokio::sync::oneshot;
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};

use super::recording::{Ending, Recording, Start, warn_if_empty};
use super::sampling::Sampling;
use super::{report, values};
use crate::profile::Parsed;
use crate::view::top::Update;
use crate::{reading, view};

const WINDOW: Duration = Duration::from_secs(1);
const REVIEWS_IN_A_WINDOW: u32 = 4;
const DEFAULT_SPAN: Duration = Duration::from_secs(15);
const LONGEST_SPAN: Duration = Duration::from_secs(300);
const DEFAULT_SINGLE_SPAN: Duration = Duration::from_secs(2);
const SINGLE_TABLE: TableSize = TableSize { rows: 40, ..TableSize::ALL };

/// Show what is using the CPU now, by function, process and container
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    sampling: Sampling,
    /// How much of the past the view covers, up to 5m [default: 15s; without a terminal, 2s]
    #[arg(short, long, value_parser = span)]
    duration: Option<Duration>,
    /// Show an interpreter's own native frames, which otherwise count for the script's function
    #[arg(long)]
    native: bool,
    /// Run this, and profile it with all its descendants
    #[arg(trailing_var_arg = true, conflicts_with_all = ["pid", "cgroup"])]
    command: Vec<OsString>,
}

fn span(text: &str) -> Result<Duration, String> {
    let span = values::duration_or_seconds(text)?;
    if span > LONGEST_SPAN {
        Err("at most 5m; `nsprof record` is for longer".into())
    } else {
        Ok(span)
    }
}

pub async fn run(arguments: Arguments) -> Result<ExitCode> {
    let is_live = io::stdout().is_terminal();
    let start = Start {
        sampling: &arguments.sampling,
        command: &arguments.command,
        needs_terminal: is_live,
        keeps_moments: false,
        capabilities: CapabilitySet::empty(),
    };
    let recording = match start.begin(|| Ok(()))? {
        Ok(recording) => recording,
        Err(code) => return Ok(code),
    };
    if is_live {
        show(recording, arguments.duration.unwrap_or(DEFAULT_SPAN), arguments.native).await?;
    } else {
        print_once(recording, arguments.duration.unwrap_or(DEFAULT_SINGLE_SPAN), arguments.native)
            .await?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn print_once(recording: Recording, span: Duration, keeps_native: bool) -> Result<()> {
    let Recording { mut session, mut target, frequency } = recording;
    let ending = session.run_until(target.ending(Some(span))).await;
    let (finished, _) =
        tokio::join!(session.finish(target.stops.insisted()), ending.exit_code(target.command));
    let mut aggregate =
        Aggregate::new(Options { keeps_native, ..reading::options(vec![Need::Table]) });
    aggregate.add(&mut Parsed::of(&finished.profile)?, Side::Current)?;
    aggregate.finish();
    warn_if_empty(&finished, frequency);
    let tables = tables(&aggregate, SINGLE_TABLE, &jiff::tz::TimeZone::system());
    report::print(&format!("{}\n{tables}", view::heading(&aggregate)))
}

async fn show(recording: Recording, span: Duration, keeps_native: bool) -> Result<()> {
    let Recording { mut session, mut target, frequency } = recording;
    let kept = span.div_duration_f64(WINDOW).ceil() as usize;
    let (updates, inbox) = mpsc::sync_channel(2 * kept + 2);
    let (done, mut closed) = oneshot::channel();
    // A message would land in the middle of the table.
    let level = log::max_level();
    log::set_max_level(log::LevelFilter::Off);
    let screen = std::thread::Builder::new().name("nsprof-screen".into());
    screen.spawn(move || done.send(view::top::run(&inbox, kept, frequency, keeps_native)))?;

    let pause = WINDOW / REVIEWS_IN_A_WINDOW;
    let mut reviews = interval_at(Instant::now() + pause, pause);
    reviews.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut turn, mut unsent) = (0, BTreeMap::new());
    let (mut is_ending, mut has_ended) = (false, false);
    let result = loop {
        let news = session.run_until(async {
            tokio::select! {
                biased;
                result = &mut closed => Err(Some(result)),
                ending = target.ending(None) => Ok(Some(ending)),
                _ = reviews.tick() => Ok(None),
            }
        });
        let ending = match news.await {
            Err(result) => break result,
            Ok(Some(Ending::Signal(_))) => break None,
            Ok(ending) => ending,
        };
        turn += 1;
        if ending.is_some() {
            target.forget_all_but_signals();
            is_ending = true;
        }
        // The last window waits for the last samples, since no other will take them.
        let is_last = is_ending && !session.has_waiting_samples();
        if !has_ended && (is_last || turn % REVIEWS_IN_A_WINDOW == 0) {
            session.close_window().await;
            has_ended = is_last;
        }
        // A terminal that takes no output keeps at most the newest form of each window waiting.
        unsent.extend(
            session.review(kept).into_iter().map(|(number, it)| (number, Box::new(it.profile))),
        );
        while let Some((number, profile)) = unsent.pop_first() {
            if unsent.len() < kept
                && let Err(mpsc::TrySendError::Full(Update::Window(_, profile))) =
                    updates.try_send(Update::Window(number, profile))
            {
                unsent.insert(number, profile);
                break;
            }
        }
        if has_ended {
            updates.try_send(Update::TargetEnded).ok();
        }
    };
    drop(updates);
    let result = match result {
        Some(result) => result.context("the screen's thread has died")?,
        None => timeout(WINDOW, closed).await.map_or(Ok(()), |result| result.unwrap_or(Ok(()))),
    };
    log::set_max_level(level);
    Ending::Deadline.exit_code(target.command).await;
    result
}
