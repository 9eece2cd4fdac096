//! Pages for a browser. Making one may take the scheduler, which stays on the thread that serves.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::State;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use percent_encoding::percent_decode_str;
use retro_orchestrator::blocking;
use tokio::sync::oneshot;

use super::{Problem, Site};
use crate::dashboard::{Press, live_page};

/// A path below the site's top, and where to send its text, if there is such a page.
pub(super) type Wish = (String, oneshot::Sender<Result<Option<String>>>);

pub(super) async fn get(State(site): State<Arc<Site>>, uri: Uri) -> Result<Response, Problem> {
    let path = percent_decode_str(uri.path().trim_start_matches('/')).decode_utf8_lossy().into_owned();
    let path = if path.is_empty() { "index.html".into() } else { path };
    let missing = || Problem(StatusCode::NOT_FOUND, "the routes are /, /api/v1/runs and /api/v1/retros".into());
    let kind = match path.rsplit('.').next() {
        _ if path.split('/').any(|part| part.is_empty() || part.starts_with('.')) => return Err(missing()),
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        _ => return Err(missing()),
    };
    let (press, root, wanted) = (Press { redactor: site.redactor.clone().into() }, site.root.clone(), path.clone());
    let text = match blocking(move || live_page(&press, &root, &wanted)).await? {
        Some(text) => text,
        None => {
            let (sender, answer) = oneshot::channel();
            let _ = site.wishes.send((path, sender));
            answer.await.map_err(|_| missing())??.ok_or_else(missing)?
        }
    };
    Ok(([(header::CONTENT_TYPE, kind)], text).into_response())
}
