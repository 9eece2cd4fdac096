use retro_benchmark::{Build, Checks};
use retro_reports::Table;
use retro_reports::figures::{UNKNOWN, flag_names, or_unknown, short_sha, shortened};
use retro_tasksets::count;

use super::paragraphs;
use crate::output::table;

pub fn checks(build: &Build, checks: &Checks) -> String {
    let checked = || build.tasks.iter().filter_map(|task| Some((task, checks.of(task)?)));
    let rows = checked().map(|(task, it)| {
        let [oracle, noop] = [it.oracle, it.noop].map(|score| or_unknown(score, |it| it.to_string()));
        let noticed = match task.authorship {
            Some(_) => UNKNOWN.into(),
            None => format!("{}/{}", it.hunks.len() - it.unnoticed().len(), it.hunks.len()),
        };
        let (flags, prompt) = (flag_names(&checks.flags(task)), shortened(&task.assignment.prompt, 50));
        [task.task_id.clone(), short_sha(&task.outcome_sha), oracle, noop, noticed, flags, prompt]
    });
    let notes = checked().flat_map(|(task, it)| {
        let hunks = it.unnoticed().into_iter().map(|hunk| format!("the tests pass with {hunk} undone"));
        hunks.chain(it.errors.iter().map(|cause| shortened(cause, 300))).map(|note| format!("{}: {note}", task.task_id))
    });
    let sound = checked().filter(|(_, it)| it.is_sound()).count();
    paragraphs([
        table(&Table::new(["TASK", "COMMIT", ">ORACLE", ">NOOP", ">HUNKS NOTICED", "FLAGS", "PROMPT"], rows)),
        Vec::from_iter(notes).join("\n"),
        format!("The oracle passes and the base fails on {sound} of {}.", count(build.tasks.len(), "task")),
    ])
}
