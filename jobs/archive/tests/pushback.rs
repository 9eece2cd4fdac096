//! The rule for rejections, against model-labelled messages. It was tuned on all but those that are held out.

use serde::Deserialize;

#[derive(Deserialize)]
struct Message {
    rejects: bool,
    text: String,
}

/// Precision and recall, and the messages that it gets wrong.
fn measure(lines: &str) -> (f64, f64, Vec<String>) {
    let messages = Vec::from_iter(lines.lines().map(|line| serde_json::from_str::<Message>(line).unwrap()));
    let count = |label, found| {
        messages.iter().filter(|it| (it.rejects, retro_archive::rejects(&it.text)) == (label, found)).count() as f64
    };
    let (hits, false_alarms, misses) = (count(true, true), count(false, true), count(true, false));
    let wrong = messages.iter().filter(|it| it.rejects != retro_archive::rejects(&it.text));
    (
        hits / (hits + false_alarms),
        hits / (hits + misses),
        wrong.map(|it| format!("{}: {}", it.rejects, it.text)).collect(),
    )
}

#[test]
fn the_tuning_messages_are_labelled_well() {
    let (precision, recall, wrong) =
        measure(concat!(include_str!("messages/tuning.jsonl"), include_str!("messages/more_tuning.jsonl")));
    println!("tuning: precision {precision:.3}, recall {recall:.3}");
    assert!(precision >= 0.9 && recall >= 0.9, "{wrong:#?}");
}

/// It shows no message, so that a failure does not tempt anyone to tune on them.
#[test]
fn the_held_out_half_is_labelled_well() {
    let (precision, recall, _) = measure(include_str!("messages/held_out.jsonl"));
    println!("held out: precision {precision:.3}, recall {recall:.3}");
    assert!(precision >= 0.85 && recall >= 0.85);
}

#[test]
fn a_word_alone_decides_nothing() {
    for text in ["no", "That’s wrong", "it doesnt work", "STOP"] {
        assert!(retro_archive::rejects(text), "{text}");
    }
    for text in ["add a restore command", "no need to", "now go on", "stop the server"] {
        assert!(!retro_archive::rejects(text), "{text}");
    }
}
