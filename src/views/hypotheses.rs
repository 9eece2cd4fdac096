use retro_learning::hypotheses::community::{Parcel, Verification};
use retro_learning::hypotheses::{Finding, Findings};
use retro_reports::Table;
use retro_reports::figures::or_unknown;

use super::paragraphs;
use crate::output::table;

pub fn findings(findings: &Findings) -> String {
    let row = |Finding { hypothesis, test, .. }: &Finding| {
        let ([with, without], mark) = (test.fractions(), if hypothesis.is_proposed { " (proposed)" } else { "" });
        [
            format!("{}{mark}", hypothesis.id),
            with,
            without,
            test.odds(),
            format!("{:.3}", test.q_value),
            test.in_words().into(),
        ]
    };
    if findings.sessions == 0 {
        return "This project has no sessions. Name another with --dir, or take all with --all-projects.".into();
    }
    let headings = ["HYPOTHESIS", ">REJECTED WITH IT", ">WITHOUT", ">ODDS RATIO", ">Q", "VERDICT"];
    paragraphs([table(&Table::new(headings, findings.hypotheses.iter().map(row))), findings.summary()])
}

pub fn standing(it: &Verification) -> &'static str {
    match &it.test {
        None => "not checkable: it exists only as code",
        Some(_) if it.replicates => "replicates",
        Some(test) if test.significant => "the opposite",
        Some(test) => test.in_words(),
    }
}

pub fn verifications(all: &[Verification]) -> String {
    let row = |it: &Verification| {
        let (theirs, ours) =
            (or_unknown(it.community_or, |odds| format!("{odds:.2}")), or_unknown(it.test.as_ref(), |it| it.odds()));
        [it.hypothesis_id.clone(), theirs, ours, standing(it).into()]
    };
    table(&Table::new(["HYPOTHESIS", ">THEIR ODDS RATIO", ">YOURS", "VERDICT"], all.iter().map(row)))
}

pub fn parcel(Parcel { repository, author, branch, title, body, files }: &Parcel) -> String {
    let files = files.iter().map(|(path, content)| format!("----- {path}\n{}", content.trim_end()));
    let request = format!(
        "----- A pull request to {repository}, by {author}, from the branch {branch} of a fork\n{title}\n{body}"
    );
    paragraphs(files.chain([request]))
}
