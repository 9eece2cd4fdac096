use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Sse};
use axum::routing::get;
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use retro_orchestrator::history::{Cursor, History, RunState};
use retro_orchestrator::{RunId, blocking};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Problem, Site};
use crate::runs::{Retro, Smoothness};

const POLL: Duration = Duration::from_millis(200);
const EVENTS_AT_ONCE: u32 = 1000;

type Answer = Result<Json<Value>, Problem>;
type Shared = State<Arc<Site>>;

#[derive(Deserialize)]
struct Filter {
    workflow: Option<String>,
    smoothness: Option<Smoothness>,
    #[serde(rename = "page[limit]")]
    limit: Option<usize>,
    #[serde(rename = "page[offset]", default)]
    offset: usize,
}

pub(super) fn all() -> Router<Arc<Site>> {
    Router::new()
        .route("/api/v1/retros", get(retros))
        .route("/api/v1/runs", get(runs))
        .route("/api/v1/runs/{id}", get(run))
        .route("/api/v1/runs/{id}/events", get(events))
        .route("/api/v1/runs/{id}/retro", get(retro))
        .method_not_allowed_fallback(async || Problem(StatusCode::METHOD_NOT_ALLOWED, "use GET".into()))
        .fallback(get(super::pages::get))
}

async fn runs(State(site): Shared, filter: Result<Query<Filter>, QueryRejection>) -> Answer {
    page(site, filter, |_, _| Ok(true), |history, id| history.find(id)).await
}

async fn retros(State(site): Shared, filter: Result<Query<Filter>, QueryRejection>) -> Answer {
    let item = |retro: Retro| {
        let friction = retro.narrative.as_ref().map_or(0, |it| it.friction_points.len());
        let mut item = json!({
            "run": {"id": retro.run_id, "title": retro.goal},
            "workflow": {"slug": retro.workflow_name},
            "timestamp": retro.timestamp,
            "stats": retro.stats,
            "friction_point_count": friction,
        });
        retro.narrative.into_iter().for_each(|narrative| item["smoothness"] = json!(narrative.smoothness));
        item
    };
    page(
        site,
        filter,
        |history, id| Ok(!is_live(history, id)?),
        move |history, id| Ok(Retro::find(history, id)?.map(item)),
    )
    .await
}

async fn run(State(site): Shared, Path(id): Path<String>) -> Answer {
    let run = about_run(&site, &id, |history, id| history.find(id)).await?;
    Ok(Json(site.redactor.json(&run)))
}

/// `null` until the run has ended.
async fn retro(State(site): Shared, Path(id): Path<String>) -> Answer {
    let find = |history: &History, id| {
        if is_live(history, id)? { Ok(Some(None)) } else { Ok(Retro::find(history, id)?.map(Some)) }
    };
    let retro = about_run(&site, &id, find).await?;
    Ok(Json(site.redactor.json(&retro)))
}

/// Server-sent events, from the run's start or after `Last-Event-ID`, until it ends.
async fn events(State(site): Shared, Path(id): Path<String>, headers: HeaderMap) -> Result<impl IntoResponse, Problem> {
    let id = about_run(&site, &id, |history, id| history.find(id)).await?.id;
    let seen: Option<Cursor> = headers.get("last-event-id").and_then(|value| value.to_str().ok()?.parse().ok());
    let next = async move |cursor: Option<Cursor>| {
        let cursor = cursor?;
        // A run that has ended before its events are read has no more.
        let read = move |history: &History| Ok((is_live(history, id)?, history.entries(id, cursor, EVENTS_AT_ONCE)?));
        let (is_live, entries) = consult(&site, read).await.ok()?;
        if entries.is_empty() && !is_live {
            return Some((vec![Event::default().event("end").data("{}")], None));
        }
        if entries.is_empty() {
            tokio::time::sleep(POLL).await;
        }
        let events = entries
            .iter()
            .map(|(at, entry)| Event::default().id(at.to_string()).data(site.redactor.json(entry).to_string()));
        Some((events.collect(), Some(entries.last().map_or(cursor, |(at, _)| *at))))
    };
    let next = Arc::new(next);
    let batches = stream::unfold(Some(seen.unwrap_or(0)), move |cursor| {
        let next = next.clone();
        async move { next(cursor).await }
    });
    Ok(Sse::new(batches.flat_map(stream::iter).map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default()))
}

fn is_live(history: &History, id: RunId) -> Result<bool> {
    Ok(history.find(id)?.is_some_and(|run| run.state == RunState::Running))
}

async fn page<T: Serialize + Send + 'static>(
    site: Arc<Site>,
    filter: Result<Query<Filter>, QueryRejection>,
    is_listed: fn(&History, RunId) -> Result<bool>,
    item: impl Fn(&History, RunId) -> Result<Option<T>> + Send + 'static,
) -> Answer {
    let Query(Filter { workflow, smoothness, limit, offset }) =
        filter.map_err(|it| Problem(it.status(), it.body_text()))?;
    let limit @ 1..=100 = limit.unwrap_or(20) else {
        return Err(Problem(StatusCode::BAD_REQUEST, "page[limit] must be from 1 to 100".into()));
    };
    let list = move |history: &History| {
        let mut ids = Vec::new();
        for id in history.ids(workflow.as_deref(), u32::MAX)? {
            if (smoothness.is_none() || Retro::smoothness_of(history.root(), id)? == smoothness)
                && is_listed(history, id)?
            {
                ids.push(id);
            }
            if ids.len() > offset.saturating_add(limit) {
                break;
            }
        }
        let data = ids.iter().skip(offset).take(limit).filter_map(|id| item(history, *id).transpose());
        Ok(
            json!({"data": data.collect::<Result<Vec<_>>>()?, "meta": {"has_more": ids.len() > offset.saturating_add(limit)}}),
        )
    };
    Ok(Json(site.redactor.json(&consult(&site, list).await?)))
}

async fn about_run<T: Send + 'static>(
    site: &Site,
    id: &str,
    find: fn(&History, RunId) -> Result<Option<T>>,
) -> Result<T, Problem> {
    let unknown = || Problem(StatusCode::NOT_FOUND, format!("there is no run {id:.40}"));
    let id = id.parse().map_err(|_| unknown())?;
    consult(site, move |history| find(history, id)).await?.ok_or_else(unknown)
}

/// The ledger is opened for each question, since it may be rebuilt between two.
async fn consult<T: Send + 'static>(
    site: &Site,
    ask: impl FnOnce(&History) -> Result<T> + Send + 'static,
) -> Result<T> {
    let root = site.root.clone();
    blocking(move || ask(&History::open(&root)?)).await
}
