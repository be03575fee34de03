//! Throwaway certificates.

use std::net::IpAddr;

use crate::{Cmd, Scene};

const REQUEST: &str = "req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";

pub struct Authority(Scene);

impl Authority {
    pub fn generate() -> Self {
        let authority = Self(Scene::without_namespaces());
        authority.openssl("-subj /CN=authority -keyout ca.key -out ca.crt");
        authority
    }

    /// Writes `NAME.crt`, `NAME.key`, and `NAME.pem` with both.
    pub fn issue(&self, name: &str, host: IpAddr) {
        self.openssl(&format!(
            "-subj /CN={name} -keyout {name}.key -out {name}.crt -CA ca.crt -CAkey ca.key \
             -addext basicConstraints=critical,CA:FALSE -addext subjectAltName=IP:{host}"
        ));
        self.0.run(Cmd::shell(&format!("cat {name}.crt {name}.key > {name}.pem"))).exited_with(0);
    }

    /// The path of an issued file, or of `ca.crt`.
    pub fn file(&self, name: &str) -> String {
        self.0.path(name).display().to_string()
    }

    fn openssl(&self, flags: &str) {
        self.0.run(Cmd::new("openssl").words(REQUEST).words(flags)).exited_with(0);
    }
}
