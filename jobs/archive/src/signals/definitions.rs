//! Every signal. One that does not apply to a session has no reading, rather than a zero.

use serde::Serialize;
use serde_json::{Value, json};

use super::profile::{Guess, Profile, Spending, Tally, Verdict};

/// Raise it when a definition changes.
pub(crate) const VERSION: u32 = 2;

#[derive(Serialize)]
pub struct Signal {
    pub id: &'static str,
    pub title: &'static str,
    pub category: &'static str,
    pub kind: &'static str,
    pub unit: &'static str,
    pub polarity: &'static str,
    pub method: &'static str,
    pub description: &'static str,
    #[serde(skip)]
    pub(super) read: for<'a> fn(&'a Profile, Context<'a>) -> Option<Reading<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    /// With that of its subagents. `None` if the log has no usage, or it counts in a parent's.
    pub spending: Option<&'a Spending>,
    pub is_cut_short: bool,
}

pub(super) struct Reading<'a> {
    pub value: Value,
    pub evidence: &'a [String],
    pub confidence: Option<f64>,
}

fn plain<'a>(value: impl Into<Value>) -> Option<Reading<'a>> {
    shown(value, &[])
}

fn shown(value: impl Into<Value>, evidence: &[String]) -> Option<Reading<'_>> {
    Some(Reading { value: value.into(), evidence, confidence: None })
}

fn count(Tally(count, evidence): &Tally) -> Option<Reading<'_>> {
    shown(*count, evidence)
}

fn any(Tally(count, evidence): &Tally) -> Option<Reading<'_>> {
    shown(*count > 0, evidence)
}

fn verdict(verdict: &Verdict) -> Option<Reading<'_>> {
    verdict.as_ref().and_then(|(value, event)| shown(*value, std::slice::from_ref(event)))
}

fn guess(Guess { label, confidence, event }: &Guess) -> Option<Reading<'_>> {
    Some(Reading { value: json!(label), evidence: event.as_slice(), confidence: Some(rounded(*confidence)) })
}

fn first_edit(profile: &Profile) -> &[String] {
    profile.first_edit.as_ref().map_or(&[], |edit| std::slice::from_ref(&edit.event))
}

pub(crate) fn rounded(value: f64) -> f64 {
    (value * 1e8).round() / 1e8
}

fn share(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| rounded(part as f64 / whole as f64))
}

fn cost_basis(spending: Option<&Spending>) -> Value {
    match spending {
        None => json!("none"),
        Some(spending) if spending.cost().is_none() => json!("unpriced"),
        Some(spending) if spending.bases.len() > 1 => json!("mixed"),
        Some(spending) => json!(spending.bases.first()),
    }
}

fn capture_score(p: &Profile, context: Context) -> f64 {
    let loss = |part, whole, most: f64| share(part, whole).unwrap_or(0.0).min(most);
    let gaps = loss(p.unknown.0, p.event_count(), 0.3) + loss(p.untimed, p.event_count(), 0.3);
    let lacks = f64::from(p.spending.bases.is_empty()) * 0.2 + f64::from(context.is_cut_short) * 0.1;
    rounded((1.0 - gaps - loss(p.unlinked_results, p.results, 0.2) - lacks).max(0.0))
}

macro_rules! signals {
    ($($category:ident.$name:ident $title:literal [$kind:ident $unit:literal $polarity:ident $method:ident]
        $description:literal $read:expr;)*) => {
        &[$(Signal {
            id: concat!(stringify!($category), ".", stringify!($name)),
            title: $title,
            category: stringify!($category),
            kind: stringify!($kind),
            unit: $unit,
            polarity: stringify!($polarity),
            method: stringify!($method),
            description: $description,
            read: $read,
        }),*]
    };
}

pub static SIGNALS: &[Signal] = signals! {
    usage.cost_usd "Cost" [number "USD" lower_is_better measured] "At list prices; absent if any token has no price"
        |_, c| shown(rounded(c.spending?.cost()?), &c.spending?.responses.1);
    usage.tokens_input "Input tokens" [number "tokens" neutral measured] "Prompt tokens that were not cached"
        |_, c| plain(c.spending?.usage.input);
    usage.tokens_output "Output tokens" [number "tokens" neutral measured] "With reasoning"
        |_, c| plain(c.spending?.usage.output);
    usage.tokens_cache_read "Cache reads" [number "tokens" neutral measured] "Prompt tokens read from the cache"
        |_, c| plain(c.spending?.usage.cache_read);
    usage.tokens_cache_write "Cache writes" [number "tokens" neutral measured] "Prompt tokens written to the cache"
        |_, c| plain(c.spending?.usage.cache_write);
    usage.tokens_total "Tokens" [number "tokens" neutral measured] "Input, output, cache reads and cache writes"
        |_, c| shown(c.spending?.usage.total(), &c.spending?.responses.1);
    usage.duration_s "Duration" [number "seconds" neutral measured] "From the first event to the last"
        |p, _| plain(rounded(p.duration_s()?));
    usage.active_s "Active time" [number "seconds" neutral measured] "The gaps between events, each up to 300 s"
        |p, _| p.started_at.and(plain(rounded(p.active_s)));
    usage.credits "Credits" [number "requests" lower_is_better measured] "Copilot's premium requests"
        |_, c| plain(c.spending?.credits?);

    activity.user_turns "User turns" [number "count" neutral measured] "Prompts that a person typed"
        |p, _| count(&p.prompts);
    activity.assistant_turns "Assistant turns" [number "count" neutral measured] "The agent's messages"
        |p, _| count(&p.replies);
    activity.tool_calls "Tool calls" [number "count" neutral measured] "Of the main conversation"
        |p, _| count(&p.calls);
    activity.file_edits "Edits" [number "count" neutral measured] "Calls of editing tools that did not fail"
        |p, _| count(&p.edits);
    activity.files_touched "Files edited" [number "count" neutral measured] "Distinct paths"
        |p, _| shown(p.files_touched, &p.edits.1);
    activity.files_read "Files read" [number "count" neutral measured] "Distinct paths, by reading tools"
        |p, _| plain(p.files_read);
    activity.commands "Commands" [number "count" neutral measured] "Shell calls"
        |p, _| count(&p.commands);
    activity.edited_lines "Lines edited" [number "count" neutral measured] "Added and removed"
        |p, _| plain(p.edited_lines);

    outcome.status "Outcome" [category "" neutral heuristic] "success, partial, failed, abandoned or unknown"
        |p, _| guess(&p.status);
    outcome.validated "Validated" [boolean "" higher_is_better heuristic]
        "The last test, type check, lint or build passed"
        |p, _| verdict(&p.validated);
    outcome.committed "Committed" [boolean "" higher_is_better heuristic] "A `git commit` succeeded"
        |p, _| any(&p.commits).filter(|_| p.results > 0 || p.commands.0 == 0);
    outcome.ended_in_error "Ended in error" [boolean "" lower_is_better measured] "The last tool result failed"
        |p, _| verdict(&p.ended_in_error);

    friction.user_corrections "Corrections" [number "count" lower_is_better heuristic]
        "Later prompts that reject the work"
        |p, _| count(&p.corrections);
    friction.rejected_rounds "Rejected rounds" [number "count" lower_is_better heuristic]
        "User turns whose work met a correction, an interruption or a denial"
        |p, _| count(&p.rejected_rounds);
    friction.tool_errors "Tool errors" [number "count" lower_is_better measured] "Results that failed"
        |p, _| count(&p.errors).filter(|_| p.results > 0 || p.calls.0 == 0);
    friction.tool_error_rate "Tool error rate" [number "ratio" lower_is_better measured] "Their share of all results"
        |p, _| shown(share(p.errors.0, p.results)?, &p.errors.1);
    friction.interruptions "Interruptions" [number "count" lower_is_better measured] "Aborts by the user"
        |p, _| count(&p.interruptions);
    friction.longest_error_streak "Longest error streak" [number "count" lower_is_better measured] "Failures in a row"
        |p, _| count(&p.longest_error_streak).filter(|_| p.results > 0);
    friction.edit_churn "Edit churn" [number "ratio" lower_is_better measured]
        "The share of edits to a file that was edited before, given two edits"
        |p, _| shown(share(p.repeated_edits.0, p.edits.0).filter(|_| p.edits.0 >= 2)?, &p.repeated_edits.1);
    friction.permission_denied "Denials" [number "count" lower_is_better measured] "Requests that the user refused"
        |p, _| count(&p.denials);
    friction.provider_errors "Provider errors" [number "count" lower_is_better measured] "API, rate and quota errors"
        |p, _| count(&p.provider_errors);
    friction.context_compactions "Compactions" [number "count" lower_is_better measured] "Of the context"
        |p, _| count(&p.compactions);

    efficiency.cost_per_edit "Cost per edit" [number "USD" lower_is_better measured] "Cost over edits"
        |p, c| plain(rounded(c.spending?.cost().filter(|_| p.edits.0 > 0)? / p.edits.0 as f64));
    efficiency.cache_read_share "Cache share" [number "ratio" higher_is_better measured]
        "Cache reads over all prompt tokens"
        |_, c| plain(share(c.spending?.usage.cache_read, c.spending?.usage.prompt())?);
    efficiency.time_to_first_edit_s "Time to first edit" [number "seconds" lower_is_better measured]
        "From the first prompt"
        |p, _| shown(rounded(p.first_edit.as_ref()?.after_s?), first_edit(p));
    efficiency.idle_share "Idle share" [number "ratio" neutral measured] "Time that was not active, given 60 s"
        |p, _| plain(rounded((1.0 - p.active_s / p.duration_s().filter(|it| *it >= 60.0)?).max(0.0)));

    collaboration.first_prompt_chars "First prompt" [number "characters" neutral measured] "Its length"
        |p, _| shown(p.first_prompt_chars, p.prompts.1.get(..1)?);
    collaboration.turns_before_first_edit "Turns before an edit" [number "count" neutral measured]
        "Prompts up to the first edit"
        |p, _| shown(p.first_edit.as_ref()?.after_turns, first_edit(p)).filter(|_| p.prompts.0 > 0);
    collaboration.reply_latency_s "Reply latency" [number "seconds" neutral measured]
        "The median wait for the user's next prompt, each up to an hour"
        |p, _| plain(rounded(p.reply_latency_s?));

    risk.secret_exposure "Secret exposure" [boolean "" lower_is_better heuristic] "Some text is shaped like a credential"
        |p, _| any(&p.secrets);
    risk.secret_kinds "Kinds of secret" [number "count" lower_is_better heuristic] "Distinct patterns among those"
        |p, _| shown(p.secret_kinds.len(), &p.secrets.1);
    risk.destructive_commands "Destructive commands" [number "count" lower_is_better heuristic]
        "Recursive deletes, hard resets, forced pushes, DROP, publishing and the like"
        |p, _| count(&p.destructive);
    risk.edits_outside_workspace "Edits outside" [number "count" lower_is_better measured]
        "Edited paths that are not below the working folder"
        |p, _| count(p.edits_outside.as_ref()?);

    quality.unknown_events "Unknown events" [number "count" lower_is_better measured] "Rows of a type that is not known"
        |p, _| count(&p.unknown);
    quality.untimed_event_ratio "Untimed events" [number "ratio" lower_is_better measured] "The share with no time"
        |p, _| plain(share(p.untimed, p.event_count())?);
    quality.unlinked_result_ratio "Unlinked results" [number "ratio" lower_is_better measured] "The share with no call"
        |p, _| plain(share(p.unlinked_results, p.results)?);
    quality.usage_source "Usage source" [category "" neutral measured] "normalized, or none"
        |p, _| plain(if p.spending.bases.is_empty() { "none" } else { "normalized" });
    quality.cost_basis "Cost basis" [category "" neutral measured] "exact, family, embedded, mixed, unpriced or none"
        |_, c| plain(cost_basis(c.spending));
    quality.capture_score "Capture score" [number "ratio" higher_is_better heuristic]
        "1, less for unknown, untimed and unlinked events, no usage, and bad rows"
        |p, c| plain(capture_score(p, c));

    work.kind "Kind of work" [category "" neutral heuristic]
        "build, debug, refactor, test, explore, review, docs, ops, research, chat or other"
        |p, _| guess(&p.work);
    work.primary_language "Language" [category "" neutral measured] "The commonest among edited, or else read, files"
        |p, _| plain(p.language.as_deref()?);
    work.validation_commands "Validation commands" [number "count" neutral heuristic]
        "Runs of tests, type checks, lints and builds"
        |p, _| count(&p.validations);
};
