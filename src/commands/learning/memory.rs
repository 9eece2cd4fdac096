//! `retro memory`.

use anyhow::{Result, ensure};
use retro_archive::catalog::Repository;
use retro_learning::memory::{Census, Memories, Query, Recalled, Reward, Status, weave};
use retro_tasksets::count;
use serde_json::json;

use super::Context;
use crate::cli::learning::{Lookup, Memory};
use crate::views::learning as views;
use crate::{Exit, output};

impl Context<'_> {
    pub(super) async fn memory(&self, command: Memory) -> Result<Exit> {
        let (global, memories) = (self.global, Memories::of(&self.store()?));
        let print = |census: &Census| global.print(census, |census| views::census(census, &memories.folder()));
        match command {
            Memory::Init => print(&memories.init()?),
            Memory::Reindex => {
                let preferences = self.settings.preferences()?;
                print(&self.run(async |plan| memories.reindex(plan, &preferences).await).await?)
            }
            Memory::Doctor => {
                let (census, fault) = memories.examine()?;
                let index = fault
                    .as_ref()
                    .map_or("is up to date".into(), |it| format!("will be built when it is next used: {it}"));
                let text = |_: &_| format!("{}\nThe index {index}.", views::census(&census, &memories.folder()));
                global.print(&json!({"census": census, "index_fault": fault}), text)?;
                Ok(Exit::done_if(census.problems.is_empty()))
            }
            Memory::ImportAuthored { folder } => {
                let imported = memories.import_authored(&folder)?;
                for held in imported.iter().filter(|memory| memory.status == Status::NeedsReview) {
                    output::note(format!(
                        "{} needs review: {}. Edit it, and import it again.",
                        held.id,
                        held.suspicion().unwrap_or_default()
                    ));
                }
                global.print(&imported, |imported| format!("Imported {}.", count(imported.len(), "file")))
            }
            Memory::Retrieve(lookup) => global.print(&recall(&memories, lookup)?, |recalled| views::recalled(recalled)),
            Memory::Weave(lookup) => {
                let recalled = recall(&memories, lookup)?;
                let (text, ids) = (weave(&recalled), Vec::from_iter(recalled.iter().map(|it| &it.memory.id)));
                if text.is_empty() && !global.json {
                    return Ok(Exit::Done);
                }
                global.print(&json!({"text": text, "memory_ids": ids}), |_| text.trim_end().into())
            }
            Memory::UpdateUtility { memory_id, reward, session_id, reason } => {
                let memory = memories.reward(Reward::new(memory_id, reward, session_id, reason))?;
                global.print(&memory, |it| {
                    format!("{} has the value {:.2}, after {}.", it.id, it.q_value, count(it.hits as usize, "use"))
                })
            }
        }
    }
}

fn recall(memories: &Memories, Lookup { query, cwd, limit, accepted_only }: Lookup) -> Result<Vec<Recalled>> {
    let repository = |folder: std::path::PathBuf| {
        ensure!(folder.is_dir(), "{} is not a folder\nhint: give --cwd one in your repository", folder.display());
        Ok(Repository::of(&folder.canonicalize()?))
    };
    let repository = cwd.map(repository).transpose()?;
    memories.retrieve(&Query { text: query, repository, limit, is_accepted_only: accepted_only, as_of: None })
}
