//! `nsprof agent`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::{ArgMatches, Args, Command, FromArgMatches};

use super::config::Layers;
use super::sampling::Sampling;
use super::signals::StopSignals;
use super::{UsageError, rules, values};
use crate::agent::{self, Agent, Listeners, QueryConfig};
use crate::export::{Destination, Exporters, Protocol};
use crate::model::EventKind;
use crate::profile::{Labels, WAIT_LABELS};
use crate::session::{Config, Session};
use crate::store::{Limits, Store};

const DEFAULT_FREQUENCY: u32 = 19;
pub const DEFAULT_FOLDER: &str = "/var/lib/nsprof";
const DEFAULT_INTERVAL: Duration = Duration::from_secs(10);
const DEFAULT_LIMITS: Limits = Limits { age: Duration::from_secs(7 * 86_400), bytes: 1 << 30 };
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const LEAST_MEMORY: u64 = 100_000_000;

/// Profile all the time: keep the profiles in a folder, and send them to servers
#[derive(Args)]
#[command(mut_arg("frequency", |flag| flag.help("Samples per second on each CPU [default: 19]")))]
pub struct Arguments {
    /// A TOML file whose keys are these flags. NSPROF_* variables override it, and flags both
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    _options: Options,
}

#[derive(Args)]
struct Options {
    #[command(flatten)]
    sampling: Sampling,
    /// Keep the profiles here [default: /var/lib/nsprof]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Close a window this often [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = interval)]
    interval: Option<Duration>,
    /// Delete profiles older than this [default: 7d]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    retain: Option<Duration>,
    /// Give up the detail of old profiles to stay within this size [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    max_disk: Option<u64>,
    /// Give up detail to stay within this much memory, all processes included [default: 512MiB, or three
    /// quarters of the cgroup's limit if that is less]
    #[arg(long, value_name = "SIZE", value_parser = memory)]
    max_memory: Option<u64>,
    /// Put this label on every sample
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    label: Vec<(String, String)>,
    /// Serve /metrics, /healthz and /readyz here
    #[arg(long, value_name = "ADDR:PORT", value_parser = address)]
    listen: Option<SocketAddr>,
    /// Serve the web page and /debug/pprof/profile here, to whoever has the store's nsprof-token
    #[arg(long, value_name = "ADDR:PORT", value_parser = address)]
    web: Option<SocketAddr>,
    /// Show source text from this folder on the web page
    #[arg(long, value_name = "DIR", value_parser = values::folder)]
    source: Vec<PathBuf>,
    // The URLs are parsed later: clap's errors would repeat a password.
    /// Send profiles to this Pyroscope server
    #[arg(long, value_name = "URL")]
    pyroscope: Vec<String>,
    /// Send profiles to this OTLP receiver over HTTP, usually on port 4318
    #[arg(long, value_name = "URL")]
    otlp: Vec<String>,
    /// Send profiles to this OTLP receiver over gRPC, usually on port 4317
    #[arg(long, value_name = "URL")]
    otlp_grpc: Vec<String>,
    /// Send profiles to this Parca server
    #[arg(long, value_name = "URL")]
    parca: Vec<String>,
}

/// `flags` are what `arguments` were made from.
pub async fn run(arguments: Arguments, flags: &ArgMatches) -> Result<ExitCode> {
    let (options, layers) = arguments.with_lower_layers(flags)?;
    let labels = options.labels()?;
    layers.check_rules(&labels)?;
    let Layers { mut destinations, rules, .. } = layers;
    destinations.extend(options.shorthands()?);
    let frequency = options.sampling.frequency.unwrap_or(DEFAULT_FREQUENCY);
    let sampled = describe(&options.sampling.events(), frequency);
    let label_keys: Vec<_> =
        labels.iter().map(|(key, _)| key).chain(rules.new_keys()).cloned().collect();
    rules::warn_of_unknown_keys(&options.sampling.conditions, &label_keys);
    let (most_memory, servers) = (agent::most_memory(options.max_memory), destinations.len());
    let config = Config {
        labels,
        rules: rules.all,
        most_memory: Some(most_memory),
        ..options.sampling.config(frequency, false)?
    };
    let exporters = Exporters::prepare(destinations, label_keys, &config.events)
        .map_err(|error| UsageError(format!("{error:#}")))?;
    let listeners = Listeners::bind(options.listen, options.web)?;
    let mut stops = StopSignals::catch()?;
    let folder = options.dir.unwrap_or_else(|| DEFAULT_FOLDER.into());
    let limits = Limits {
        age: options.retain.unwrap_or(DEFAULT_LIMITS.age),
        bytes: options.max_disk.unwrap_or(DEFAULT_LIMITS.bytes),
    };
    let store = Store::open(&folder, limits)?;

    let query_config = QueryConfig {
        store: folder.clone(),
        symbols: config.symbols.folders.clone(),
        source: options.source,
    };
    let config = Config { reserved_descriptors: Agent::descriptors(&listeners, servers), ..config };
    let mut agent = Agent::start(
        Session::start(config)?,
        store,
        exporters,
        listeners,
        query_config,
        most_memory,
    )?;
    let interval = options.interval.unwrap_or(DEFAULT_INTERVAL);
    let every = humantime::format_duration(interval);
    log::info!("sampling {sampled}; a window every {every} goes to {}", folder.display());
    agent.run(interval, stops.next()).await;
    agent.stop(stops.insisted()).await?;
    Ok(ExitCode::SUCCESS)
}

/// Only the CPU has a frequency, and by itself it needs no name.
fn describe(events: &[EventKind], frequency: u32) -> String {
    let described = events.iter().map(|event| match event {
        EventKind::Cpu if events.len() == 1 => format!("at {frequency} Hz"),
        EventKind::Cpu => format!("cpu at {frequency} Hz"),
        other => other.info().flag.to_owned(),
    });
    described.collect::<Vec<_>>().join(", ")
}

impl Arguments {
    fn with_lower_layers(self, flags: &ArgMatches) -> Result<(Options, Layers)> {
        let mut layers = Layers::new(Options::augment_args(Command::new("agent")));
        let from_environment = std::env::var_os("NSPROF_CONFIG").filter(|path| !path.is_empty());
        if let Some(path) = self.config.or(from_environment.map(PathBuf::from)) {
            layers.read_file(&path)?;
        }
        layers.read_environment()?;
        let mut options = Options::from_arg_matches(&layers.matches()?)?;
        options.update_from_arg_matches(flags)?;
        Ok((options, layers))
    }
}

impl Options {
    fn labels(&self) -> Result<Labels> {
        let mut labels = Labels::default();
        let has_waits = self.sampling.events().contains(&EventKind::Wait);
        for (key, value) in &self.label {
            if has_waits && WAIT_LABELS.contains(&key.as_str()) {
                bail!(UsageError(format!(
                    "with the wait event, nsprof sets the label `{key}` itself; choose another key"
                )));
            }
            if !labels.get(key).is_empty() {
                bail!(UsageError(format!("the label `{key}` is given twice")));
            }
            labels.text(key, value);
        }
        Ok(labels)
    }

    fn shorthands(&self) -> Result<Vec<Destination>, UsageError> {
        let flags = [
            (Protocol::Pyroscope, &self.pyroscope),
            (Protocol::Otlp, &self.otlp),
            (Protocol::OtlpGrpc, &self.otlp_grpc),
            (Protocol::Parca, &self.parca),
        ];
        let mut destinations = Vec::new();
        for (protocol, urls) in flags {
            for url in urls {
                let url = values::url(url)
                    .map_err(|error| UsageError(format!("bad --{protocol} URL: {error}")))?;
                destinations.push(Destination::shorthand(protocol, url));
            }
        }
        Ok(destinations)
    }
}

fn interval(text: &str) -> Result<Duration, String> {
    let interval = values::short_duration(text)?;
    if interval < SHORTEST_INTERVAL {
        return Err(format!("must be at least {SHORTEST_INTERVAL:?}"));
    }
    Ok(interval)
}

fn memory(text: &str) -> Result<u64, String> {
    Some(values::size(text)?)
        .filter(|&bytes| bytes >= LEAST_MEMORY)
        .ok_or("must be at least 100MB".into())
}

fn label(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    rules::check_key(key)?;
    if rules::RESERVED.contains(&key) {
        return Err(format!("nsprof sets `{key}` itself; choose another key"));
    }
    if value.is_empty() {
        return Err(format!("`{key}` has no value"));
    }
    Ok((key.to_owned(), value.to_owned()))
}

fn address(text: &str) -> Result<SocketAddr, String> {
    // With no host it is loopback: whoever can connect sees the profiles.
    let text = if text.starts_with(':') { &format!("127.0.0.1{text}") } else { text };
    let found = text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| {
        "expected ADDR:PORT, such as 127.0.0.1:7070, or 0.0.0.0:7070 for every interface".into()
    })
}
