//! The real Parca, and its query API.

use std::fs;
use std::io::Read;

use flate2::read::GzDecoder;
use prost::Message;
use serde_json::Value;

use super::{Received, ReceivedSample, Server, free_address};
use crate::Cmd;
use crate::pprof::wire;

pub struct Parca(pub Server);

impl Parca {
    pub fn start() -> Self {
        let address = free_address();
        let config = "object_storage: {bucket: {type: FILESYSTEM, config: {directory: data}}}\n";
        // Both of the last two would be public servers.
        let flags = format!(
            "--config-path=config.yaml --http-address={address} \
             --debuginfod-upstream-servers= --profile-share-server={address}"
        );
        Self(Server::start("parca", address, config, &flags))
    }

    /// All that Parca holds for a selector such as `{service_name="web"}`.
    pub fn query(&self, selector: &str) -> Received {
        self.query_named("parca_agent", selector)
    }

    /// Likewise, for profiles that are filed under another name.
    pub fn query_named(&self, name: &str, selector: &str) -> Received {
        self.query_type(&format!("{name}:samples:count:cpu:nanoseconds:delta"), selector)
    }

    /// Likewise, for one of [`Self::profile_types`].
    pub fn query_type(&self, profile_type: &str, selector: &str) -> Received {
        let parameters = [
            "mode=MODE_MERGE",
            "report_type=REPORT_TYPE_PPROF",
            "merge.start=2020-01-01T00:00:00Z",
            "merge.end=2200-01-01T00:00:00Z",
            &format!("merge.query={profile_type}{selector}"),
        ];
        let (answer, scene) = (self.ask("query", &parameters), &self.0.scene);
        let encoded = answer["pprof"].as_str().unwrap_or_else(|| panic!("Parca says {answer}"));
        fs::write(scene.path("answer"), encoded).expect("the folder is ours");
        let gzipped = scene.run(Cmd::new("base64").words("--decode answer")).stdout_bytes;
        let mut bytes = Vec::new();
        GzDecoder::new(&*gzipped).read_to_end(&mut bytes).expect("a gzipped profile");
        let profile = wire::Profile::decode(&*bytes).expect("a profile.proto");
        let samples = profile.samples.iter().map(|sample| ReceivedSample {
            profile_type: profile_type.to_owned(),
            ..resolve(&profile, sample)
        });
        Received(samples.collect())
    }

    /// All that its page would offer, sorted.
    pub fn profile_types(&self) -> Vec<String> {
        let answer = self.ask("types", &[]);
        let types = answer["types"].as_array().unwrap_or_else(|| panic!("Parca says {answer}"));
        let describe = |fields: &Value| {
            let keys = ["name", "sampleType", "sampleUnit", "periodType", "periodUnit"];
            let name = keys.map(|key| fields[key].as_str().unwrap_or_default()).join(":");
            if fields["delta"] == true { name + ":delta" } else { name }
        };
        let mut types: Vec<_> = types.iter().map(describe).collect();
        types.sort();
        types
    }

    fn ask(&self, call: &str, parameters: &[&str]) -> Value {
        let curl = Cmd::new("curl").words("--silent --show-error --get");
        let curl = parameters.iter().fold(curl, |curl, one| curl.arg("--data-urlencode").arg(one));
        let answer = self.0.scene.run(curl.arg(format!("{}/api/profiles/{call}", self.0.url())));
        serde_json::from_str(&answer.exited_with(0).stdout()).expect("JSON")
    }
}

fn resolve(profile: &wire::Profile, sample: &wire::Sample) -> ReceivedSample {
    let lines = sample.location_ids.iter().flat_map(|id| &profile.location(*id).lines);
    let stack = lines.rev().map(|line| profile.string(profile.function(line).name).to_owned());
    // Parca has already multiplied a count by its period.
    let weight = sample.values[0] as u64;
    ReceivedSample { stack: stack.collect(), weight, ..ReceivedSample::default() }
}
