//! The `[mqtt]` section: the broker's address, credentials and certificates.

use std::path::Path;
use std::sync::Arc;

use hyper::Uri;
use rumqttc::{Connect, LastWill, QoS};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};
use wattsplit_signal::{Error, Result};

use super::file::MqttSection;
use crate::topics::{OFFLINE, Topics};

const DEFAULT_PASSWORD_VARIABLE: &str = "WATTSPLIT_MQTT_PASSWORD";
const MAX_CREDENTIAL_BYTES: usize = u16::MAX as usize;

/// Must not implement `Debug`, because `connect_packet` contains the password.
pub struct BrokerConfig {
    pub host: String,
    pub port: u16,
    pub tls: Option<TlsConfig>,
    pub connect_packet: Connect,
}

pub struct TlsConfig {
    pub connector: TlsConnector,
    pub server_name: ServerName<'static>,
}

struct BrokerUrl {
    host: String,
    port: u16,
    uses_tls: bool,
}

impl BrokerConfig {
    pub(super) fn new(
        section: MqttSection,
        base_directory: &Path,
        topics: &Topics,
    ) -> Result<Self> {
        let BrokerUrl {
            host,
            port,
            uses_tls,
        } = parse_url(&section.url)?;
        let ca_path = section
            .ca_file
            .as_ref()
            .map(|path| base_directory.join(path));
        if ca_path.is_some() && !uses_tls {
            return Err(Error::input(
                "ca_file is set, but url does not use TLS",
                "use mqtts://",
            ));
        }
        let tls = uses_tls
            .then(|| build_tls_config(&host, ca_path.as_deref()))
            .transpose()?;
        let password = read_password(&section, base_directory)?;
        let client_id = section
            .client_id
            .unwrap_or_else(|| topics.client_id().to_owned());
        let credentials = [
            Some(&client_id),
            section.username.as_ref(),
            password.as_ref(),
        ];
        if credentials
            .into_iter()
            .flatten()
            .any(|text| text.len() > MAX_CREDENTIAL_BYTES)
        {
            return Err(Error::input(
                "client_id, username or the password is longer than MQTT allows",
                format!("use at most {MAX_CREDENTIAL_BYTES} bytes for each"),
            ));
        }
        let mut connect_packet = Connect::new(client_id);
        connect_packet.last_will = Some(LastWill::new(
            topics.format_status(),
            OFFLINE,
            QoS::AtMostOnce,
            true,
        ));
        if let Some(username) = section.username {
            connect_packet.set_login(username, password.unwrap_or_default());
        } else if password.is_some() {
            return Err(Error::input(
                "a password is set without username",
                "add username = \"...\"",
            ));
        }
        Ok(Self {
            host,
            port,
            tls,
            connect_packet,
        })
    }

    pub fn format_address(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }
}

/// Errors never quote `url`, which may contain a password.
fn parse_url(url: &str) -> Result<BrokerUrl> {
    if url.contains('@') {
        return Err(Error::input(
            "url contains credentials",
            "move the user to username, and the password to password_env or password_file",
        ));
    }
    let try_parse = || {
        let uri: Uri = url
            .trim()
            .parse()
            .ok()
            .filter(|uri: &Uri| matches!(uri.path(), "" | "/"))?;
        let (default_port, uses_tls) = match uri.scheme_str()?.to_lowercase().as_str() {
            "mqtt" | "tcp" => (1883, false),
            "mqtts" | "ssl" => (8883, true),
            _ => return None,
        };
        let host = uri.host().filter(|host| !host.is_empty())?;
        let port = if uri.authority()?.as_str() == host {
            default_port
        } else {
            uri.port_u16()?
        };
        Some(BrokerUrl {
            host: host.trim_matches(['[', ']']).to_owned(),
            port,
            uses_tls,
        })
    };
    try_parse().ok_or_else(|| {
        Error::input(
            "url is not a broker URL",
            "use mqtt://HOST:1883 or mqtts://HOST:8883",
        )
    })
}

/// Errors never quote `password_env` or `password_file`, which may be set to the password by
/// mistake.
fn read_password(section: &MqttSection, base_directory: &Path) -> Result<Option<String>> {
    if section.password.is_some() {
        return Err(Error::input(
            "the configuration must not contain a password",
            format!("use the variable {DEFAULT_PASSWORD_VARIABLE}, or password_file"),
        ));
    }
    match (&section.password_env, &section.password_file) {
        (Some(_), Some(_)) => Err(Error::input(
            "both password_env and password_file are set",
            "remove one",
        )),
        (Some(variable), None) => std::env::var(variable).map(Some).map_err(|_| {
            Error::input(
                "the variable that password_env names is not set",
                "set the variable in the service's environment",
            )
        }),
        (None, Some(path)) => std::fs::read_to_string(base_directory.join(path))
            .map(|text| Some(text.trim_end_matches(['\r', '\n']).to_owned()))
            .map_err(|cause| Error::reading("password_file", cause)),
        (None, None) => Ok(section
            .username
            .as_ref()
            .and_then(|_| std::env::var(DEFAULT_PASSWORD_VARIABLE).ok())),
    }
}

/// Without `ca_path`, the system's root certificates are trusted.
fn build_tls_config(host: &str, ca_path: Option<&Path>) -> Result<TlsConfig> {
    let certificates = match ca_path {
        None => rustls_native_certs::load_native_certs().certs,
        Some(path) => CertificateDer::pem_file_iter(path)
            .and_then(Iterator::collect)
            .map_err(|cause| Error::reading(path.display(), cause))?,
    };
    let mut root_store = RootCertStore::empty();
    root_store.add_parsable_certificates(certificates);
    if root_store.is_empty() {
        return Err(Error::input(
            "there is no root certificate to verify the broker with",
            "set ca_file to the PEM file of the broker's certificate authority",
        ));
    }
    let server_name = ServerName::try_from(host.to_owned())
        .map_err(|cause| Error::input(cause, "use the host name in the broker's certificate"))?;
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but is small and portable"
    )]
    let provider = Arc::new(crypto::ring::default_provider());
    let client_config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(Error::failure)?
        .with_root_certificates(root_store)
        .with_no_client_auth();
    Ok(TlsConfig {
        connector: Arc::new(client_config).into(),
        server_name,
    })
}
