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
        r"|\b(?:i|we|my \w+) (?:\w+ ){1,4}the wrong\b|\bnot (?:bad|your fault|urgent|an? (?:problem|priority|big|blocker)|needed|necessary|important)|\bunrelated to [^.,:]*|\bmy (?:own )?(?:mistake|bad)|\bnothing to do with your|\b(?:doesn't|no longer) \w+ any ?more"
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
        r"|\bthe wrong \w|CLAUSEwrong \w|\bthe opposite of|\bmade (?:it|things) worse|\bworse than before|\breject(?:ing|ed)? (?:this|that|it)\b"
        r"|CLAUSE(?:that|this|it|none of (?:that|this)|that \w+(?: \w+)?) (?:just |still )?(?:broke|breaks|doesn't|didn't|does not|did not|won't|was necessary)"
        r"|\b(?:doesn't|didn't|does not|did not) (?:\w+ly |quite |even )?(?:work|help|compile|build|solve|fix)|\bi (?:don't|do not) (?:like|want) (?:this|that|it|the|how|what|any)"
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
        r"|\bstart (?:over|again)\b|CLAUSEtry again\b|\bi want (?:\S+ ){1,3}back\b|\b(?:ctrl|cmd).z\b|\bwhat(?:ever)? (?:you|u) (?:just )?did\b.*\b(?:now|turned|broke)"
        r"|CLAUSE(?:remove|delete|drop|rewrite|reword|reverse|redo|withdraw|get rid of|take|rip) (?:it|that|this|them|those)(?:\W*$|[,.!]| (?:back|out|and|with|edit|change)\b)"
        r"|(?:CLAUSE|\blet's )(?:fix|abandon|kill|lose|ditch|reverse|throw away) [^.!?\n]*\b(?:you|u)(?: just)? (?:\w+ed|wrote|made|put|did)\b"
        r"|\b(?:a different|another|the other) (?:problem|question|issue)\b.*\b(?:ticket|asked|about)|\bwould you mind not\b"
        r"|^\W*(?:please )?(?:don't|do not) (?:just |ever )?(?:skip|disable|delete|remove|comment|hard.?code|mock|swallow|rewrite|rename|guess|invent)\b"
        r"|^\W*(?:that|this)(?:'s| is) ?(?:n't|not) (?:even |an? |the )?\w"
        // Dismay.
        r"|\b(?:absolutely not|what were you thinking|did you even|you have no business|seriously\?|not a fan|i disagree|who asked|nobody wanted)"
        r"|\b(?:nothing like|not gonna|not an? (?:fix|solution)|never (?:ok|acceptable)|makes no sense|on your part|it (?:all )?backwards|yeah no)\b"
        r"|\b(?:liked|preferred) (?:it|the \w+) (?:better|before|more)|\bnone of (?:that|this|those|these) (?:was|is|were|works)|\bcan't accept\b"
        r"|\b(?:was|were|worked|compiled|passed|ran) (?:fine |ok |\w+ing |\w+ )?(?:before|until) (?:you|u)\b|\bshould have (?:stayed|been|used|left|kept)"
        r"|\b(?:is|are|was|that's|it's) (?:misleading|inaccurate|swapped|reversed|inverted|unsafe|unnecessary|pointless|made up|hallucinated)\b"
        r"|\b(?:you|u)(?:'ve| have)? (?:said|claimed|promised) [^.!?\n]*[.,] (?:but |they |it )";
    /// The agent's work, as what the message is about. That is rarely for a good reason, unless it says so.
    BLAME = r"CLAUSE(?:your|ur) \w|(?:CLAUSE|\bnone of )(?:the|that|this|those|these|whatever|what)(?: \S+){0,4} (?:you|u)(?: just)? "
        r"(?:\w+ed|wrote|made|put|gave|did|set|chose|drew|built|sent)\b|\b(?:after|since|thanks to|because of)(?: \w+ing)? your\b"
        r"|\bi (?:tried|ran|tested|applied) your\b|\b(?:u|omg you|lol you) (?:forgot|broke|\w{3,}ed)\b";
    GOODWILL = r"\b(?:works|worked|working (?:now|well)|pass(?:es|ed|ing)|green|held up|fixed|solved|(?:looks?|is|very|all|sounds?) good|great|nice|perfect|love|like (?:it|this|that|the)|thanks?(?: you)?[,.!]"
        r"|is (?:fine|right|correct|exactly|clear)|was (?:right|correct|spot)|did the trick|makes? sense|helped|helpful|your (?:call|choice|turn|pick))|\?\s*$";
}

/// Whether a prompt rejects the work before it. `tests/messages` has those that it is measured on.
pub fn rejects(prompt: &str) -> bool {
    let said = HARMLESS.blank_out(opening(prompt));
    REFUSAL.is_in(&said) && !ANSWER.is_in(opening(prompt))
        || CORRECTION.is_in(&said)
        || BLAME.is_in(&said) && !GOODWILL.is_in(&said)
}
