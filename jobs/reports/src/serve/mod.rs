//! `retro serve`: pages, runs, their events and their retros over HTTP. It redacts what it sends.

mod guard;
mod pages;
mod routes;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use axum::http::StatusCode;
use axum::http::header::WWW_AUTHENTICATE;
use axum::response::{IntoResponse, Response};
use axum::{Json, middleware};
use retro_agents::secrets::Redactor;
use retro_store::Digest;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use self::pages::Wish;

pub const TOKEN_VARIABLE: &str = "RETRO_SERVE_TOKEN";
const SHORTEST_TOKEN: usize = 16;

pub struct Server {
    listener: TcpListener,
    site: Arc<Site>,
    wishes: UnboundedReceiver<Wish>,
}

struct Site {
    root: PathBuf,
    redactor: Redactor,
    is_on_loopback: bool,
    /// Digests are compared, so that timing tells nothing of the token.
    token: Option<Digest>,
    wishes: UnboundedSender<Wish>,
}

/// An answer with a status of 400 or more.
struct Problem(StatusCode, String);

impl Server {
    pub async fn bind(root: PathBuf, address: SocketAddr, token: Option<&str>, redactor: Redactor) -> Result<Self> {
        let is_on_loopback = address.ip().is_loopback();
        ensure!(
            token.map_or(is_on_loopback, |token| token.len() >= SHORTEST_TOKEN),
            "serving on {address} needs a token of {SHORTEST_TOKEN} characters or more\n\
             hint: set {TOKEN_VARIABLE}, and have clients send it as `Authorization: Bearer TOKEN`"
        );
        let listener = TcpListener::bind(address).await;
        let listener =
            listener.map_err(|error| anyhow!("cannot listen on {address}: {error}\nhint: choose another --port"))?;
        let (sender, wishes) = unbounded_channel();
        let site = Arc::new(Site { root, redactor, is_on_loopback, token: token.map(Digest::of), wishes: sender });
        Ok(Self { listener, site, wishes })
    }

    pub fn url(&self) -> Result<String> {
        Ok(format!("http://{}", self.listener.local_addr()?))
    }

    /// `page` gives the text of a page or a script, by its path.
    pub async fn serve(mut self, mut page: impl AsyncFnMut(&str) -> Result<Option<String>>) -> Result<()> {
        let routes = routes::all().layer(middleware::from_fn_with_state(self.site.clone(), guard::admit));
        let answering = async {
            while let Some((path, asker)) = self.wishes.recv().await {
                let _ = asker.send(page(&path).await);
            }
        };
        tokio::select! {
            served = axum::serve(self.listener, routes.with_state(self.site)) => Ok(served?),
            () = answering => Ok(()),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let Self(status, detail) = self;
        let error = json!({"status": status.as_str(), "title": status.canonical_reason(), "detail": detail});
        let challenge = (status == StatusCode::UNAUTHORIZED).then_some([(WWW_AUTHENTICATE, "Basic realm=\"retro\"")]);
        (status, challenge, Json(json!({"errors": [error]}))).into_response()
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}"))
    }
}
