//! `nsprof query`, which an agent runs for each request of its web page. It is hidden, and no part
//! of the interface.

use std::io::BufWriter;
use std::process::ExitCode;

use anyhow::Result;

use crate::agent::{Parameters, QueryConfig, WebQuery};

#[derive(clap::Args)]
pub struct Arguments {
    web_query: WebQuery,
    #[command(flatten)]
    query_config: QueryConfig,
    /// As in a URL
    #[arg(long)]
    parameters: Parameters,
}

pub async fn run(Arguments { web_query, query_config, parameters }: Arguments) -> Result<ExitCode> {
    web_query.answer(parameters, query_config, BufWriter::new(std::io::stdout().lock())).await?;
    Ok(ExitCode::SUCCESS)
}
