//! Who may ask. Any web page can send requests to loopback, and one whose name resolves there can read the answers.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use retro_store::Digest;

use super::{Problem, Site};

pub(super) async fn admit(State(site): State<Arc<Site>>, request: Request, next: Next) -> Result<Response, Problem> {
    check(&site, &request)?;
    let mut response = next.run(request).await;
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    // Or another site's page could load the data, which comes as scripts.
    response.headers_mut().insert("cross-origin-resource-policy", HeaderValue::from_static("same-origin"));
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
    let given = given.and_then(|(scheme, secret)| match &*scheme.to_lowercase() {
        "bearer" => Some(Digest::of(secret)),
        // A browser sends it as the password.
        "basic" => Some(Digest::of(String::from_utf8(BASE64_STANDARD.decode(secret).ok()?).ok()?.split_once(':')?.1)),
        _ => None,
    });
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
