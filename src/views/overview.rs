use retro_benchmark::Overview;
use retro_reports::Table;
use retro_reports::figures::{UNKNOWN, flag_names, short_sha, shortened};
use retro_tasksets::{TaskKind, count};

use crate::output::table;

pub fn overview(overview: &Overview) -> String {
    let Overview { name, tasks, rejections, .. } = overview;
    let mut parts =
        vec![format!("{name}: {} and {}", count(tasks.len(), "task"), count(rejections.len(), "rejection"))];
    if !tasks.is_empty() {
        let rows = tasks.iter().map(|task| {
            let [deciding, others, flaky] = [task.fail_to_pass.len(), task.pass_to_pass.len(), task.left_out.len()]
                .map(|it| if task.scorer.is_some() { UNKNOWN.into() } else { it.to_string() });
            [
                task.task_id.clone(),
                short_sha(&task.outcome_sha),
                deciding,
                others,
                flaky,
                flag_names(&task.evidence.flags),
                shortened(&task.prompt, 60),
            ]
        });
        parts.push(table(&Table::new(
            ["TASK", "COMMIT", ">DECIDING", ">OTHER TESTS", ">LEFT OUT", "FLAGS", "PROMPT"],
            rows,
        )));
        let flags = tasks.iter().flat_map(|task| {
            task.evidence.flags.iter().map(|it| format!("{}: {}", task.task_id, shortened(&it.detail, 160)))
        });
        let scorers = tasks.iter().filter_map(|task| {
            let kind = if task.kind == TaskKind::Adjacent { "adjacent to its commit" } else { "a replay" };
            Some(format!("{}: {kind}, scored by {}", task.task_id, shortened(&task.scorer.as_ref()?.outline(), 160)))
        });
        parts.push(Vec::from_iter(scorers.chain(flags)).join("\n"));
    }
    if !rejections.is_empty() {
        let mut rejections = Vec::from_iter(rejections);
        // Those that came closest to a task are the ones to read.
        rejections.sort_by_key(|it| std::cmp::Reverse(it.why.code));
        let heading = if rejections.iter().all(|it| it.name.host == "git") { "COMMIT" } else { "SOURCE" };
        let rows = rejections
            .iter()
            .map(|it| [short_sha(&it.name.session_id), it.why.code.name(), shortened(&it.why.detail, 160)]);
        parts.push(table(&Table::new([heading, "REJECTION", "REASON"], rows)));
    }
    super::paragraphs(parts)
}
