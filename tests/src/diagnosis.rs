//! What `nsprof doctor --json` says.

use serde_json::Value;

use crate::{Cmd, Output, Scene};

pub struct Diagnosis {
    pub json: Value,
}

impl Diagnosis {
    /// Runs the doctor inside whatever `surround` puts around it.
    #[track_caller]
    pub fn of(scene: &Scene, surround: impl Fn(Cmd) -> Cmd) -> Self {
        Self::read(scene.run(surround(Cmd::nsprof("doctor --json"))))
    }

    /// Panics unless the exit status agrees with the report.
    #[track_caller]
    pub fn read(output: Output) -> Self {
        let json: Value = serde_json::from_slice(&output.stdout_bytes)
            .unwrap_or_else(|error| panic!("{error} in {output}"));
        output.exited_with(if json["ok"] == true { 0 } else { 1 });
        Self { json }
    }

    /// The checks whose status is `ok`, `warn` or `fail`.
    pub fn with_status(&self, status: &str) -> Vec<&Value> {
        self.checks().filter(|check| check["status"] == status).collect()
    }

    #[track_caller]
    pub fn check(&self, name: &str) -> &Value {
        let check = self.checks().find(|check| check["name"] == name);
        check.unwrap_or_else(|| panic!("no check {name} in {:#}", self.json))
    }

    #[track_caller]
    pub fn assert_works(&self) {
        assert_eq!(self.json["ok"], true, "{:#}", self.json);
        assert_eq!(self.check("sampling")["status"], "ok");
    }

    /// Exactly one check fails, for this cause, and `record` refused with the same words and
    /// remedies. Returns all that it said.
    #[track_caller]
    pub fn assert_only_cause(&self, cause: &str, record: Output) -> String {
        let [failure] = self.with_status("fail")[..] else {
            panic!("expected one failure in {:#}", self.json)
        };
        assert_eq!(failure["cause"], cause, "{failure:#}");
        let remedies = failure["remedy"].as_object().expect("a remedy").values();
        let texts: Vec<_> =
            remedies.chain([&failure["detail"]]).filter_map(Value::as_str).collect();
        assert!(texts.len() > 1, "no remedy in {failure:#}");
        texts.into_iter().fold(record.refused_with(1), Output::said).stderr
    }

    fn checks(&self) -> impl Iterator<Item = &Value> {
        self.json["checks"].as_array().expect("a list of checks").iter()
    }
}
