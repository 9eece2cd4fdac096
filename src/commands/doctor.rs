//! `retro doctor`.

use std::path::Path;

use anyhow::{Result, ensure};
use indicatif::DecimalBytes;
use retro_agents::hooks::claude_retention;
use retro_archive::import::last_sync;
use retro_archive::repo_state::{self, RECENT_DAYS};
use retro_archive::{Layout, catalog};
use retro_containers::{Engine, EngineInfo, configured_endpoint};
use retro_orchestrator::history::History;
use retro_reports::Table;
use retro_store::Store;
use retro_tasksets::count;
use serde::Serialize;
use serde_json::json;

use super::archive::hook_states;
use crate::cli::Global;
use crate::schedule::Schedule;
use crate::session::Session;
use crate::settings::{self, Settings};
use crate::views::capture::TRUST_STEP;
use crate::views::local_time;
use crate::{Exit, output};

/// A night of attempts writes less.
const ENOUGH_SPACE: u64 = 1_000_000_000;
const LONG_RETENTION_DAYS: u64 = 365;

#[derive(Serialize)]
struct Check {
    name: &'static str,
    ok: bool,
    /// It works, but something may be lost.
    warning: bool,
    detail: String,
    fix: Option<String>,
}

pub async fn run(global: &Global) -> Result<Exit> {
    let settings = Settings::load(global, Path::new("."))?;
    let mut checks = vec![
        Check::of("engine", engine().await),
        Check::of("disk", disk(&settings.root)),
        Check::of("archive", archive(&settings).await),
    ];
    checks.extend(sessions(&settings));
    let ok = checks.iter().all(|check| check.ok);
    if global.json {
        output::print_json(&json!({"ok": ok, "checks": checks}))?;
    } else {
        let rows = checks.iter().flat_map(|Check { name, ok, warning, detail, fix }| {
            let state = if !ok {
                "FAILED"
            } else if *warning {
                "warning"
            } else {
                "ok"
            };
            let finding = [(*name).into(), state.into(), detail.clone()];
            [finding].into_iter().chain(fix.iter().map(|fix| [String::new(), String::new(), format!("fix: {fix}")]))
        });
        output::print(output::table(&Table::new(["CHECK", "STATE", "DETAIL"], rows)))?;
    }
    Ok(Exit::done_if(ok))
}

impl Check {
    fn of(name: &'static str, finding: Result<String>) -> Self {
        let ok = finding.is_ok();
        let text = finding.unwrap_or_else(|error| format!("{error:#}"));
        let (detail, fix) =
            text.split_once("\nhint: ").map_or((&*text, None), |(detail, fix)| (detail, Some(fix.into())));
        Self { name, ok, warning: false, detail: detail.into(), fix }
    }

    fn advice(name: &'static str, detail: String, fix: Option<String>) -> Self {
        Self { name, ok: true, warning: fix.is_some(), detail, fix }
    }
}

fn sessions(settings: &Settings) -> Vec<Check> {
    let (machine, layout) = (settings::host(), Layout(&settings.root));
    let is_scheduled = Schedule(&machine).is_installed();
    let last = last_sync(layout).map_or("has never run".into(), |at| format!("last ran {}", local_time(at)));
    let detail = format!("{}scheduled; it {last}", if is_scheduled { "" } else { "not " });
    let mut checks = vec![Check::advice("sync", detail, None)];
    checks.extend(claude_retention(&machine).map(|(days, file)| {
        let fix = format!("run `retro setup` to schedule sync, or raise cleanupPeriodDays in {}", file.display());
        let detail = format!("Claude Code deletes its logs after {days} days (cleanupPeriodDays)");
        Check::advice("retention", detail, (!is_scheduled && days < LONG_RETENTION_DAYS).then_some(fix))
    }));
    checks.extend(hook_states(&machine, layout).into_iter().map(|state| {
        let fired = state.last_fired_at.map_or("never fired".into(), |at| format!("last fired {}", local_time(at)));
        let detail = format!("{}: {}, {fired}", state.host, state.name());
        let fix = state.error.map(|error| output::first_line(&error).into());
        Check::advice("hooks", detail, fix.or((state.trusted == Some(false)).then(|| TRUST_STEP.into())))
    }));
    let coverage = catalog::read(layout).map(|records| {
        let (captured, all) = repo_state::coverage(layout, &records);
        let share = (100 * captured).checked_div(all).map(|percent| format!(" ({percent}%)")).unwrap_or_default();
        format!("{captured} of {all}{share} sessions in git of the last {RECENT_DAYS} days have a repo_start.json")
    });
    checks.push(Check::of("capture", coverage));
    checks
}

async fn engine() -> Result<String> {
    let engine = Engine::new(configured_endpoint()?, Default::default());
    let EngineInfo { version, platform, cpus, memory_bytes } = engine.info().await?;
    ensure!(
        platform.starts_with("linux/"),
        "Docker at {} runs {platform} containers\nhint: switch it to Linux containers",
        engine.endpoint()
    );
    let memory = DecimalBytes(memory_bytes.unsigned_abs());
    Ok(format!("Docker {version} at {} ({platform}, {cpus} CPUs, {memory})", engine.endpoint()))
}

fn disk(root: &Path) -> Result<String> {
    let free = Store::open(root)?.free_bytes()?;
    let finding = format!("{} free for the archive", DecimalBytes(free));
    ensure!(free >= ENOUGH_SPACE, "only {finding}\nhint: free some space, or name another archive with --root");
    Ok(finding)
}

async fn archive(settings: &Settings) -> Result<String> {
    let store = Store::open(&settings.root)?;
    let mended = if History::open(store.root())?.check()? { "" } else { "; its ledger was damaged, and is rebuilt" };
    let finding = format!("{}{mended}", store.root().display());
    Ok(match Session::open(&store, settings)?.reap().await {
        Ok(reaped @ 1..) => format!("{finding}; removed {} of killed runs", count(reaped, "container")),
        _ => finding,
    })
}
