//! The commands that learn from sessions.

mod hypotheses;
mod memory;
mod mining;
mod playbook;
mod skills;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use retro_agents::Account;
use retro_agents::llm::Llm;
use retro_archive::answer::Adviser;
use retro_learning::{Project, Reach, Study};
use retro_orchestrator::Plan;
use retro_store::Store;

use super::archive::keep_files_private;
use crate::cli::Global;
use crate::cli::learning::{Learning, PlaybookFiles, Sample};
use crate::session::Runner;
use crate::settings::{self, Settings};
use crate::{Exit, output};

pub struct Context<'a> {
    pub global: &'a Global,
    pub settings: Settings,
    /// A batch's.
    account: Option<Arc<Account>>,
}

pub async fn run(global: &Global, command: Learning) -> Result<Exit> {
    keep_files_private();
    match command {
        Learning::Methods => mining::list(global),
        Learning::Mine(flags) => Context::of_user(global)?.mine(flags).await,
        Learning::Memory(command) => Context::of_user(global)?.memory(command).await,
        Learning::Playbook(command) => playbook::run(global, command).await,
        Learning::Hypotheses(command) => hypotheses::run(global, command).await,
        Learning::Skills(command) => skills::run(global, command).await,
    }
}

impl<'a> Context<'a> {
    pub fn of_user(global: &'a Global) -> Result<Self> {
        Ok(Self { global, settings: Settings::of_user(global)?, account: None })
    }

    pub fn in_folder(global: &'a Global, folder: &Path) -> Result<(Self, Project)> {
        let settings = Settings::load(global, folder)?;
        let project = Project::open(folder, settings.learning.clone())?;
        Ok((Self { global, settings, account: None }, project))
    }

    pub fn with_files(global: &'a Global, files: &PlaybookFiles) -> Result<(Self, Study)> {
        let (context, project) = Self::in_folder(global, &files.folder.dir)?;
        let [playbook, claude_md] =
            [&files.playbook, &files.claude_md].map(|it| it.as_ref().map(std::path::absolute).transpose());
        let study = context.study(Project { playbook: playbook?, claude_md: claude_md?, ..project }, Reach::Project)?;
        Ok((context, study))
    }

    pub fn of_sample(global: &'a Global, Sample { folder, all_projects }: &Sample) -> Result<(Self, Study)> {
        let (context, project) = Self::in_folder(global, &folder.dir)?;
        let study = context.study(project, if *all_projects { Reach::Archive } else { Reach::Project })?;
        Ok((context, study))
    }

    pub fn charging(self, account: &Arc<Account>) -> Self {
        Self { account: Some(account.clone()), ..self }
    }

    fn study(&self, project: Project, reach: Reach) -> Result<Study> {
        Ok(Study { project, reach, machine: settings::host(), preferences: self.settings.preferences()? })
    }

    pub fn adviser(&self) -> Adviser {
        let mut adviser = Adviser { account: self.account.clone(), ..self.settings.adviser() };
        adviser.choice.preferred_model = self.settings.learning.playbook.default_model.clone();
        adviser
    }

    /// For work that can do without a model. A provider that is named, and lacks its key, is still an error.
    pub fn adviser_unless(&self, no_llm: bool) -> Option<Adviser> {
        let adviser = (!no_llm).then(|| self.adviser())?;
        if !Llm::is_wanted(&adviser.host, &adviser.choice) {
            output::note("No LLM provider is set up, so this goes on as with --no-llm.");
            return None;
        }
        Some(adviser)
    }

    pub fn store(&self) -> Result<Store> {
        Ok(Store::open(&self.settings.root)?)
    }

    pub async fn run<T>(&self, planner: impl AsyncFn(&Plan) -> Result<T>) -> Result<T> {
        Runner::open(&self.store()?, &self.settings)?.run(planner).await.0
    }
}
