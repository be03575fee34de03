//! `nsprof sum`, which an agent runs for each summary and each file of history in its store. It is
//! hidden, and no part of the interface.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::kernel::privileges;
use crate::profile::Grade;
use crate::reading::Summing;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(long)]
    most_heap: u64,
    #[arg(long)]
    grade: Option<Grade>,
    store: PathBuf,
    parts: Vec<String>,
}

pub fn run(Arguments { most_heap, grade, store, parts }: Arguments) -> Result<ExitCode> {
    privileges::give_way(most_heap)?;
    let output = File::from(std::io::stdout().as_fd().try_clone_to_owned()?);
    Summing { store: &store, parts: &parts, grade, heap: most_heap.try_into()? }.write(&output)?;
    Ok(ExitCode::SUCCESS)
}
