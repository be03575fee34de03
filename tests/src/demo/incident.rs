//! What can go wrong in the shop.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Incident {
    SlowPeer,
    NPlusOne,
    RowLock,
    BlockedLoop,
    PythonLeak,
    CpuStall,
    Monitor,
    Deadlock,
    JavaLeak,
    GoMutex,
    GoroutineLeak,
    GoLeak,
    Deploy,
    Throttle,
    Starve,
}

/// Each with its name, which is also its switch's, and what happens.
const INCIDENTS: &[(Incident, &str, &str)] = {
    use Incident::*;
    &[
        (SlowPeer, "slow-peer", "storefront's checkout waits 800 ms for ledger"),
        (NPlusOne, "n-plus-one", "storefront's orders makes a query for each row"),
        (RowLock, "row-lock", "an idle transaction holds the row that storefront updates"),
        (BlockedLoop, "blocked-loop", "recommend blocks its event loop for 300 ms every 20 s"),
        (PythonLeak, "python-leak", "recommend leaks 1 MB a minute"),
        (CpuStall, "cpu-stall", "search computes for 300 ms every 20 s"),
        (Monitor, "monitor", "inventory's threads queue for a monitor whose holder calls ledger"),
        (Deadlock, "deadlock", "two of inventory's threads deadlock, and 24 pile up behind them"),
        (JavaLeak, "java-leak", "inventory leaks 1 MB a minute"),
        (GoMutex, "go-mutex", "pricing's handlers queue for a mutex that a refresher holds"),
        (GoroutineLeak, "goroutine-leak", "pricing leaks a goroutine with each request"),
        (GoLeak, "go-leak", "pricing leaks 1 MB a minute"),
        (Deploy, "deploy", "shipping restarts with a release that is 20% dearer"),
        (Throttle, "throttle", "a CPU quota throttles shipping"),
        (Starve, "starve", "a batch job runs 17 busy threads, for a minute at most"),
    ]
};

impl Incident {
    pub fn all() -> impl Iterator<Item = Self> {
        INCIDENTS.iter().map(|row| row.0)
    }

    pub fn name(self) -> &'static str {
        self.row().1
    }

    pub fn description(self) -> &'static str {
        self.row().2
    }

    fn row(self) -> &'static (Self, &'static str, &'static str) {
        INCIDENTS.iter().find(|row| row.0 == self).expect("each incident has a row")
    }
}

impl fmt::Display for Incident {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Incident {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::all().find(|incident| incident.name() == name).ok_or_else(|| {
            let names = Vec::from_iter(Self::all().map(Self::name)).join(", ");
            format!("there is no incident `{name}`; there are {names}")
        })
    }
}
