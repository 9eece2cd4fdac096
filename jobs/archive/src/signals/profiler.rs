//! Builds a profile in one pass over a session's events.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use retro_agents::sessions::{About, Action, Body, Call, Event, Inheritance, Outcome, Spend};
use retro_agents::{Basis, Price, Prices, secrets};

use super::guesses::{self, Ending};
use super::profile::{FirstEdit, Profile, Tally};
use crate::Pushback;
use crate::catalog::Marker;
use crate::cues::{self, Cue, closing, opening};
use crate::rounds::Reads;

const LONGEST_ACTIVE_GAP_S: f64 = 300.0;
const LONGEST_REPLY_GAP_S: f64 = 3600.0;

pub struct Profiler<'a> {
    profile: Profile,
    prices: &'a Prices,
    known_prices: HashMap<String, Option<(&'a Price, Basis)>>,
    inheritance: Inheritance,
    /// The latest time in the main conversation.
    clock: Option<Timestamp>,
    first_prompt_at: Option<Timestamp>,
    first_slash_command: Option<String>,
    agent_last_at: Option<Timestamp>,
    reply_gaps: Vec<f64>,
    error_streak: Tally,
    ending: Ending,
    open_calls: HashMap<String, OpenCall>,
    /// The first edit of each path.
    edited: BTreeMap<String, String>,
    read: HashSet<String>,
    round: Round,
}

#[derive(Default)]
struct Round {
    is_rejected: bool,
    has_delegated: bool,
    reads: Reads,
}

struct OpenCall {
    event: String,
    at: Option<Timestamp>,
    turns: u64,
    is_main: bool,
    tool: String,
    program: Option<String>,
    action: Action,
}

impl<'a> Profiler<'a> {
    pub fn new(prices: &'a Prices, inheritance: Inheritance) -> Self {
        Self {
            profile: Profile::default(),
            prices,
            known_prices: HashMap::default(),
            inheritance,
            clock: None,
            first_prompt_at: None,
            first_slash_command: None,
            agent_last_at: None,
            reply_gaps: Vec::new(),
            error_streak: Tally::default(),
            ending: Ending::default(),
            open_calls: HashMap::default(),
            edited: BTreeMap::new(),
            read: HashSet::default(),
            round: Round::default(),
        }
    }

    pub fn observe(&mut self, event: &Event) {
        let is_main = event.subagent.is_none();
        // A fork of a session that is to be ignored holds the same text.
        if let (Body::Prompt(text) | Body::SlashCommand(text), true) = (&event.body, is_main) {
            self.profile.markers.extend(Marker::all_in(text, Some(event.id)));
        }
        if self.inheritance.is_copy(event.mark) {
            self.profile.inherited += 1;
            return;
        }
        *self.profile.events.entry(event.body.kind()).or_default() += 1;
        self.time(event);
        self.look_for_secrets(event);
        match &event.body {
            Body::Spend(spend) => self.spend(spend, event),
            Body::Call(call) => self.call(call, event),
            Body::Outcome(outcome) => self.outcome(outcome, event),
            Body::Unknown(..) => self.profile.unknown.add(event.id),
            _ if is_main => self.converse(event),
            _ => {}
        }
        if is_main && matches!(event.body, Body::Reply(_) | Body::Call(_) | Body::Outcome(_)) {
            self.agent_last_at = event.at;
            self.ending.stop = None;
        }
    }

    fn time(&mut self, event: &Event) {
        let profile = &mut self.profile;
        let Some(at) = event.at else { return profile.untimed += 1 };
        profile.started_at = Some(profile.started_at.map_or(at, |start| start.min(at)));
        profile.ended_at = profile.ended_at.max(Some(at));
        if event.subagent.is_none() {
            profile.active_s += seconds(self.clock, event.at).unwrap_or(0.0).min(LONGEST_ACTIVE_GAP_S);
            self.clock = self.clock.max(event.at);
        }
    }

    fn look_for_secrets(&mut self, event: &Event) {
        let mut kinds = Vec::new();
        let mut scan = |text: &str| kinds.extend(secrets::find(text).iter().filter(|it| it.is_sure).map(|it| it.kind));
        match &event.body {
            Body::Prompt(text) | Body::SlashCommand(text) | Body::Injected(text) => scan(text),
            Body::Reply(text) | Body::Reasoning(text) => scan(text),
            Body::Call(call) => call.input.for_each_text(&mut scan),
            Body::Outcome(outcome) => scan(outcome.output),
            _ => {}
        }
        if !kinds.is_empty() {
            self.profile.secrets.add(event.id);
            self.profile.secret_kinds.extend(kinds.into_iter().map(String::from));
        }
    }

    fn converse(&mut self, event: &Event) {
        let (profile, ending) = (&mut self.profile, &mut self.ending);
        let pushback = (profile.prompts.0 > 0).then(|| Pushback::of(&event.body)).flatten();
        if pushback.is_some() && !std::mem::replace(&mut self.round.is_rejected, true) {
            profile.rejected_rounds.add(event.id);
        }
        match event.body {
            Body::Prompt(text) => self.prompt(text, event, pushback.is_some()),
            Body::SlashCommand(line) => drop(self.first_slash_command.get_or_insert_with(|| line.into())),
            Body::Reply(text) => {
                profile.replies.add(event.id);
                ending.reply = Some((closing(text).into(), event.id.into()));
            }
            Body::Interrupt => {
                profile.interruptions.add(event.id);
                ending.stop = Some(event.id.into());
            }
            Body::ProviderError(text) => {
                profile.provider_errors.add(event.id);
                ending.stop = cues::USAGE_LIMIT.is_in(text).then(|| event.id.into()).or(ending.stop.take());
            }
            Body::Denial => profile.denials.add(event.id),
            Body::Compaction => profile.compactions.add(event.id),
            _ => {}
        }
    }

    fn prompt(&mut self, text: &str, event: &Event, rejects: bool) {
        let (profile, start) = (&mut self.profile, opening(text));
        let is_later = profile.prompts.0 > 0;
        if !is_later {
            profile.first_prompt = Some(About::prompt_as_kept(text));
            (profile.first_prompt_chars, self.first_prompt_at) = (text.chars().count() as u64, event.at);
        }
        profile.prompts.add(event.id);
        self.round = Round::default();
        if rejects {
            profile.corrections.add(event.id);
        }
        let approves = is_later && cues::APPROVAL.is_in(start);
        self.ending =
            Ending { judgement: (rejects || approves).then(|| (!rejects, event.id.into())), ..Ending::default() };
        self.reply_gaps.extend(seconds(self.agent_last_at.take(), event.at).map(|gap| gap.min(LONGEST_REPLY_GAP_S)));
    }

    fn spend(&mut self, spend: &Spend, event: &Event) {
        let (profile, model) = (&mut self.profile, spend.model.unwrap_or_default());
        if !self.known_prices.contains_key(model) {
            self.known_prices.insert(model.into(), self.prices.nearest(model));
            profile.models.extend(spend.model.map(String::from));
        }
        let spending = &mut profile.spending;
        spending.add_credits(spend.credits);
        if spend.usage.total() == 0 {
            return;
        }
        let listed = self.known_prices[model].map(|(price, basis)| (price.cost(&spend.usage, spend.requests), basis));
        let embedded = spend.cost_usd.map(|dollars| (dollars, Basis::Embedded));
        let (dollars, basis) = listed.or(embedded).unwrap_or((0.0, Basis::Unpriced));
        let by_mode = [embedded.or(listed), listed, embedded];
        spending.add_by_mode(by_mode.map(|cost| cost.map_or((0.0, true), |(dollars, _)| (dollars, false))));
        spending.usage += spend.usage;
        spending.dollars += dollars;
        spending.bases.insert(basis);
        spending.responses.add(event.id);
    }

    fn call(&mut self, call: &Call, event: &Event) {
        let (profile, is_main) = (&mut self.profile, event.subagent.is_none());
        let command = if let Action::Command(command) = &call.action { Some(command) } else { None };
        let program = command.and_then(|command| cues::program(command));
        profile.tools.entry(call.name.into()).or_default().0 += 1;
        program.iter().for_each(|program| profile.programs.entry(program.clone()).or_default().0 += 1);
        if command.is_some_and(|command| cues::is_destructive(command)) {
            profile.destructive.add(event.id);
        }
        if is_main {
            profile.calls.add(event.id);
            command.inspect(|_| profile.commands.add(event.id));
            self.ending.reply = None;
            let (habits, round, action) = (&mut profile.habits, &mut self.round, &call.action);
            let (is_edit, is_seen) = (matches!(action, Action::Edit { .. }), round.reads.follow(action));
            let delegates = matches!(action, Action::Delegate { .. });
            *habits.tools.entry(call.tool().into()).or_default() += 1;
            for language in action.paths().iter().filter_map(|path| cues::language(path)) {
                *habits.languages.entry(language.into()).or_default() += 1;
            }
            habits.edits += u64::from(is_edit);
            habits.careful_edits += u64::from(is_edit && is_seen);
            habits.delegating_rounds += u64::from(delegates && !round.has_delegated && profile.prompts.0 > 0);
            round.has_delegated |= delegates;
        }
        let open = OpenCall {
            event: event.id.into(),
            at: event.at,
            turns: profile.prompts.0,
            is_main,
            tool: call.name.into(),
            program,
            action: call.action.clone(),
        };
        let unanswered = if call.id.is_empty() { Some(open) } else { self.open_calls.insert(call.id.into(), open) };
        unanswered.into_iter().for_each(|call| self.settle(call, None));
    }

    fn outcome(&mut self, outcome: &Outcome, event: &Event) {
        let (profile, call) = (&mut self.profile, self.open_calls.remove(outcome.call_id));
        if event.subagent.is_none() {
            profile.results += 1;
            profile.unlinked_results += u64::from(call.is_none());
            profile.ended_in_error = Some((outcome.failed, event.id.into()));
            if outcome.failed {
                profile.errors.add(event.id);
                self.error_streak.add(event.id);
            } else {
                self.error_streak = Tally::default();
            }
            if self.error_streak.0 > profile.longest_error_streak.0 {
                profile.longest_error_streak = self.error_streak.clone();
            }
        }
        call.into_iter().for_each(|call| self.settle(call, Some((outcome, event.id))));
    }

    /// With no outcome in the log, an edit or a read is taken to have happened, and a command proves nothing.
    fn settle(&mut self, call: OpenCall, outcome: Option<(&Outcome, &str)>) {
        let (profile, failed) = (&mut self.profile, outcome.is_some_and(|(outcome, _)| outcome.failed));
        if failed {
            profile.tools.entry(call.tool).or_default().1 += 1;
            call.program.into_iter().for_each(|program| profile.programs.entry(program).or_default().1 += 1);
        }
        match call.action {
            Action::Command(command) if call.is_main => {
                let command = cues::unquoted(&command);
                let shows = |cue: &Cue| outcome.is_some_and(|(outcome, _)| cue.is_in(outcome.output));
                if cues::is_validation(&command) {
                    // A pipe hides the exit code.
                    let passed = !(failed || command.contains('|') && shows(&cues::FAILURE));
                    profile.validations.add(&call.event);
                    profile.validated = outcome.map(|(_, id)| (passed, id.into())).or(profile.validated.take());
                }
                let commits = cues::COMMIT.is_in(&command) && !cues::NO_WORK.is_in(&command);
                if commits && (outcome.is_some() && !failed || shows(&cues::COMMITTED)) {
                    profile.commits.add(&call.event);
                }
            }
            Action::Read(path) if call.is_main && !failed => self.read.extend(path),
            Action::Edit { paths, lines } if !failed => {
                profile.edits.add(&call.event);
                profile.edited_lines += lines;
                if paths.iter().any(|path| self.edited.contains_key(path)) {
                    profile.repeated_edits.add(&call.event);
                }
                for path in paths {
                    self.edited.entry(path).or_insert_with(|| call.event.clone());
                }
                if call.is_main && profile.first_edit.is_none() {
                    let after_s = seconds(self.first_prompt_at, call.at);
                    profile.first_edit = Some(FirstEdit { event: call.event, after_s, after_turns: call.turns });
                }
            }
            _ => {}
        }
    }

    pub fn finish(mut self, about: &About) -> Profile {
        let unanswered = BTreeMap::from_iter(std::mem::take(&mut self.open_calls));
        unanswered.into_values().for_each(|call| self.settle(call, None));
        let Self { mut profile, mut reply_gaps, .. } = self;

        let cwd = Path::new(about.cwd.as_deref().unwrap_or_default());
        let edited = BTreeMap::from_iter(self.edited.iter().map(|(path, event)| (resolve(cwd, path), event)));
        let read = HashSet::from_iter(self.read.iter().map(|path| resolve(cwd, path)));
        (profile.files_touched, profile.files_read) = (edited.len() as u64, read.len() as u64);
        profile.edits_outside = cwd.is_absolute().then(|| {
            let mut outside = Tally::default();
            edited.iter().filter(|(path, _)| !path.starts_with(cwd)).for_each(|(_, event)| outside.add(event));
            outside
        });
        profile.edited_paths = edited.into_keys().collect();
        profile.language = commonest_language(self.edited.keys()).or(commonest_language(self.read.iter()));

        reply_gaps.sort_by(f64::total_cmp);
        let middle = reply_gaps.get(reply_gaps.len() / 2);
        profile.reply_latency_s = middle.map(|upper| upper.midpoint(reply_gaps[(reply_gaps.len() - 1) / 2]));
        profile.first_prompt = profile.first_prompt.take().or(self.first_slash_command);
        (profile.status, profile.work) = (guesses::status(&profile, &self.ending), guesses::work(&profile));
        if about.is_subagent {
            // Its prompts are another agent's.
            (profile.prompts, profile.corrections, profile.rejected_rounds, profile.reply_latency_s) =
                Default::default();
        }
        profile
    }
}

fn seconds(from: Option<Timestamp>, to: Option<Timestamp>) -> Option<f64> {
    Some(to?.duration_since(from?).as_secs_f64().max(0.0))
}

fn resolve(cwd: &Path, path: &str) -> PathBuf {
    let mut resolved = PathBuf::new();
    for part in cwd.join(path).components() {
        if part != Component::ParentDir || !resolved.pop() {
            resolved.push(part);
        }
    }
    resolved
}

fn commonest_language<'p>(paths: impl Iterator<Item = &'p String>) -> Option<String> {
    let mut counts = BTreeMap::<_, u32>::new();
    paths.filter_map(|path| cues::language(path)).for_each(|language| *counts.entry(language).or_default() += 1);
    counts.into_iter().max_by_key(|(_, count)| *count).map(|(language, _)| language.into())
}
