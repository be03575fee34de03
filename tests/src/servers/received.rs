//! Samples as a server understood them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, from_value};

use crate::{ALL_OF_IT, Burn, Program, Share};

/// In the order of their arrival.
#[derive(Debug)]
pub struct Received(pub Vec<ReceivedSample>);

#[derive(Debug, Default)]
pub struct ReceivedSample {
    pub labels: BTreeMap<String, Value>,
    /// Of its window, in nanoseconds since 1970.
    pub start: u64,
    /// Its own, which only OTLP carries.
    pub times: Vec<u64>,
    /// Outermost first.
    pub stack: Vec<String>,
    pub build_ids: Vec<String>,
    /// As `NAME:SAMPLE_TYPE:UNIT:PERIOD_TYPE:UNIT`. The collector has no name.
    pub profile_type: String,
    /// In nanoseconds or bytes.
    pub weight: u64,
}

impl ReceivedSample {
    pub(super) fn parse(record: &Value) -> Option<Self> {
        Some(Self {
            labels: from_value(record["labels"].clone()).ok()?,
            start: record["start"].as_u64()?,
            times: from_value(record["times"].clone()).unwrap_or_default(),
            stack: from_value(record["stack"].clone()).unwrap_or_default(),
            build_ids: from_value(record["build_ids"].clone()).unwrap_or_default(),
            profile_type: record["type"].as_str()?.to_owned(),
            weight: record["weight"].as_u64()?,
        })
    }
}

impl Received {
    pub fn time(&self) -> Duration {
        self.time_where(|_| true)
    }

    pub fn time_where(&self, holds: impl Fn(&ReceivedSample) -> bool) -> Duration {
        Duration::from_nanos(self.weight_where(holds))
    }

    pub fn weight_where(&self, holds: impl Fn(&ReceivedSample) -> bool) -> u64 {
        self.0.iter().filter(|sample| holds(sample)).map(|sample| sample.weight).sum()
    }

    /// Whether each series arrived oldest first.
    pub fn is_in_order(&self) -> bool {
        let mut latest = BTreeMap::new();
        self.0.iter().all(|sample| {
            let series = format!("{}{:?}", sample.profile_type, sample.labels);
            latest.insert(series, sample.start) <= Some(sample.start)
        })
    }

    /// The samples under the program's three functions.
    pub fn burning(&self, program: &Program) -> Vec<&ReceivedSample> {
        let frames = program.burn_frames();
        let burns = |stack: &[String]| stack.windows(3).any(|calls| calls == frames);
        self.0.iter().filter(|sample| burns(&sample.stack)).collect()
    }

    /// 95-110% of the burn is under the program's three functions.
    #[track_caller]
    pub fn assert_named(&self, program: &Program, burn: &Burn) {
        let burning = self.burning(program);
        let found = Duration::from_nanos(burning.iter().map(|sample| sample.weight).sum());
        // A server knows no threads, so the burn's series stand for its thread.
        let sampled = self.time_where(|sample| burning.iter().any(|it| it.labels == sample.labels));
        let share = Share { found, sampled, burned: burn.time };
        share.assert_within(ALL_OF_IT, &program.name, format_args!("{self:?}"));
    }
}
