//! `retro wrapped`: a year, or however long it has been, of working with agents.
//!
//! It holds counts, and names from fixed lists. So no prompt, path or secret can be in it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use jiff::tz::TimeZone;
use retro_learning::Study;
use retro_orchestrator::Plan;
use retro_tasksets::{count, tally};
use serde::Serialize;

use crate::templates;

const KNOWN_TOOLS: [&str; 11] =
    ["Bash", "Read", "Edit", "Write", "Grep", "Glob", "Agent", "Skill", "WebFetch", "WebSearch", "TodoWrite"];
const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const MOST_BARS: usize = 10;

#[derive(Default, Serialize)]
pub struct Wrapped {
    pub sessions: u64,
    pub rounds: u64,
    pub rejected_rounds: u64,
    pub tool_calls: u64,
    pub persona: &'static str,
    /// These four are from 0 to 100.
    pub patience: f64,
    pub careful: f64,
    pub delegation: f64,
    pub compatibility: f64,
    /// Sessions by the local hour of their start.
    pub hours: [u64; 24],
    pub cards: Vec<Card>,
    #[serde(skip)]
    tools: BTreeMap<&'static str, u64>,
}

#[derive(Default, Serialize)]
pub struct Card {
    pub title: &'static str,
    pub headline: String,
    /// From 0 to 100.
    pub meter: Option<f64>,
    pub bars: Vec<(String, u64)>,
    pub lines: Vec<String>,
}

impl Wrapped {
    pub async fn of(plan: &Plan, study: &Study) -> Result<Self> {
        let ((sessions, survey), zone) = (study.sessions(plan).await?, TimeZone::system());
        let (mut it, mut languages, mut distinct_tools) = (Self::default(), BTreeMap::new(), BTreeSet::new());
        let (mut edits, mut careful_edits, mut delegating, mut messages, mut longest, mut days) =
            (0, 0, 0, 0, 0, Vec::new());
        for record in sessions.iter().map(|session| &session.record) {
            let facts = survey.sessions.facts(&record.key)?;
            let (habits, (rounds, rejected)) = (&facts.profile.habits, facts.profile.rounds());
            (it.sessions, it.tool_calls) = (it.sessions + 1, it.tool_calls + record.counts.tool_calls);
            (it.rounds, it.rejected_rounds, longest) =
                (it.rounds + rounds, it.rejected_rounds + rejected, longest.max(rounds));
            (edits, careful_edits) = (edits + habits.edits, careful_edits + habits.careful_edits);
            (delegating, messages) =
                (delegating + habits.delegating_rounds, messages + rounds + record.counts.assistant_messages);
            for (tool, calls) in &habits.tools {
                let other = if tool.starts_with("mcp") { "MCP" } else { "Other" };
                *it.tools.entry(KNOWN_TOOLS.into_iter().find(|known| known == tool).unwrap_or(other)).or_default() +=
                    calls;
                distinct_tools.insert(tool.clone());
            }
            habits.languages.iter().for_each(|(name, calls)| *languages.entry(name.clone()).or_default() += calls);
            if let Some(start) = record.started_at.map(|at| zone.to_datetime(at)) {
                it.hours[start.hour() as usize] += 1;
                days.push(start.date());
            }
        }
        let percent = |part: u64, whole: u64| 100.0 * part as f64 / whole.max(1) as f64;
        (it.patience, it.delegation) = (100.0 - percent(it.rejected_rounds, it.rounds), percent(delegating, it.rounds));
        it.careful = if edits == 0 { 100.0 } else { percent(careful_edits, edits) };
        let (variety, engagement) =
            (percent(distinct_tools.len() as u64, 8).min(100.0), percent(messages, 50 * it.sessions).min(100.0));
        it.compatibility = 0.5 * it.patience + 0.25 * variety + 0.25 * engagement;
        let (persona, description) = it.persona();
        it.persona = persona;

        let (tools, languages) =
            (ranked(it.tools.iter().map(|(name, calls)| (name.to_string(), *calls))), ranked(languages));
        let top = |bars: &[(String, u64)]| bars.first().map_or("None yet".into(), |(name, _)| name.clone());
        let score = |title, meter: f64, headline: String, line: String| Card {
            title,
            headline,
            meter: Some(meter),
            lines: vec![line],
            ..Card::default()
        };
        let band = |score: f64, words: [&'static str; 4]| {
            words[[90.0, 70.0, 50.0].iter().filter(|least| score < **least).count()]
        };
        let rounds = count(it.rounds as usize, "round");
        let temper =
            band(it.patience, ["A saint", "Mostly serene", "You know what you want", "No is a complete sentence"]);
        let bond = band(
            it.compatibility,
            ["You finish each other's functions", "A good team", "Getting to know each other", "It's complicated"],
        );
        let facts = [
            tools
                .first()
                .map(|(name, calls)| format!("Your go-to tool was {name}, with {}.", count(*calls as usize, "call"))),
            Some(format!("Your longest session took {}.", count(longest as usize, "round"))),
            Some(format!(
                "One prompt of yours sets off {:.1} tool calls.",
                it.tool_calls as f64 / it.rounds.max(1) as f64
            )),
            (languages.len() > 1).then(|| format!("You spoke {} languages through your agent.", languages.len())),
        ];
        it.cards = vec![
            Card { title: "Persona", headline: persona.into(), lines: vec![description.into()], ..Card::default() },
            Card { title: "Toolkit", headline: top(&tools), bars: tools, ..Card::default() },
            Card { title: "Languages", headline: top(&languages), bars: languages, ..Card::default() },
            schedule(&it.hours, days),
            score(
                "Editing Style",
                it.careful,
                it.style().into(),
                format!("{careful_edits} of {} came after reading the file.", count(edits as usize, "edit")),
            ),
            score(
                "Patience Score",
                it.patience,
                temper.into(),
                format!("You pushed back in {} of {rounds}.", it.rejected_rounds),
            ),
            score(
                "Delegation Score",
                it.delegation,
                if it.delegation > 20.0 { "You run a team" } else { "Hands on" }.into(),
                format!("A subagent joined {delegating} of {rounds}."),
            ),
            score(
                "AI Compatibility",
                it.compatibility,
                bond.into(),
                "Half is patience; the rest is variety of tools and length of talks.".into(),
            ),
            Card {
                title: "Fun Facts",
                headline: count(it.sessions as usize, "session"),
                lines: facts.into_iter().flatten().collect(),
                ..Card::default()
            },
        ];
        Ok(it)
    }

    fn style(&self) -> &'static str {
        if self.careful >= 60.0 { "Careful" } else { "Cowboy" }
    }

    /// The first that fits.
    fn persona(&self) -> (&'static str, &'static str) {
        let calls = |tool: &str| self.tools.get(tool).copied().unwrap_or(0);
        let is_cowboy = self.style() == "Cowboy";
        let personas = [
            (self.tool_calls == 0, "The Conversationalist", "You come for the talk, and keep the keyboard."),
            (self.delegation > 20.0, "The Architect", "You draw the plans, and subagents lay the bricks."),
            (
                is_cowboy && self.patience < 70.0,
                "The Impatient Trailblazer",
                "Edit first, object loudly, get there anyway.",
            ),
            (is_cowboy, "The Speed Demon", "Reading the file first is for other people."),
            (self.patience < 60.0, "The Perfectionist", "Nearly right is another way of being wrong."),
            (self.tool_calls > 8 * self.rounds, "The Power User", "One sentence from you, and a cascade of calls."),
            (
                calls("Bash") > calls("Edit") + calls("Write"),
                "The Terminal Wizard",
                "If it can be done in a shell, it is.",
            ),
            (
                10 * (calls("Grep") + calls("Glob")) > 3 * self.tool_calls,
                "The Code Detective",
                "Every change starts with a search.",
            ),
            (self.careful >= 80.0, "The Methodical Craftsman", "Read, think, edit, and in that order."),
        ];
        let found = personas.into_iter().find(|(fits, ..)| *fits).map(|(_, name, description)| (name, description));
        found.unwrap_or(("The Balanced Coder", "Careful when it counts, and quick when it does not."))
    }

    pub fn html(&self) -> Result<String> {
        templates::render("wrapped.html", self)
    }
}

fn ranked(counts: impl IntoIterator<Item = (String, u64)>) -> Vec<(String, u64)> {
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| Reverse(*count));
    counts.truncate(MOST_BARS);
    counts
}

fn schedule(hours: &[u64; 24], mut days: Vec<jiff::civil::Date>) -> Card {
    let kinds = [("Night Owl", 22..30), ("Early Bird", 6..12), ("Afternoon Coder", 12..18), ("Evening Hacker", 18..22)];
    let bars = kinds.map(|(name, span)| (name.to_owned(), span.map(|hour: usize| hours[hour % 24]).sum()));
    let peak = (0..24).rev().max_by_key(|hour| hours[*hour]).unwrap_or(0);
    let weekdays = tally(days.iter().map(|day| day.weekday().to_monday_zero_offset() as usize));
    let busiest =
        weekdays.into_iter().rev().max_by_key(|(_, sessions)| *sessions).map_or("none", |(day, _)| WEEKDAYS[day]);
    days.sort();
    days.dedup();
    let streak = days.chunk_by(|day, next| day.tomorrow().ok() == Some(*next)).map(<[_]>::len).max().unwrap_or(0);
    let line = format!("Peak hour {peak:02}:00. Busiest day {busiest}. Longest streak {}.", count(streak, "day"));
    Card {
        title: "Schedule",
        headline: ranked(bars.clone()).remove(0).0,
        bars: bars.into(),
        lines: vec![line],
        meter: None,
    }
}
