//! What `--help` says below the flags.

pub const RECORD: &str = "\
Examples:
  sudo nsprof record -- make -j8                  a command, with all its descendants
  sudo nsprof record -p 1234 -d 30s -o flame.svg  a running process
  sudo nsprof record -e wait -p 1234 -d 30s       why it is slow while the CPU is idle";

pub const REPORT: &str = "\
Examples:
  sudo nsprof report --since 15m --by service_name   this host's agent
  nsprof report profile.pb.gz --callers '^parse$'    who calls it
  nsprof report profile.pb.gz --list '^parse$'       which line
  sudo nsprof report --since 15m --stalls 100ms      what held a thread, and when
  sudo nsprof report --since 15m --wakers            what it waited for, and who held it up
  nsprof report new.pb.gz --base old.pb.gz           what regressed
  sudo nsprof report --since 10m --base-since 1h     the last ten minutes against the time before";

const FORMATS_AND_LABELS: &str = "\
Formats, by the extension of -o:
  .pb.gz .pprof     pprof                  .svg              a flame graph
  .folded           folded stacks          .html             the web page, as one file
  .json .csv        the table              .speedscope.json  for speedscope
  .pgo              for Go's compiler      .firefox.json.gz  for the Firefox Profiler

Label keys (`nsprof report --labels` lists those of a profile):
  service_name app role exe build_id comm thread pid ns_pid tid state idle go.KEY
  node cgroup unit container_id pod_uid namespace pod container";

pub fn after(examples: &str) -> String {
    format!("{examples}\n\n{FORMATS_AND_LABELS}")
}
