use std::path::Path;

use retro_learning::memory::{Census, Recalled};
use retro_learning::mining::{FILTERS, Harvest, METHODS};
use retro_learning::skills::{Exported, Imported};
use retro_reports::Table;
use retro_reports::figures::shortened;
use retro_tasksets::{count, stored_name, tally};

use super::paragraphs;
use crate::output::table;

pub fn methods() -> String {
    let row = |name: &str, description: &str| [name.to_owned(), description.to_owned()];
    paragraphs([
        table(&Table::new(["METHOD", "FINDS"], METHODS.iter().map(|it| row(it.name, it.description)))),
        table(&Table::new(["FILTER", "DOES"], FILTERS.iter().map(|it| row(it.name, it.description)))),
    ])
}

/// For one session, the candidates themselves.
pub fn harvest(harvest: &Harvest, is_of_one: bool) -> String {
    let by_method = tally(harvest.results.iter().map(|it| it.method)).into_iter().map(|(method, sessions)| {
        let candidates: usize = harvest.results.iter().filter(|it| it.method == method).map(|it| it.candidates).sum();
        [method.into(), sessions.to_string(), candidates.to_string()]
    });
    let details = match () {
        () if harvest.results.is_empty() => String::new(),
        () if is_of_one => {
            paragraphs(harvest.results.iter().map(|it| format!("{}\n{}", it.path.display(), it.listing().trim_end())))
        }
        () => table(&Table::new(["METHOD", ">SESSIONS", ">CANDIDATES"], by_method)),
    };
    paragraphs([details, format!("{}.", harvest.summary())])
}

pub fn census(census: &Census, folder: &Path) -> String {
    let statuses = census.by_status.iter().map(|(status, number)| format!(", {number} {}", stored_name(status)));
    let mut lines = vec![format!(
        "Memories in {}: {}{}; {}.",
        folder.display(),
        census.memories,
        statuses.collect::<String>(),
        count(census.rewards, "reward")
    )];
    lines.extend(census.needs_review.iter().map(|(id, why)| format!("{id} needs review: {why}")));
    lines.extend(census.problems.iter().cloned());
    lines.join("\n")
}

pub fn recalled(recalled: &[Recalled]) -> String {
    let row = |Recalled { score, memory: it }: &Recalled| {
        [format!("{score:.3}"), it.id.clone(), stored_name(it.kind), stored_name(it.scope), shortened(&it.text, 110)]
    };
    match recalled {
        [] => "No memory fits. `retro mine '*' '*'` and `retro memory import-authored` add some.".into(),
        _ => table(&Table::new([">SCORE", "MEMORY", "KIND", "SCOPE", "TEXT"], recalled.iter().map(row))),
    }
}

pub fn exported(Exported { folder, written, kept, bundle }: &Exported) -> String {
    let mut lines = vec![format!("Wrote {} in {}.", count(written.len(), "skill"), folder.display())];
    lines.extend(written.iter().map(|name| format!("  {name}")));
    lines.extend(
        kept.iter().map(|name| format!("{name} was edited, and is left as it is. Remove it to have it written again.")),
    );
    lines.extend(bundle.iter().map(|path| format!("The bundle is {}.", path.display())));
    lines.join("\n")
}

pub fn imported(imported: &[Imported], is_dry_run: bool) -> String {
    let row = |it: &Imported| [it.name.clone(), stored_name(it.outcome).replace('_', " "), it.files.join(", ")];
    let note = if is_dry_run { "This was a dry run: nothing was written." } else { "" };
    paragraphs([table(&Table::new(["SKILL", "OUTCOME", "FILES"], imported.iter().map(row))), note.into()])
}
