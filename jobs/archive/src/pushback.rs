//! What it means that the user rejected the agent's work. Signals, mining, the playbook and hypotheses all ask here.

use retro_agents::sessions::Body;
use serde::{Deserialize, Serialize};

use crate::cues::{cues, opening};

/// How the user rejected the round that was under way, or had just ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pushback {
    /// The next prompt says so.
    Correction,
    Interruption,
    /// A tool was refused.
    Denial,
}

impl Pushback {
    /// For an event of the main conversation that comes after its first prompt.
    pub fn of(body: &Body) -> Option<Self> {
        match body {
            Body::Prompt(text) => rejects(text).then_some(Self::Correction),
            Body::Interrupt => Some(Self::Interruption),
            Body::Denial => Some(Self::Denial),
            _ => None,
        }
    }
}

// CLAUSE is where a clause begins.
cues! {
    /// These hold the words of a rejection, and are none.
    HARMLESS = r#""[^"\n]*"|`[^`\n]*`|\bno,? (?:need|problems?|worries|rush|hurry|thanks?|more|objections?|idea|preference"#
        r"|changes? needed|complaints?|further|big deal|not (?:yet|now|for now))\b"
        r"|\b(?:nothing(?: is|'s)?|not|i was|i am|i'm|i got (?:it|that)|goes|go|went|what's|what is) wrong\b"
        r"|\bnot (?:bad|your fault)|\bmy (?:own )?(?:mistake|bad)|\bnothing to do with your|\b(?:doesn't|no longer) \w+ any ?more"
        r"|\byou(?:'re| are| were) (?:right|correct|done|finished)|\byou(?:'ve| have)? (?:nailed|fixed it|got it|saved|solved)"
        r"|\b(?:as|like|what|exactly what) (?:i|you) (?:asked|wanted|said|meant|suggested|had in mind)\b,|\bexactly what i"
        r"|\bstop (?:the|here|there|for|after|when|once|at)\b|\b(?:if|when|whether|unless|once|in case) [^.,;!?\n]*";
    REFUSAL = r"^\W*(?:(?:ok(?:ay)?|actually|wait|oh|hm+|uh+|um+|well|sorry|lol)\W+)*(?:no+|nope|nah)\b";
    /// After a refusal, these show that it answers a question.
    ANSWER = r"\b(?:thanks|thank you|thx|that's (?:all|it|fine|ok|everything)|is (?:fine|ok|enough|good)|it's fine|looks good|go ahead"
        r"|good question|for now|(?:doesn't|don't|do not|does not) (?:need|have|use|care|mind)|we (?:don't|do not|never|only|have)"
        r"|i (?:haven't|don't think|have not)|not (?:yet|needed|necessary)|carry on|keep going|all good)";
    CORRECTION = r"^\W*(?:wrong|incorrect|ugh+|argh+|whoa+|wtf|enough|bad|not (?:quite|that|this|like|there|those|even|what|the|good|ok))\b"
        r"|CLAUSE(?:stop|quit|abort|cancel)(?:\W*$|[,.!]| \w+ing\b| (?:that|this|it|stop)\b)"
        // A verdict on the work.
        r"|\b(?:is|are|was|were|looks?|seems?|reads?|that's|it's|they're|got (?:it|that|this|them))(?: (?:all|just|still|now|way|much|far|even|\w+ly))*"
        r" (?:wrong|incorrect|backwards?|worse|awful|terrible|horrible|ugly|useless|unreadable|unacceptable|nonsense|garbage|overkill"
        r"|invalid|off\b|a (?:mess|mistake|hack|regression)|over-?(?:engineered|complicated)|too (?:much|many|compl|verbose|clever|long|big))"
        r"|\b(?:that|this|it|which|these|those)(?:'s| is| was| are)? ?(?:n't|not) (?:right|correct|what|how|it\b|the (?:right|one|way|problem|fix|issue|bug)"
        r"|true|ok|good|acceptable|an? (?:fix|solution)|going to work|working)|\bnot (?:what i|acceptable|ok\b)"
        r"|\bthe wrong \w|CLAUSEwrong \w|\bthe opposite of|\bmade (?:it|things) worse|\bworse than before|\breject(?:ing|ed) (?:this|that|it)"
        r"|CLAUSE(?:that|this|it|none of (?:that|this)|that \w+(?: \w+)?) (?:just |still )?(?:broke|breaks|doesn't|didn't|does not|did not|won't|was necessary)"
        r"|\b(?:doesn't|didn't|does not|did not) (?:work|help|compile|build|solve|fix)|\bi (?:don't|do not) (?:like|want) (?:this|that|it|the|how|what|any)"
        r"|\bi (?:hate|can't (?:merge|accept|use|ship) (?:this|that))|\bsame (?:error|problem|failure|issue|bug|crash)\b"
        r"|\bstill (?:fail|broken|wrong|not |doesn't|isn't|won't|crash|the same|get|see|throw|red\b|happen|hang|error)"
        // What was asked for.
        r"|\bi(?: \w+ly| only| just| already)? (?:said|meant|told you|asked|wanted|never (?:asked|said))\b|\bwho (?:told|asked) you|\bnobody asked"
        r"|\bi (?:didn't|did not) (?:ask|say|want|mean|tell)|\bwhy (?:did|would|are|have|on earth \w+|the \w+ \w+) you\b"
        // What the agent did.
        r"|CLAUSEyou(?:'ve| have| had)?(?: (?:just|also|still|only|now|never|\w+ly))* (?:\w{3,}ed|broke|broken|forgot|forgotten|left|lost|made|put|took"
        r"|misunderstood|misread|overwrote|rewrote|wrote|threw|keep|kept|did|didn't|haven't|weren't|were|shouldn't|should (?:not )?have|got|ran|set)\b"
        r"|CLAUSEyou(?:'re| are)(?: (?:not|still|just|\w+ly))* (?:\w+ing|wrong)\b"
        r"|\b(?:your|you (?:just )?(?:\w+ed|wrote|gave|made|put))\b[^.!?\n]*\b(?:brok(?:e|en)|breaks|fails?|crash(?:es)?|throws?|leaks?|drops|skips"
        r"|ignores|deadlocks?|doesn't|does not|isn't|won't|never|instead of|introduce[sd]|caused)\b"
        r"|\b(?:since|after|before) your (?:last )?(?:change|edit|fix|patch|commit|refactor)"
        // Taking it back.
        r"|CLAUSE(?:undo|revert|roll ?back|redo|scrap|discard|scratch|back out)(?:\W*$|[,.!]| (?:that|this|it|those|these|them|all|everything|your|what|to|the last)\b)"
        r"|CLAUSE(?:put|change|set|turn|move|bring|roll|switch|give|get) (?:\S+ ){0,4}back\b|CLAUSEgo back to (?:the|what|how)"
        r"|CLAUSE(?:undo|revert|restore|remove|delete|drop|get rid of|take out) [^.!?\n]*\byou(?: just)? (?:\w+ed|wrote|made|put|did)\b"
        r"|\bstart (?:over|again)\b|CLAUSEtry again\b";
}

/// Whether a prompt rejects the work before it. `tests/messages` has those that it is measured on.
pub fn rejects(prompt: &str) -> bool {
    let said = HARMLESS.blank_out(opening(prompt));
    REFUSAL.is_in(&said) && !ANSWER.is_in(opening(prompt)) || CORRECTION.is_in(&said)
}
