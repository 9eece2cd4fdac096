use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Action, Json, Mark};
use crate::Usage;

/// One thing that happened in a session.
pub struct Event<'a> {
    pub id: &'a str,
    pub parent: Option<&'a str>,
    pub at: Option<Timestamp>,
    /// The name of its file in the session's raw folder.
    pub file: &'a str,
    pub line: u64,
    pub mark: Option<Mark>,
    /// Whose it is, if it is not of the main conversation.
    pub subagent: Option<&'a str>,
    pub body: Body<'a>,
}

pub enum Body<'a> {
    /// What a person typed, or a subagent's brief.
    Prompt(&'a str),
    SlashCommand(&'a str),
    /// Text that the host put in the user's mouth.
    Injected(&'a str),
    Reply(&'a str),
    Reasoning(&'a str),
    Call(Call<'a>),
    Outcome(Outcome<'a>),
    Spend(Spend<'a>),
    Interrupt,
    /// The user refused a tool.
    Denial,
    ProviderError(&'a str),
    Compaction,
    /// Something that only has a name.
    Note(Kind, &'a str),
    /// A row of a type that the reader does not know, with that type.
    Unknown(&'a str, Json<'a>),
}

pub struct Call<'a> {
    pub id: &'a str,
    pub name: &'a str,
    pub input: Json<'a>,
    pub action: Action,
}

#[derive(Default)]
pub struct Outcome<'a> {
    pub call_id: &'a str,
    /// The name and kind of its call, if the log has that.
    pub call: Option<(&'a str, Kind)>,
    pub output: &'a str,
    pub failed: bool,
    pub exit_code: Option<i64>,
    /// What the file held that it edited, where the host logs that.
    pub file_before: Option<&'a str>,
}

/// What some model requests used. No token is in two of these.
#[derive(Default)]
pub struct Spend<'a> {
    pub model: Option<&'a str>,
    pub usage: Usage,
    pub requests: u64,
    /// The cost that the host wrote down.
    pub cost_usd: Option<f64>,
    /// Copilot's premium requests.
    pub credits: Option<f64>,
}

/// The `event_type` of a normalized event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Message,
    Reasoning,
    ToolCall,
    ToolResult,
    FileRead,
    FileEdit,
    Command,
    Error,
    SessionStart,
    SessionEnd,
    SubagentStart,
    SubagentEnd,
    Compaction,
    Permission,
    Attachment,
    Usage,
    Lifecycle,
    Metadata,
    Unknown,
}

impl Body<'_> {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Prompt(_) | Self::Injected(_) | Self::Reply(_) => Kind::Message,
            Self::SlashCommand(_) | Self::Interrupt => Kind::Lifecycle,
            Self::Reasoning(_) => Kind::Reasoning,
            Self::Call(call) => call.action.kind(),
            Self::Outcome(outcome) => match outcome.call {
                None | Some((_, Kind::ToolCall)) => Kind::ToolResult,
                Some((_, Kind::SubagentStart)) => Kind::SubagentEnd,
                Some((_, kind)) => kind,
            },
            Self::Spend(_) => Kind::Usage,
            Self::Denial => Kind::Permission,
            Self::ProviderError(_) => Kind::Error,
            Self::Compaction => Kind::Compaction,
            Self::Note(kind, _) => *kind,
            Self::Unknown(..) => Kind::Unknown,
        }
    }
}

/// What a log says of its session as a whole.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct About {
    pub title: Option<String>,
    pub first_prompt: Option<String>,
    pub cwd: Option<String>,
    pub branch: Option<String>,
    pub commit: Option<String>,
    pub remote_url: Option<String>,
    pub client: Option<String>,
    pub interactive: Option<bool>,
    pub is_subagent: bool,
    /// The session whose subagent this is.
    pub parent: Option<String>,
    /// The session that this one may have copied history from.
    pub forked_from: Option<String>,
    /// The first time in the log. Copied history keeps its times, but comes after that.
    pub born: Option<Timestamp>,
    /// What the host told the model of the work tree at the start.
    #[serde(skip)]
    pub opening_status: Option<String>,
}

impl About {
    pub fn prompt_as_kept(prompt: &str) -> String {
        const LONGEST: usize = 2000;
        prompt.chars().take(LONGEST).collect()
    }
}
