use std::path::PathBuf;

use retro_batch::{Effect, Effects};
use retro_learning::playbook::daemon::State;
use retro_learning::playbook::{Change, TracedRule, Update};
use retro_reports::Table;
use retro_reports::figures::{dollars, or_unknown};
use retro_tasksets::{count, some_of};

use super::{local_time, paragraphs};
use crate::output::table;

/// What is done, and to which text.
fn change(change: &Change) -> (String, &str) {
    match change {
        Change::Add { section, content, .. } => (format!("+ ADD to {section}"), content),
        Change::Modify { id, content, .. } => (format!("~ MODIFY [{id}]"), content),
        Change::Delete { id, content } => (format!("- DELETE [{id}]"), content),
    }
}

pub fn candidates(batch: &[Change], first: usize, total: usize) -> String {
    let entry = |((what, text), number): ((String, &str), usize)| format!("  [{number}] {what}\n      {text}\n\n");
    let entries: String = batch.iter().map(change).zip(1..).map(entry).collect();
    format!("\n  Candidates {first}-{} of {total}:\n\n{}\n", first + batch.len() - 1, entries.trim_end())
}

pub fn update(update: &Update) -> String {
    let changes = update.changes.iter().map(change).map(|(what, text)| format!("{what}: {text}"));
    let lines = changes.chain(update.refused.iter().map(|why| format!("Refused: {why}")));
    paragraphs([Vec::from_iter(lines).join("\n"), format!("{}. {}", update.summary(), synced(&update.synced))])
}

pub fn synced(paths: &[PathBuf]) -> String {
    match paths {
        [] => "No rule file had to change.".into(),
        _ => format!("Synced {}.", some_of(paths.iter().map(|path| path.to_string_lossy()))),
    }
}

pub fn rules(rules: &[TracedRule]) -> String {
    let rule = |it: &TracedRule| {
        let source =
            |it: &retro_learning::playbook::Origin| format!("\n    from {}, at {}", it.session, some_of(&it.events));
        let sources = if it.sources.is_empty() {
            "\n    from a person".into()
        } else {
            it.sources.iter().map(source).collect::<String>()
        };
        format!("\n[{}] {}{sources}", it.id, it.text)
    };
    let section =
        |rules: &[TracedRule]| format!("## {}{}", rules[0].section, rules.iter().map(rule).collect::<String>());
    match rules {
        [] => "The playbook has no rules. `retro playbook update` learns some.".into(),
        _ => paragraphs(rules.chunk_by(|a, b| a.section == b.section).map(section)),
    }
}

pub fn daemon(state: &State) -> String {
    let standing = match state.pid {
        Some(pid) => {
            format!("The daemon is running as process {pid}, since {}.", or_unknown(state.started_at, local_time))
        }
        None => "No daemon is running. `retro playbook up` starts one.".into(),
    };
    let times = [("Last poll", state.polled_at), ("Last change", state.updated_at)];
    let times = times.into_iter().filter_map(|(what, at)| Some(format!("{what}: {}", local_time(at?))));
    Vec::from_iter([standing].into_iter().chain(times).chain(state.error.iter().map(|it| format!("It failed: {it}"))))
        .join("\n")
}

pub fn effects(effects: &Effects) -> String {
    let row = |Effect { section, comparison: it }: &Effect| {
        [
            section.clone().unwrap_or("the playbook".into()),
            it.paired_tasks.to_string(),
            or_unknown(it.difference, |gain| format!("{gain:+.2}")),
            or_unknown(it.interval, |it| format!("{:+.2} to {:+.2}", it.low, it.high)),
            or_unknown(it.cost_usd, |[_, with]| dollars(with)),
            or_unknown(it.cost_usd, |[without, _]| dollars(without)),
            match it.difference.filter(|_| it.is_beyond_noise) {
                Some(..0.0) => "hurts",
                Some(_) => "helps",
                None => "within noise",
            }
            .into(),
        ]
    };
    if effects.effects.is_empty() {
        return effects.verdict();
    }
    let headings = ["RULES", ">TASKS", ">GAIN", ">95% INTERVAL", ">COST WITH", ">WITHOUT", "VERDICT"];
    let left_out = format!(
        "Left out, since no rule is older than their work: {} of {}.",
        effects.left_out,
        count(effects.tasks, "task")
    );
    let spent = effects.cost_usd.map(|spent| format!(" These attempts cost {}.", dollars(spent))).unwrap_or_default();
    paragraphs([
        table(&Table::new(headings, effects.effects.iter().map(row)).without_blanks()),
        left_out + &spent,
        effects.verdict(),
    ])
}
