//! `retro dashboard`: the archive as a site that needs no server and makes no outside request.
//!
//! Pages that sum things up are made here, so the first one is small however large the archive is. The three that filter
//! sessions are drawn in the browser, from data in script files, which a page may load from `file://`.
//!
//! Everything on a page has been through the redactor.

mod benchmarks;
mod lessons;
mod overview;
mod publish;
mod runs;
mod sessions;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use retro_agents::secrets::Redactor;
use retro_archive::signals::CostMode;
use retro_archive::{Preferences, Refresh, Rendering};
use retro_benchmark::Shelf;
use retro_orchestrator::Plan;
use serde::Serialize;
use serde_json::json;

pub use self::overview::{Figures, Overview, Period, Share};
use self::publish::Publisher;
pub(crate) use self::runs::live_page;
use self::sessions::Rows;
use crate::templates;

pub struct Dashboard {
    pub folder: PathBuf,
    pub mode: CostMode,
    pub preferences: Preferences,
    pub redactor: Redactor,
    pub shelf: Shelf,
}

#[derive(Serialize)]
pub struct Built {
    pub index: PathBuf,
    pub sessions: usize,
    pub files: usize,
}

/// A file of the site, by its path in it.
type File = (String, String);

/// Makes pages.
#[derive(Clone)]
pub(crate) struct Press {
    pub redactor: Arc<Redactor>,
}

impl Press {
    /// `section` is the part of the navigation that the page is under.
    fn page(&self, path: impl Into<String>, template: &str, section: &str, content: &impl Serialize) -> Result<File> {
        let (path, mut context) = (path.into(), self.redactor.json(content));
        context["site"] = json!({"root": "../".repeat(path.matches('/').count()), "section": section});
        Ok((path, templates::render(template, context)?))
    }

    /// A script that hands `json` to the page.
    fn script(path: String, json: &str) -> File {
        let text = format!("retro.receive({}, {json});\n", json!(path));
        (path, text)
    }
}

impl Dashboard {
    pub async fn build(&self, plan: &Plan) -> Result<Built> {
        let mut publisher = Publisher::open(plan, &self.folder, Press { redactor: self.redactor.clone().into() })?;
        let survey =
            Refresh { rendering: Rendering::Always, ..Refresh::default() }.run(plan, &self.preferences).await?;
        sessions::publish(&mut publisher, &survey, self.mode)?;
        let effects = benchmarks::publish(&mut publisher)?;
        lessons::publish(&mut publisher, &self.shelf, &effects)?;
        runs::publish(&mut publisher)?;
        let (sessions, files) = (survey.sessions.count() - survey.excluded, publisher.finish().await?);
        Ok(Built { index: self.folder.join(publish::INDEX), sessions, files })
    }

    /// With no period, the one that the site opens on.
    pub async fn view(&self, plan: &Plan, period: Option<Period>) -> Result<Overview> {
        let survey = Refresh::default().run(plan, &self.preferences).await?;
        let rows = Rows::read(plan.store(), &survey.sessions, self.mode)?;
        Ok(Overview::of(&rows.included(), period.unwrap_or_else(|| Period::usual(&rows.included()))))
    }
}
