//! `retro hypotheses`.

use anyhow::Result;
use retro_learning::Study;
use retro_learning::hypotheses::Inquiry;
use retro_learning::hypotheses::community::{self, Forge, Parcel};
use serde_json::json;

use super::Context;
use crate::ask::{ask, pick, picked};
use crate::cli::Global;
use crate::cli::learning::{Generate, Hypotheses, Sharing};
use crate::views::hypotheses as views;
use crate::{Exit, output, settings};

pub async fn run(global: &Global, command: Hypotheses) -> Result<Exit> {
    match command {
        Hypotheses::Generate(flags) => {
            let (context, study) = Context::of_sample(global, &flags.sample)?;
            let inquiry = context.inquiry(study, &flags);
            global.print(&context.run(async |plan| inquiry.run(plan).await).await?, views::findings)
        }
        Hypotheses::Pull(sample) => {
            let (context, study) = Context::of_sample(global, &sample)?;
            let forge = context.forge()?;
            global.print(&context.run(async |plan| community::pull(plan, &study, &forge).await).await?, |it| {
                views::verifications(it)
            })
        }
        Hypotheses::Submit(flags) => {
            let (context, project) = Context::in_folder(global, &flags.folder.dir)?;
            let forge = context.forge()?.signed_in().await?;
            let findings = community::submittable(&project, &forge).await?;
            let chosen = choose(findings, &flags, |it| format!("{}: {}", it.hypothesis.id, it.test.in_words()))?;
            let parcel = if chosen.is_empty() { None } else { Some(Parcel::of_findings(&forge, &chosen).await?) };
            offer(global, &forge, parcel, &flags).await
        }
        Hypotheses::Contribute(flags) => {
            let (context, project) = Context::in_folder(global, &flags.folder.dir)?;
            let (verifications, forge) = (community::contributable(&project)?, context.forge()?.signed_in().await?);
            let chosen = choose(verifications, &flags, |it| format!("{}: {}", it.hypothesis_id, views::standing(it)))?;
            let parcel = if chosen.is_empty() { None } else { Some(Parcel::of_verifications(&forge, &chosen).await?) };
            offer(global, &forge, parcel, &flags).await
        }
    }
}

impl Context<'_> {
    pub fn inquiry(&self, study: Study, flags: &Generate) -> Inquiry {
        Inquiry { study, adviser: self.adviser_unless(flags.no_llm), iterations: flags.max_iter.into() }
    }

    fn forge(&self) -> Result<Forge> {
        Forge::new(self.settings.community.clone(), settings::host())
    }
}

fn choose<T>(all: Vec<T>, flags: &Sharing, label: fn(&T) -> String) -> Result<Vec<T>> {
    if all.is_empty() {
        output::note("There is nothing to share that has enough rounds, and that the community lacks.");
    }
    if all.is_empty() || flags.dry_run {
        return Ok(all);
    }
    all.iter().zip(1..).for_each(|(it, number): (_, u32)| output::note(format!("  [{number}] {}", label(it))));
    let places = pick("Enter numbers to share (e.g. 1,3), 'a' for all, or 'q' to quit:\n> ", all.len())?;
    Ok(picked(all, &places.unwrap_or_default()))
}

async fn offer(global: &Global, forge: &Forge, parcel: Option<Parcel>, flags: &Sharing) -> Result<Exit> {
    let mut url = None;
    if let Some(parcel) = &parcel {
        output::note(views::parcel(parcel));
        if !flags.dry_run && matches!(ask("Send all of the above, in public? [y/N] ")?.as_deref(), Some("y" | "yes")) {
            url = Some(forge.send(parcel).await?);
        }
    }
    global.print(&json!({"parcel": parcel, "pull_request": url}), |_| url.clone().unwrap_or("Nothing was sent.".into()))
}
