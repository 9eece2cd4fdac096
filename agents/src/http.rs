use std::time::Duration;

use anyhow::{Result, anyhow};
use reqwest::redirect::Policy;
use reqwest::{Client, Url};

/// A client for one server. It uses the machine's proxy, except to reach the machine itself.
pub fn client(server: &Url, redirects: Policy) -> Result<Client> {
    let mut builder = Client::builder().redirect(redirects).connect_timeout(Duration::from_secs(30));
    if matches!(server.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        builder = builder.no_proxy();
    }
    builder
        .build()
        .map_err(|error| anyhow!("cannot set up HTTPS: {}\nhint: install the system's CA certificates", cause(error)))
}

/// Without the URL, which may hold a secret.
pub fn cause(error: reqwest::Error) -> String {
    anyhow::Error::new(error.without_url()).root_cause().to_string()
}
