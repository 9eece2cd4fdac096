use std::time::Duration;

use retro_benchmark::{AgentResults, Results, TaskResults};
use retro_tasksets::count;

use super::{TITLE_WIDTH, short_sha};
use crate::output::{duration, shortened, table};

const NONE: &str = "-";
const MOST_WARNINGS: usize = 20;

pub fn results(results: &Results) -> String {
    let heading = format!("{}, {}: {}", results.name, results.eval_id, count(results.tasks.len(), "task"));
    let scores =
        table(["AGENT", ">SCORE", ">95% INTERVAL", ">COVERAGE", ">MEAN TIME"], results.agents.iter().map(summary));
    [heading, scores, grid(results)].into_iter().chain(warnings(results)).collect::<Vec<_>>().join("\n\n")
}

fn summary(agent: &AgentResults) -> [String; 5] {
    let time = agent.resources.mean_wall_time_ms.map(|millis| Duration::from_millis(millis as u64));
    [
        agent.agent_id.clone(),
        agent.benchmark_score.map_or(NONE.into(), |score| format!("{score:.2}")),
        agent.interval.map_or(NONE.into(), |it| format!("{:.2} to {:.2}", it.low, it.high)),
        format!("{}/{}", agent.scored_attempts, agent.requested_attempts),
        time.map_or(NONE.into(), duration),
    ]
}

fn grid(results: &Results) -> String {
    let agents = results.agents.iter().map(|agent| format!(">{}", agent.agent_id));
    let rows = results.tasks.iter().enumerate().map(|(index, task)| {
        let cells = results.agents.iter().map(move |agent| cell(&agent.tasks[index]));
        [task.task_id.clone(), short_sha(&task.outcome_sha)]
            .into_iter()
            .chain(cells)
            .chain([shortened(&task.title, TITLE_WIDTH)])
    });
    table(["TASK".into(), "COMMIT".into()].into_iter().chain(agents).chain(["PROMPT".into()]), rows)
}

/// With several seeds, the sum of the scores over how many there are.
fn cell(task: &TaskResults) -> String {
    match task.scores.as_slice() {
        [] => NONE.into(),
        [score] if task.requested_attempts == 1 => score.to_string(),
        scores => format!("{}/{}", scores.iter().sum::<f64>(), scores.len()),
    }
}

fn warnings(results: &Results) -> Option<String> {
    let mut lines = Vec::new();
    for agent in &results.agents {
        let mut tasks_by_warning = std::collections::BTreeMap::<_, Vec<_>>::new();
        for task in &agent.tasks {
            task.warnings.iter().for_each(|warning| tasks_by_warning.entry(warning).or_default().push(&task.task_id));
        }
        lines.extend(tasks_by_warning.into_iter().map(|(warning, tasks)| {
            let place = if let [task] = tasks[..] { task.clone() } else { count(tasks.len(), "task") };
            format!("{} on {place}: {}", agent.agent_id, shortened(warning, 300))
        }));
    }
    if lines.len() > MOST_WARNINGS {
        let more = lines.split_off(MOST_WARNINGS).len();
        lines.push(format!("and {more} more, which --json lists"));
    }
    (!lines.is_empty()).then(|| lines.join("\n"))
}
