use retro_agents::Usage;
use retro_benchmark::{AttemptDetail, Inspection};
use retro_reports::benchmark::outcome;
use retro_reports::figures::{dollars, duration, or_unknown, score, short_sha, shortened};
use retro_tasksets::authored::Reading;

use super::paragraphs;

/// Of a turn or a message. `--json` has all of it.
const MOST_LINES: usize = 20;
const LONGEST_LINE: usize = 300;

pub fn inspection(Inspection { eval_id, task, attempts }: &Inspection) -> String {
    let heading = format!("{eval_id}, task {}, commit {}: {}", task.task_id, short_sha(&task.outcome_sha), task.title);
    paragraphs([heading].into_iter().chain(attempts.iter().map(attempt)))
}

fn attempt(
    AttemptDetail { attempt, folder, failing_tests, findings, transcript, stderr, diff }: &AttemptDetail,
) -> String {
    let tokens = |Usage { input, output, cache_read, cache_write, .. }| {
        format!("{input} input, {output} output, {cache_read} cache read, {cache_write} cache write")
    };
    let facts = [
        ("outcome", Some(outcome(attempt))),
        ("ending", attempt.artifact_run.as_ref().map(|it| it.complaint().unwrap_or("the agent finished".into()))),
        ("time", attempt.wall_time_ms.map(|millis| duration(millis as f64))),
        ("cli", attempt.cli.as_ref().map(|cli| format!("{} {}", cli.name, cli.version))),
        ("tokens", attempt.tokens.map(tokens)),
        ("cost", attempt.cost_usd.map(dollars).or(attempt.tokens.map(|_| "unknown".into()))),
        ("files", Some(folder.display().to_string())),
    ];
    let facts = facts.into_iter().chain(attempt.warnings.iter().map(|warning| ("warning", Some(warning.clone()))));
    let section = |title: &str, lines: Vec<String>| {
        if lines.is_empty() { String::new() } else { format!("{title}\n{}", lines.join("\n")) }
    };
    let failure =
        |it: &retro_tasksets::TestFailure| labelled(it.status.verb(), &format!("{}\n{}", it.test, it.message));
    paragraphs([
        section(
            &format!("{}, seed {}", attempt.agent_id, attempt.seed),
            facts.filter_map(|(name, text)| Some(labelled(name, &text?))).collect(),
        ),
        section("Failing tests", failing_tests.iter().map(failure).collect()),
        section("Components", findings.iter().map(finding).collect()),
        section("Transcript", transcript.iter().map(|turn| labelled(turn.kind, &turn.text)).collect()),
        section("Standard error", Vec::from_iter((!stderr.trim().is_empty()).then(|| labelled("", stderr)))),
        section("Diff", diff.lines().map(str::to_owned).collect()),
    ])
}

fn finding(Reading { id, value, evidence, .. }: &Reading) -> String {
    let evidence = evidence.iter().map(|it| format!("\n{}", it.as_str().map_or(it.to_string(), Into::into)));
    labelled(&or_unknown(*value, score), &format!("{id}{}", String::from_iter(evidence)))
}

fn labelled(label: &str, text: &str) -> String {
    let mut lines: Vec<_> = text.trim_end().lines().map(|line| shortened(line, LONGEST_LINE)).collect();
    if lines.len() > MOST_LINES {
        let left_out = lines.len() - MOST_LINES;
        lines.splice(MOST_LINES / 2..MOST_LINES / 2 + left_out, [format!("[{left_out} more, which --json has]")]);
    }
    format!("  {label:<8} {}", lines.join(&format!("\n{:11}", "")))
}
