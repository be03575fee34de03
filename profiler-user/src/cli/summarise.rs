//! `nsprof summarise`, which an agent runs for each summary in its store. It is hidden, and no part
//! of the interface.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::kernel::privileges;
use crate::reading;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(long)]
    most_heap: u64,
    store: PathBuf,
    /// The names of windows and of summaries
    parts: Vec<String>,
}

pub fn run(Arguments { most_heap, store, parts }: Arguments) -> Result<ExitCode> {
    privileges::give_way(most_heap)?;
    let output = File::from(std::io::stdout().as_fd().try_clone_to_owned()?);
    reading::write_summary(&store, &parts, most_heap.try_into()?, &output)?;
    Ok(ExitCode::SUCCESS)
}
