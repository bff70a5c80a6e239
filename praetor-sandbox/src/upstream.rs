//! How the host reaches the network: the user's own proxy and certificate authorities.

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use hyper::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rustls::{ClientConfig, RootCertStore};
use tokio::sync::OnceCell;

use crate::http::{BoxError, CONNECT_TIMEOUT};

/// Each names a file of certificates, except `SSL_CERT_DIR`, which is a list of folders.
const CERTIFICATE_VARIABLES: &[&str] = &[
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "PIP_CERT",
];

/// The first that exists is the system's own bundle.
const SYSTEM_BUNDLES: &[&str] = &[
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// The proxy and certificate settings that the broker and the egress proxy connect with.
///
/// The default connects directly and trusts the system's authorities. Certificates are read on
/// first use and shared between clones, so make one and give a clone to each policy.
#[derive(Clone)]
pub struct Upstream(Arc<Settings>);

struct Settings {
    proxies: Matcher,
    certificates: Vec<(&'static str, String)>,
    roots: OnceCell<Arc<RootCertStore>>,
}

impl Upstream {
    /// Reads the usual variables through `var`.
    ///
    /// `https_proxy`, `http_proxy`, `all_proxy` and `no_proxy` count in either case, lower first.
    /// Loopback is never proxied. Authorities named by `SSL_CERT_FILE`, `SSL_CERT_DIR`,
    /// `NODE_EXTRA_CA_CERTS` and their like for curl, git, cargo and pip are trusted besides the
    /// system's.
    pub fn from_vars(var: impl Fn(&str) -> Option<String>) -> Self {
        let set = |name: &str| var(name).filter(|value| !value.is_empty());
        let either =
            |name: &str| set(name).or_else(|| set(&name.to_uppercase())).unwrap_or_default();
        let proxies = Matcher::builder()
            .all(either("all_proxy"))
            .http(either("http_proxy"))
            .https(either("https_proxy"))
            .no(either("no_proxy"))
            .build();
        let certificates =
            CERTIFICATE_VARIABLES.iter().filter_map(|name| Some((*name, set(name)?))).collect();
        Self(Arc::new(Settings { proxies, certificates, roots: OnceCell::new() }))
    }

    pub(crate) fn proxy_for(&self, destination: &Uri) -> Option<Intercept> {
        let host = destination.host()?.trim_matches(['[', ']']);
        let local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        self.0.proxies.intercept(destination).filter(|_| !local)
    }

    pub(crate) fn certificate_variables(&self) -> &[(&'static str, String)] {
        &self.0.certificates
    }

    /// The files and folders that the certificate variables name.
    pub(crate) fn certificate_paths(&self) -> Vec<PathBuf> {
        let paths = self.0.certificates.iter().flat_map(|(name, value)| match *name {
            "SSL_CERT_DIR" => std::env::split_paths(value).collect(),
            _ => vec![PathBuf::from(value)],
        });
        paths.collect()
    }

    /// Posts `body` to `url`, and returns the answer's status. The error names no part of the URL,
    /// which may be a secret.
    #[doc(hidden)]
    pub async fn post(
        &self,
        url: &str,
        headers: &[(&str, &str)],
        body: String,
    ) -> Result<u16, String> {
        let url =
            reqwest::Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("it is not an http or https URL")?;
        let host = url.host_str().unwrap_or_default().to_owned();
        let sent = async {
            let client = self.client_for(&url.origin().ascii_serialization().parse()?).await?;
            let request = client.post(url).body(body);
            let request =
                headers.iter().fold(request, |all, (name, value)| all.header(*name, *value));
            let answer = request.send().await.map_err(reqwest::Error::without_url)?;
            Ok(answer.status().as_u16())
        };
        sent.await.map_err(|error: BoxError| {
            let first: &dyn std::error::Error = &*error;
            let cause = std::iter::successors(Some(first), |error| error.source()).last();
            cause.unwrap_or(first).to_string().replace(&host, "its host")
        })
    }

    /// A client with which the host itself uses a broker.
    #[doc(hidden)]
    pub async fn loopback_client() -> Result<reqwest::Client, String> {
        let client = Self::default().client_for(&Uri::from_static("http://127.0.0.1")).await;
        client.map_err(|error| error.to_string())
    }

    /// A client for one origin that changes nothing about a response, and follows no redirect.
    #[doc(hidden)]
    pub async fn client_for(&self, origin: &Uri) -> Result<reqwest::Client, BoxError> {
        let proxy = self.proxy_for(origin);
        let is_tls = |uri: &Uri| uri.scheme_str() == Some("https");
        let roots = match is_tls(origin) || proxy.as_ref().is_some_and(|proxy| is_tls(proxy.uri()))
        {
            true => self.roots().await?,
            false => Arc::new(RootCertStore::empty()),
        };
        // ring has no post-quantum key exchange, but is the provider that builds quickly anywhere.
        #[allow(deprecated)]
        let provider = rustls::crypto::ring::default_provider();
        let tls = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        // The decoders are switched off by name, since another crate may have compiled them in.
        let mut client = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .no_gzip()
            .no_brotli()
            .no_deflate()
            .no_zstd()
            .no_proxy();
        if let Some(proxy) = proxy {
            if !matches!(proxy.uri().scheme_str(), Some("http" | "https")) {
                return Err(format!("the proxy {} is not an HTTP proxy", proxy.uri()).into());
            }
            let through = reqwest::Proxy::all(proxy.uri().to_string())?;
            client = client.proxy(match proxy.basic_auth() {
                Some(login) => through.custom_http_auth(login.clone()),
                None => through,
            });
        }
        Ok(client.build()?)
    }

    async fn roots(&self) -> Result<Arc<RootCertStore>, BoxError> {
        let load = || {
            let paths = self.certificate_paths();
            tokio::task::spawn_blocking(move || Arc::new(load_roots(&paths)))
        };
        Ok(self.0.roots.get_or_try_init(load).await?.clone())
    }
}

fn load_roots(named: &[PathBuf]) -> RootCertStore {
    let system = SYSTEM_BUNDLES.iter().map(Path::new).find(|bundle| bundle.exists());
    let mut paths: Vec<&Path> = named.iter().map(PathBuf::as_path).chain(system).collect();
    paths.sort_unstable();
    paths.dedup();
    let mut roots = RootCertStore::empty();
    for path in paths {
        let (file, dir) = if path.is_dir() { (None, Some(path)) } else { (Some(path), None) };
        let loaded = rustls_native_certs::load_certs_from_paths(file, dir);
        for error in loaded.errors {
            tracing::warn!(%error, "cannot read certificate authorities");
        }
        roots.add_parsable_certificates(loaded.certs);
    }
    roots
}

impl Default for Upstream {
    fn default() -> Self {
        static DIRECT: LazyLock<Upstream> = LazyLock::new(|| Upstream::from_vars(|_| None));
        DIRECT.clone()
    }
}

/// A proxy's address may hold a password, so it is left out.
impl fmt::Debug for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upstream")
            .field("certificates", &self.0.certificates)
            .finish_non_exhaustive()
    }
}
