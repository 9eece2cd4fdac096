//! Lessons in a benchmark: `--with-playbook` and its kin, and `retro playbook evaluate`.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use retro_batch::Trial;
use retro_benchmark::{Shelf, Taskset, Teaching};

use super::benchmark::Context;
use super::learning;
use crate::Exit;
use crate::cli::{Global, Lessons, learning as flags};
use crate::views::playbook as views;

const LARGEST_FILE: u64 = 1 << 20;

impl Context<'_> {
    pub fn teaching(
        &self,
        Lessons { with_playbook, with_memory, with_file, dir }: Lessons,
    ) -> Result<Option<Teaching>> {
        let files =
            with_file.into_iter().map(|path| read(&path).map(|text| (path, text))).collect::<Result<Vec<_>>>()?;
        let is_any = with_playbook || with_memory || !files.is_empty();
        Ok(is_any.then(|| Teaching {
            playbook: with_playbook.then(|| shelf(self.global, dir)),
            memory: with_memory,
            files,
            ..Teaching::default()
        }))
    }

    pub fn trial(&self, flags::Trial { taskset, agent, ablate, dir, attempts }: flags::Trial) -> Result<Trial> {
        let (taskset, options) =
            (Taskset::named(&self.store, &taskset.name)?, self.run_options(&[agent], None, None, attempts)?);
        Ok(Trial { taskset, options, shelf: shelf(self.global, dir), ablates: ablate })
    }

    pub async fn try_playbook(&self, flags: flags::Trial) -> Result<Exit> {
        Taskset::existing(&self.store, &flags.taskset.name)?;
        let trial = self.trial(flags)?;
        let effects = self.session()?.run(async |plan, engine| trial.run(plan, engine).await).await?;
        self.print(&effects, || views::effects(&effects))?;
        Ok(effects.results.as_ref().map_or(Exit::Done, |results| self.conclude(&trial.taskset, results, |_| true)))
    }
}

/// With a `named` folder, that one's playbook holds in every repository.
pub fn shelf(global: &Global, named: Option<PathBuf>) -> Shelf {
    let global = global.clone();
    Arc::new(move |repository| Ok(learning::Context::in_folder(&global, named.as_deref().unwrap_or(repository))?.1))
}

fn read(path: &Path) -> Result<String> {
    let text = fs::metadata(path)
        .and_then(|found| (found.len() <= LARGEST_FILE).then(|| fs::read_to_string(path)).transpose());
    let text =
        text.map_err(|error| anyhow!("cannot read {}: {error}\nhint: give --with-file a text file", path.display()))?;
    let text = text.unwrap_or_default().trim_start_matches('\u{feff}').replace("\r\n", "\n");
    ensure!(
        !text.trim().is_empty(),
        "{} is empty, or over 1 MiB\nhint: give --with-file a page of instructions",
        path.display()
    );
    Ok(text)
}
