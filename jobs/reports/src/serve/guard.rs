//! Who may ask. Any web page can send requests to loopback, and one whose name resolves there can read the answers.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use retro_store::Digest;

use super::{Problem, Site};

pub(super) async fn admit(State(site): State<Arc<Site>>, request: Request, next: Next) -> Result<Response, Problem> {
    check(&site, &request)?;
    let mut response = next.run(request).await;
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}

fn check(site: &Site, request: &Request) -> Result<(), Problem> {
    let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let host = text(header::HOST).unwrap_or_default();
    if site.is_on_loopback && !names_loopback(host) {
        return Err(Problem(StatusCode::FORBIDDEN, "the Host header must name localhost or a loopback address".into()));
    }
    if text(header::ORIGIN).is_some_and(|origin| origin.split_once("://").is_none_or(|(_, from)| from != host)) {
        return Err(Problem(StatusCode::FORBIDDEN, "requests from other origins are refused".into()));
    }
    let given = text(header::AUTHORIZATION).and_then(|value| value.split_once(' '));
    let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| Digest::of(token));
    if site.token.is_some() && given != site.token {
        return Err(Problem(StatusCode::UNAUTHORIZED, "send the token as `Authorization: Bearer TOKEN`".into()));
    }
    Ok(())
}

fn names_loopback(host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
