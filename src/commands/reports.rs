//! `retro dashboard`, `serve`, `wrapped` and `blast-radius`.

use std::fs;
use std::io::{self, IsTerminal};
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use retro_agents::secrets::Redactor;
use retro_archive::signals::CostMode;
use retro_reports::blast::{Inquiry, Subject};
use retro_reports::dashboard::{Dashboard, Period};
use retro_reports::serve::{Server, TOKEN_VARIABLE};
use retro_reports::wrapped::Wrapped;
use retro_tasksets::count;
use serde_json::json;

use super::archive::keep_files_private;
use super::learning::Context;
use super::teaching::shelf;
use crate::cli::Global;
use crate::cli::jobs::Serve;
use crate::cli::learning::Sample;
use crate::cli::reports::{self as flags, BlastRadius, Reports, Site};
use crate::session::Runner;
use crate::views::reports as views;
use crate::{Exit, output, settings};

/// A site that is served is brought up to date when a page is asked for, unless it has been just now.
const FRESH_FOR: Duration = Duration::from_secs(5);

pub async fn run(global: &Global, command: Reports) -> Result<Exit> {
    keep_files_private();
    match command {
        Reports::Dashboard(flags::Dashboard::Build(site)) => {
            let context = Context::of_user(global)?;
            let dashboard = context.dashboard(site)?;
            let built = context.run(async |plan| dashboard.build(plan).await).await?;
            global.print(&built, |it| {
                format!("The dashboard of {} is at\n{}", count(it.sessions, "session"), it.index.display())
            })
        }
        Reports::Dashboard(flags::Dashboard::View { mode, days }) => {
            let context = Context::of_user(global)?;
            let period = days.map(|days| if days == 0 { Period::All } else { Period::Days(days.into()) });
            let dashboard = context.dashboard(Site { mode, out: None })?;
            global.print(&context.run(async |plan| dashboard.view(plan, period).await).await?, views::overview)
        }
        Reports::Wrapped { sample, save_html } => {
            let (context, study) = Context::of_sample(global, &sample)?;
            let (wrapped, page) =
                (context.run(async |plan| Wrapped::of(plan, &study).await).await?, study.project.own("wrapped.html"));
            global.print(&wrapped, views::wrapped)?;
            if save_html && wrapped.sessions > 0 {
                study.project.write(&page, wrapped.html()?)?;
                output::note(format!("The page to share is {}", page.display()));
            }
            Ok(Exit::Done)
        }
        Reports::BlastRadius(flags) => blast_radius(global, flags).await,
    }
}

impl Context<'_> {
    pub fn dashboard(&self, Site { mode, out }: Site) -> Result<Dashboard> {
        Ok(Dashboard {
            folder: std::path::absolute(out.unwrap_or(self.settings.dashboard_folder.clone()))?,
            mode: match mode {
                flags::CostMode::Auto => CostMode::Auto,
                flags::CostMode::Calculate => CostMode::Calculate,
                flags::CostMode::Display => CostMode::Display,
            },
            preferences: self.settings.preferences()?,
            redactor: Redactor::of(&settings::host()),
            shelf: shelf(self.global, None),
        })
    }

    fn runner(&self) -> Result<Runner> {
        Runner::open(&self.store()?, &self.settings)
    }
}

pub async fn serve(global: &Global, Serve { host, port }: Serve) -> Result<Exit> {
    keep_files_private();
    let (root, machine) = (Context::of_user(global)?.settings.root, settings::host());
    let server =
        Server::bind(root, (host, port).into(), machine.variable(TOKEN_VARIABLE), Redactor::of(&machine)).await?;
    announce(global, &server)?;
    let mut built_at = None::<Instant>;
    let page = async |path: &str| {
        // The settings are read again, so that a new rule for exclusion holds at once.
        let context = Context::of_user(global)?;
        let dashboard = context.dashboard(Site::default())?;
        if built_at.is_none_or(|at| path.ends_with(".html") && at.elapsed() > FRESH_FOR) {
            context.runner()?.run_in_service(async |plan| dashboard.build(plan).await).await?;
            built_at = Some(Instant::now());
        }
        Ok(fs::read_to_string(dashboard.folder.join(path)).ok())
    };
    server.serve(page).await.map(|()| Exit::Done)
}

fn announce(global: &Global, server: &Server) -> Result<String> {
    let url = server.url()?;
    if global.json { output::print_json_line(&json!({"url": url})) } else { output::print(format!("Serving {url}")) }
        .map(|()| url)
}

async fn blast_radius(
    global: &Global,
    BlastRadius { paths, diff, session, folder, html, serve, port, edges }: BlastRadius,
) -> Result<Exit> {
    let (context, study) = Context::of_sample(global, &Sample { folder, all_projects: false })?;
    let named = (!paths.is_empty()).then_some(Subject::Paths(paths));
    let subject = named.or(diff.map(Subject::Diff)).or(session.map(Subject::Session)).unwrap_or(Subject::WorkTree);
    let (monitoring, redactor) = (study.project.settings.monitoring.clone(), Redactor::of(&study.machine));
    let (inquiry, runner) = (Inquiry { study, subject, lists_edges: edges }, context.runner()?);
    if serve {
        let address = (Ipv4Addr::LOCALHOST, port.unwrap_or(monitoring.port)).into();
        let server = Server::bind(context.settings.root.clone(), address, None, redactor.clone()).await?;
        let page = async |path: &str| {
            let report = runner.run_in_service(async |plan| inquiry.run(plan).await).await?;
            (path == "index.html").then(|| report.html(&redactor, Some(monitoring.refresh_interval))).transpose()
        };
        // A mistake in the flags shows here, and not in the browser.
        page("").await?;
        open_in_browser(&announce(global, &server)?);
        return server.serve(page).await.map(|()| Exit::Done);
    }
    let report = runner.run(async |plan| inquiry.run(plan).await).await.0?;
    if let Some(path) = html.as_deref() {
        save(path, &report.html(&redactor, None)?)?;
    }
    global.print(&report, views::blast_radius)
}

fn save(path: &Path, page: &str) -> Result<()> {
    retro_store::replace_users_file(path, page.as_bytes()).with_context(|| format!("cannot write {}", path.display()))
}

/// Only for someone at a terminal.
fn open_in_browser(url: &str) {
    let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    if io::stdout().is_terminal() {
        let _ = Command::new(opener).arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    }
}
