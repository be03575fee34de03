//! `nsprof summarise`, which an agent runs for each summary in its store. It is hidden, and no part
//! of the interface.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::kernel::privileges;
use crate::query;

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
    let mut output = std::io::stdout().lock();
    output.write_all(&query::summarise(&store, &parts)?)?;
    output.flush()?;
    Ok(ExitCode::SUCCESS)
}
