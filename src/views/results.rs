use retro_benchmark::Results;
use retro_reports::benchmark::Summary;

use super::paragraphs;
use crate::output::table;

/// The verdict comes last, where a terminal leaves it in view.
pub fn results(results: &Results) -> String {
    let Summary { heading, scores, resources, budgets, grid, verdicts, rulings, gaps, warnings, .. } =
        Summary::of(results);
    framed(heading, [Some(grid), budgets, resources, Some(scores)], [warnings, gaps, verdicts, rulings])
}

/// Of the tasks, only those on which the two differ.
pub fn comparison(results: &Results) -> String {
    let Summary { heading, scores, resources, budgets, differing, verdicts, rulings, gaps, .. } = Summary::of(results);
    let heading = format!("{heading}; the two differ on {}", differing.rows.len());
    framed(
        heading,
        [Some(differing).filter(|it| !it.rows.is_empty()), budgets, resources, Some(scores)],
        [gaps, verdicts, rulings],
    )
}

fn framed<const N: usize>(
    heading: String,
    tables: [Option<retro_reports::Table>; 4],
    notes: [Vec<String>; N],
) -> String {
    paragraphs(
        [heading].into_iter().chain(tables.iter().flatten().map(table)).chain(notes.map(|lines| lines.join("\n"))),
    )
}
