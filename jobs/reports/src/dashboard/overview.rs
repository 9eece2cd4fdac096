//! The main figures of some sessions, for the site and the terminal alike.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use retro_archive::Key;
use serde::Serialize;

use super::sessions::Row;

const MOST_COLUMNS: i32 = 90;
const MOST_SHARES: usize = 10;
const RECENT: usize = 8;
const SECONDS_A_DAY: i64 = 86_400;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    /// Up to today, with it.
    Days(i32),
    All,
}

#[derive(Serialize)]
pub struct Overview {
    pub period: Period,
    pub period_name: String,
    /// The first day of the period, unless it is all time.
    pub from: Option<Date>,
    pub figures: Figures,
    /// Of as many days before it.
    pub previous: Option<Figures>,
    pub timeline: Vec<Column>,
    pub days_a_column: i32,
    pub outcomes: Vec<Share>,
    pub work_kinds: Vec<Share>,
    pub agents: Vec<Share>,
    pub clients: Vec<Share>,
    pub projects: Vec<Share>,
    pub recent: Vec<Recent>,
}

/// What is not known of any session is `None`.
#[derive(Serialize)]
pub struct Figures {
    pub sessions: usize,
    pub priced_sessions: usize,
    pub cost_usd: Option<f64>,
    /// Over the priced ones.
    pub cost_per_session: Option<f64>,
    pub tokens: Option<f64>,
    pub active_s: Option<f64>,
    /// Of those whose outcome is known.
    pub success_rate: Option<f64>,
    pub tool_error_rate: Option<f64>,
}

#[derive(Serialize)]
pub struct Share {
    /// What a filter knows it by.
    pub id: String,
    pub name: String,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Serialize)]
pub struct Column {
    from: Date,
    to: Date,
    sessions: usize,
    cost_usd: Option<f64>,
}

#[derive(Serialize)]
pub struct Recent {
    key: Key,
    title: String,
    started_at: Option<Timestamp>,
    project: String,
    agent: String,
    outcome: String,
    cost_usd: Option<f64>,
}

pub(super) fn today() -> Date {
    TimeZone::system().to_datetime(Timestamp::now()).date()
}

/// Days since 1970.
fn number(day: Date) -> i32 {
    TimeZone::UTC.to_timestamp(day.at(0, 0, 0, 0)).map_or(0, |at| at.as_second().div_euclid(SECONDS_A_DAY) as i32)
}

fn date(number: i32) -> Date {
    TimeZone::UTC.to_datetime(Timestamp::from_second(i64::from(number) * SECONDS_A_DAY).unwrap_or_default()).date()
}

impl Period {
    pub(super) const ALL: [Self; 4] = [Self::Days(7), Self::Days(30), Self::Days(90), Self::All];

    /// The last 30 days, unless they have no session.
    pub(super) fn usual(rows: &[&Row]) -> Self {
        let is_recent = rows.first().and_then(|row| row.day).is_some_and(|day| number(day) > number(today()) - 30);
        if is_recent { Self::Days(30) } else { Self::All }
    }

    pub(super) fn name(self) -> String {
        match self {
            Self::Days(days) => format!("Last {days} days"),
            Self::All => "All time".into(),
        }
    }

    pub(super) fn page(self) -> String {
        format!("{}.html", self.name().to_lowercase().replace(' ', "-"))
    }
}

impl Figures {
    pub(super) fn of(rows: &[&Row]) -> Self {
        let sum = |of: &dyn Fn(&Row) -> Option<f64>| rows.iter().filter_map(|row| of(row)).reduce(|a, b| a + b);
        let share = |part: Option<f64>, whole: Option<f64>| Some(part? / whole.filter(|whole| *whole > 0.0)?);
        let outcome =
            |is: fn(&str) -> bool| Some(rows.iter().filter(|row| is(row.label("outcome.status"))).count() as f64);
        let (cost_usd, priced_sessions) = (sum(&|row| row.cost), rows.iter().filter(|row| row.cost.is_some()).count());
        let calls = sum(&|row| row.number("friction.tool_errors").and(row.number("activity.tool_calls")));
        Self {
            sessions: rows.len(),
            priced_sessions,
            cost_usd,
            cost_per_session: share(cost_usd, Some(priced_sessions as f64)),
            tokens: sum(&|row| row.number("usage.tokens_total")),
            active_s: sum(&|row| row.record.active_s),
            success_rate: share(outcome(|it| it == "success"), outcome(|it| it != "unknown")),
            tool_error_rate: share(sum(&|row| row.number("friction.tool_errors")), calls),
        }
    }
}

impl Overview {
    /// `all` has the newest first.
    pub(super) fn of(all: &[&Row], period: Period) -> Self {
        let (today, days) = (number(today()), Vec::from_iter(all.iter().map(|row| row.day.map(number))));
        // The newest come first, so any span of days is a slice.
        let span = |from: i32, to: i32| {
            &all[days.partition_point(|day| *day > Some(to))..days.partition_point(|day| *day >= Some(from))]
        };
        let (rows, first, previous) = match period {
            Period::All => (all, days.iter().flatten().min().copied().unwrap_or(today), None),
            Period::Days(count) => {
                (span(today - count + 1, i32::MAX), today - count + 1, Some(span(today - 2 * count + 1, today - count)))
            }
        };
        let newest = days.first().copied().flatten();
        let last = if period == Period::All { newest.unwrap_or(today) } else { today };
        let days_a_column = (last - first) / MOST_COLUMNS + 1;
        let column = |from: i32| {
            let (to, rows) = (from + days_a_column - 1, span(from, from + days_a_column - 1));
            Column {
                from: date(from),
                to: date(to),
                sessions: rows.len(),
                cost_usd: rows.iter().filter_map(|it| it.cost).reduce(|a, b| a + b),
            }
        };
        let shares = |names: fn(&Row) -> [&str; 2]| {
            let mut groups = BTreeMap::<_, Vec<_>>::new();
            rows.iter().for_each(|row| groups.entry(names(row)).or_default().push(*row));
            let mut groups = Vec::from_iter(groups);
            groups.sort_by_key(|(_, rows)| Reverse(rows.len()));
            let share = |([id, name], rows): ([&str; 2], Vec<&Row>)| Share {
                id: id.into(),
                name: name.into(),
                figures: Figures::of(&rows),
            };
            groups.into_iter().take(MOST_SHARES).map(share).collect()
        };
        let recent = |row: &&Row| Recent {
            key: row.record.key.clone(),
            title: row.title(),
            started_at: row.record.started_at,
            project: row.record.project.name.clone(),
            agent: row.record.agent.clone(),
            outcome: row.label("outcome.status").into(),
            cost_usd: row.cost,
        };
        Self {
            period,
            period_name: period.name(),
            from: (period != Period::All).then(|| date(first)),
            figures: Figures::of(rows),
            previous: previous.map(Figures::of),
            timeline: (first..=last).step_by(days_a_column as usize).map(column).collect(),
            days_a_column,
            outcomes: shares(|row| [row.label("outcome.status"); 2]),
            work_kinds: shares(|row| [row.label("work.kind"); 2]),
            agents: shares(|row| [&*row.record.agent; 2]),
            clients: shares(|row| [row.record.client.as_deref().unwrap_or("unknown"); 2]),
            projects: shares(|row| [&row.record.project.id, &row.record.project.name]),
            recent: rows.iter().take(RECENT).map(recent).collect(),
        }
    }
}
