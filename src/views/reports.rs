use retro_reports::Table;
use retro_reports::blast::{Impact, Rating, Report};
use retro_reports::dashboard::{Figures, Overview, Share};
use retro_reports::figures::{dollars, duration, or_unknown, percent, shortened, tokens};
use retro_reports::wrapped::{Card, Wrapped};
use retro_tasksets::count;

use super::paragraphs;
use crate::output::table;

const BAR_WIDTH: f64 = 24.0;
/// `--json` and the page have them all.
const MOST_LISTED: usize = 12;

pub fn overview(it: &Overview) -> String {
    let row = |name: &str, it: &Figures| {
        let [success, errors] = [it.success_rate, it.tool_error_rate].map(|rate| or_unknown(rate, percent));
        let active = or_unknown(it.active_s, |seconds| duration(seconds * 1e3));
        [
            shortened(name, 32),
            it.sessions.to_string(),
            or_unknown(it.cost_usd, dollars),
            or_unknown(it.tokens, tokens),
            active,
            success,
            errors,
        ]
    };
    let figures = |heading: &str, rows: Vec<_>| {
        table(&Table::new([heading, ">SESSIONS", ">COST", ">TOKENS", ">ACTIVE", ">SUCCESS", ">TOOL ERRORS"], rows))
    };
    let shares = |heading, all: &[Share]| figures(heading, all.iter().map(|it| row(&it.name, &it.figures)).collect());
    let Figures { sessions, priced_sessions, .. } = it.figures;
    if sessions == 0 {
        return format!("{}: no sessions. `retro sync` brings in new ones.", it.period_name);
    }
    let periods = [row(&it.period_name, &it.figures)]
        .into_iter()
        .chain(it.previous.iter().map(|before| row("The period before", before)));
    let unpriced = (priced_sessions < sessions)
        .then(|| format!("The cost is known for {priced_sessions} of {}.", count(sessions, "session")));
    paragraphs([
        figures("PERIOD", periods.collect()),
        shares("AGENT", &it.agents),
        shares("PROJECT", &it.projects),
        shares("OUTCOME", &it.outcomes),
        unpriced.unwrap_or_default(),
    ])
}

fn bar(share: f64) -> String {
    let filled = (share * BAR_WIDTH).round() as usize;
    "█".repeat(filled) + &"░".repeat(BAR_WIDTH as usize - filled.min(BAR_WIDTH as usize))
}

pub fn wrapped(it: &Wrapped) -> String {
    let card = |Card { title, headline, meter, bars, lines }: &Card| {
        let most = bars.iter().map(|(_, value)| *value).max().unwrap_or(0).max(1) as f64;
        let meter = meter.map(|score| format!("{} {score:.0}%", bar(score / 100.0)));
        let bars = bars.iter().map(|(name, value)| format!("{name:<16}{} {value:>6}", bar(*value as f64 / most)));
        let inside: String =
            meter.into_iter().chain(bars).chain(lines.iter().cloned()).map(|line| format!("\n│ {line}")).collect();
        format!("┌ {}: {headline}{inside}\n└", title.to_uppercase())
    };
    match it.sessions {
        0 => "This project has no sessions. Name another with --dir, or take all with --all-projects.".into(),
        _ => Vec::from_iter(it.cards.iter().map(card)).join("\n"),
    }
}

fn listed(heading: &str, items: impl ExactSizeIterator<Item = String>) -> String {
    let number = items.len();
    let more = (number > MOST_LISTED).then(|| format!("and {} more", number - MOST_LISTED));
    let lines: String = items.take(MOST_LISTED).chain(more).map(|item| format!("\n  {item}")).collect();
    format!("{heading}: {number}{lines}")
}

fn ratings(heading: &str, ratings: &[Rating]) -> String {
    let row = |it: &Rating| {
        [
            it.path.clone(),
            format!("{} {}", it.tier.0, it.tier_name),
            it.radius.to_string(),
            percent(it.ratio),
            it.edits.to_string(),
            it.signals.join(", "),
        ]
    };
    let headings = [heading, "TIER", ">RADIUS", ">SHARE", ">SESSIONS", "SIGNALS"];
    if ratings.is_empty() {
        String::new()
    } else {
        table(&Table::new(headings, ratings.iter().take(2 * MOST_LISTED).map(row)))
    }
}

pub fn blast_radius(report: &Report) -> String {
    let Impact { risk, changed, not_analysed, dependents, functions, entry_points, subsystems, tests } = &report.impact;
    if let Some(edges) = &report.edges {
        return Vec::from_iter(edges.iter().map(|(from, to)| format!("{from}\t{to}"))).join("\n");
    }
    let callers = Vec::from_iter(functions.iter().filter(|it| it.distance > 0));
    let reach = [
        ratings("CHANGED", changed),
        listed("Files that depend on it", dependents.iter().map(|it| it.path.clone())),
        listed("Functions that lead to it", callers.iter().map(|it| format!("{}  {}:{}", it.name, it.path, it.line))),
        listed("Entry points", entry_points.iter().cloned()),
        listed(
            "Subsystems",
            subsystems.iter().map(|it| format!("{}  {} of {}", it.name, it.reached, count(it.files, "file"))),
        ),
        listed("Test files that cover it", tests.iter().cloned()),
    ];
    let unread = (!not_analysed.is_empty()).then(|| listed("Not analysed", not_analysed.iter().cloned()));
    let verdict = match changed.len() + not_analysed.len() {
        0 => format!("Nothing is among {}. Name files, or use --diff or --session.", report.subject),
        _ => format!(
            "For {}, the risk is: {}. {} of {} depend on them.",
            report.subject,
            risk.name(),
            dependents.len(),
            count(report.files_analysed, "source file")
        ),
    };
    let queue = ratings("REVIEW QUEUE", &report.review_queue);
    paragraphs(
        [queue].into_iter().chain(reach.into_iter().filter(|_| !changed.is_empty())).chain(unread).chain([verdict]),
    )
}
