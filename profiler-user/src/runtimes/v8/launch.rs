//! Which word of `node`'s command line is its program.

use crate::launch::{App, Syntax, Token, is_among, script};

/// A name that stands for many is of options that never take the next word.
const NODE: Syntax = Syntax {
    flags: "ci",
    with_value: "Cr",
    long_flags: "abort-on-* allow-addons allow-child-process allow-wasi allow-worker check cpu-prof \
                 enable-* experimental-detect-module experimental-fetch \
                 experimental-import-meta-resolve experimental-json-modules experimental-modules \
                 experimental-permission experimental-require-module experimental-sqlite \
                 experimental-strip-types experimental-transform-types experimental-vm-modules \
                 experimental-wasm-modules experimental-websocket experimental-worker expose* \
                 force-* frozen-intrinsics harmony* heap-prof insecure-http-parser inspect \
                 inspect-brk inspect-wait interpreted-* jitless no-* openssl-legacy-provider \
                 pending-deprecation perf-* permission preserve-* prof report-compact report-on-* \
                 report-uncaught-exception throw-deprecation tls-max-* tls-min-* trace-deopt \
                 trace-deprecation trace-events-enabled trace-exit trace-gc trace-opt trace-sigint \
                 trace-sync-io trace-tls trace-uncaught trace-warnings use-bundled-ca \
                 use-openssl-ca use-system-ca watch watch-preserve-output zero-fill-buffers",
    long_with_value: "allow-fs-read allow-fs-write build-snapshot-config conditions cpu-prof-dir \
                      cpu-prof-interval cpu-prof-name debug-port diagnostic-dir disable-proto \
                      disable-warning dns-result-order env-file env-file-if-exists \
                      experimental-config-file \
                      experimental-default-type experimental-loader experimental-policy \
                      experimental-sea-config heap-prof-dir \
                      heap-prof-interval heap-prof-name heapsnapshot-near-heap-limit \
                      heapsnapshot-signal icu-data-dir import input-type inspect-port \
                      inspect-publish-uid loader max-http-header-size \
                      network-family-autoselection-attempt-timeout openssl-config policy-integrity \
                      redirect-warnings report-dir report-directory report-filename report-signal \
                      require secure-heap secure-heap-min security-revert security-reverts \
                      snapshot-blob test-concurrency test-name-pattern test-reporter \
                      test-reporter-destination test-shard test-timeout title tls-cipher-list \
                      tls-keylog trace-event-categories trace-event-file-pattern \
                      trace-require-module unhandled-rejections use-largepages v8-pool-size \
                      watch-path",
    ..Syntax::NONE
};
const NODE_SCRIPTS: [&str; 6] = [".js", ".mjs", ".cjs", ".ts", ".mts", ".cts"];

/// V8 has hundreds of options, and none takes the next word. So a word after an unknown option is
/// the script if it looks like one, and no later word does.
pub fn app(words: &[&str]) -> Option<App> {
    let is_script = |word: &&str| NODE_SCRIPTS.iter().any(|it| word.ends_with(it));
    let mut tokens = NODE.read(words);
    loop {
        match tokens.next()? {
            Token::Option("e" | "eval" | "p" | "print" | "run" | "test", _) => return None,
            Token::Option(..) => {}
            Token::Operand(path) => return Some(script(path)),
            Token::Doubtful(word) => {
                let is_other =
                    |it: &&str| is_script(it) || is_among(it, "-e -p -pe --eval* --print*");
                return (is_script(&word) && !tokens.rest.iter().any(is_other))
                    .then(|| script(word));
            }
        }
    }
}
