//! `retro doctor`.

use std::path::Path;

use anyhow::{Result, ensure};
use indicatif::DecimalBytes;
use retro_containers::{Engine, EngineInfo, configured_endpoint};
use retro_orchestrator::check_ledger;
use retro_reports::Table;
use retro_store::Store;
use retro_tasksets::count;
use serde::Serialize;
use serde_json::json;

use crate::cli::Global;
use crate::session::Session;
use crate::settings::Settings;
use crate::{Exit, output};

/// A night of attempts writes less.
const ENOUGH_SPACE: u64 = 1_000_000_000;

#[derive(Serialize)]
struct Check {
    name: &'static str,
    ok: bool,
    detail: String,
    fix: Option<String>,
}

pub async fn run(global: &Global) -> Result<Exit> {
    let settings = Settings::load(global, Path::new("."))?;
    let checks = [
        Check::of("engine", engine().await),
        Check::of("disk", disk(&settings.root)),
        Check::of("archive", archive(&settings).await),
    ];
    let ok = checks.iter().all(|check| check.ok);
    if global.json {
        output::print_json(&json!({"ok": ok, "checks": checks}))?;
    } else {
        let rows = checks.iter().flat_map(|Check { name, ok, detail, fix }| {
            let finding = [(*name).into(), if *ok { "ok" } else { "FAILED" }.into(), detail.clone()];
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
        Self { name, ok, detail: detail.into(), fix }
    }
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
    check_ledger(store.root())?;
    let finding = store.root().display().to_string();
    Ok(match Session::open(&store, settings)?.reap().await {
        Ok(reaped @ 1..) => format!("{finding}; removed {} of killed runs", count(reaped, "container")),
        _ => finding,
    })
}
