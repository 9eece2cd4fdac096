//! `retro extract`.

use std::fs;
use std::path::Path;

use anyhow::{Result, anyhow};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use retro_reports::extract::Options;
use serde_json::{Value, json};

use super::Context;
use super::import::name_problems;
use crate::cli::archive::Extract;
use crate::{Exit, output};

impl Context<'_> {
    pub(super) async fn extract(&self, flags: Extract) -> Result<Exit> {
        let last_run = || last_run(&self.machine.home().join(".atomic/retro-runs")).map(|at| (at, "last retro run"));
        let usual = (Timestamp::now() - SignedDuration::from_hours(30 * 24), "no retro run log, 30-day default");
        let (since, source) = flags.since.map(|since| (since, "--since")).or_else(last_run).unwrap_or(usual);
        let date = TimeZone::system().to_datetime(since).date().to_string();
        output::note(format!("since: {date} ({source})"));

        let options = Options { since, project: flags.project.map(|glob| glob.compile_matcher()) };
        let extract = self.run(async |plan| options.run(plan, &self.machine).await).await?;
        name_problems("Passed over", extract.unreadable_files.iter().chain(&extract.unreadable_folders));
        output::note(format!(
            "files scanned: {} ({} bytes)\nprojects scanned: {}\nsessions kept: {}\nunparsable rows: {}\nread errors: {}",
            extract.files_scanned,
            extract.bytes_scanned,
            extract.projects_scanned,
            extract.sessions_kept,
            extract.unparsable_rows,
            extract.unreadable_files.len() + extract.unreadable_folders.len(),
        ));

        let mut summary = json!(extract);
        summary["since"] = json!(since);
        let files = match (flags.out, flags.shards) {
            (Some(out), Some(shards)) => {
                let path = |number: usize| {
                    let numbered = out.with_extension(number.to_string());
                    numbered.with_added_extension(out.extension().unwrap_or_default())
                };
                Vec::from_iter((1..).map(path).zip(extract.shards(&date, shards)))
            }
            (Some(out), None) => vec![(out, extract.document(&date))],
            (None, _) => {
                summary["markdown"] = extract.document(&date).into();
                Vec::new()
            }
        };
        for (path, text) in &files {
            fs::write(path, text).map_err(|error| {
                anyhow!("cannot write {}: {error}\nhint: name a file in a folder that you can write to", path.display())
            })?;
            output::note(format!("{}: {} bytes, {} lines", path.display(), text.len(), text.lines().count()));
        }
        summary["files"] = files.iter().map(|(path, _)| path.display().to_string()).collect();
        if self.global.json || summary["markdown"].is_string() {
            self.global
                .print(&summary, |it| it["markdown"].as_str().unwrap_or_default().trim_end_matches('\n').into())?;
        }
        Ok(Exit::done_if(extract.unreadable_folders.is_empty()))
    }
}

/// Of the last file by name.
fn last_run(folder: &Path) -> Option<Timestamp> {
    let paths = fs::read_dir(folder).ok()?.flatten().map(|entry| entry.path());
    let newest = paths.filter(|path| path.extension().is_some_and(|it| it == "json")).max()?;
    serde_json::from_slice::<Value>(&fs::read(newest).ok()?).ok()?["run_ts"].as_str()?.parse().ok()
}
