//! Mining, memory, the playbook, hypotheses and skills, through the binary, against a scripted model.

mod community;
mod daemon;
mod evaluating;
mod hypotheses;
mod memory;
mod mining;
mod playbook;
mod skills;

use retro_test_support::*;
use serde_json::{Value, json};

/// Its repository is in a temporary folder, whose sessions would be excluded.
fn project() -> World {
    let world = World::empty();
    world.write(CONFIG, "disabled_rules = ['builtin.temp-dir']\n");
    world
}

/// A session in the repository `calc`.
fn session(world: &World, id: &str) -> Log {
    Log::claude(id).in_folder(world.path("calc").to_str().unwrap())
}

/// One in which the user corrects the agent, with `No, {wish}`.
fn corrected(world: &World, id: &str, wish: &str) -> Log {
    let log = session(world, id).user("Add a parser").edits("src/parse.py").says("I added it.");
    log.user(&format!("No, {wish}")).edits("src/parse.py").says("Changed.")
}

/// What the user has said, in the last message of a request.
fn said(request: &Request) -> &str {
    text(&list(&request.body["messages"]).last().unwrap()["content"])
}

fn is_for(request: &Request, schema: &str) -> bool {
    request.body["response_format"]["json_schema"]["name"] == schema
}

/// A reflector that makes an insight of each correction, and a curator that makes a rule of each insight. The rule
/// goes in the section that is named before a `/`, and cites no session.
fn parrot(request: &Request) -> Reply {
    let between =
        |from: &'static str, to| said(request).split(from).skip(1).map(move |it| it.split(to).next().unwrap());
    let answer = if is_for(request, "reflection") {
        json!({"insights": Value::from_iter(between("User: \"No, ", "\"").map(|wish| json!({"instruction": wish})))})
    } else {
        let add = |wish: &str| {
            let (section, content) = wish.split_once('/').unwrap_or(("CODING_PATTERNS", wish));
            json!({"type": "ADD", "section": section, "content": content})
        };
        json!({"operations": Value::from_iter(between("Do: ", " Why:").map(add))})
    };
    Reply::Says(answer.to_string())
}

fn with_parrot(world: &World) -> Model {
    let model = Model::start(parrot);
    world.advised_by(&model);
    model
}

fn json_in(world: &World, path: &str) -> Value {
    serde_json::from_str(&world.read(path)).unwrap()
}

fn each<'a>(items: &'a Value, key: &str) -> Vec<&'a str> {
    list(items).iter().map(|item| text(&item[key])).collect()
}
