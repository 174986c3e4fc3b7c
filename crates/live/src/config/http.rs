//! The `[http]` section.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use wattsplit_signal::{Error, Result};

use super::file::HttpSection;

const DEFAULT_PORT: u16 = 8484;

pub struct HttpConfig {
    pub address: SocketAddr,
    /// Accepted values of the `Host` header, in addition to IP addresses and local names.
    pub allowed_hosts: Vec<String>,
}

impl HttpConfig {
    pub(super) fn new(section: HttpSection) -> Result<Self> {
        Ok(Self {
            address: parse_address(section.listen.as_deref(), section.port)?,
            allowed_hosts: section.hosts,
        })
    }
}

fn parse_address(listen: Option<&str>, port: Option<u16>) -> Result<SocketAddr> {
    let port_or_default = port.unwrap_or(DEFAULT_PORT);
    let Some(listen) = listen else {
        return Ok((Ipv4Addr::LOCALHOST, port_or_default).into());
    };
    let numeric_address = listen.replace("localhost", "127.0.0.1");
    if let Ok(ip_address) = numeric_address.parse::<IpAddr>() {
        return Ok((ip_address, port_or_default).into());
    }
    numeric_address
        .parse()
        .ok()
        .filter(|_| port.is_none())
        .ok_or_else(|| {
            Error::input(
                format!("cannot listen on {listen:?}"),
                "write listen = \"0.0.0.0:8484\", or an address in listen and a number in port",
            )
        })
}
