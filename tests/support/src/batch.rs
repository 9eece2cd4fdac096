//! Batches in a world.

use std::process::Child;

use serde_json::{Value, json};

use crate::*;

pub const CONFIG: &str = "home/.config/retro/config.toml";
pub const NIGHT: &str = "jobs run night.toml";

impl World {
    pub fn batch(&self, text: &str) -> Ran {
        self.write("night.toml", text);
        self.retro(NIGHT)
    }

    /// Returns once the step `wait`, which waits for a file named `go`, is running.
    pub fn start_waiting(&self, more: &str) -> Child {
        let wait = "[steps.wait]\ncommand = 'echo $$ > pid; echo waiting; until [ -e go ]; do sleep 0.05; done'";
        self.write("night.toml", format!("{more}\n{wait}"));
        let child = self.start(NIGHT);
        wait_for(|| {
            (self.path("pid").exists() && self.last_run()["active"] == json!(["command/night/wait"])).then_some(())
        });
        child
    }

    /// Each reply of the model `own` costs $1: it has 1,000 cached tokens, and the others are free.
    pub fn dollar_a_reply(&self) -> Model {
        let model = Model::start(|_| Reply::Says("Hello.".into()));
        self.connect(&model);
        self.write(CONFIG, "[prices.own]\ninput = 0\noutput = 0\ncache_read = 1000\n");
        model
    }

    /// With one task, on an image that a build makes, and a batch in which a model's agent tries it.
    pub fn with_built_image() -> (Self, Model) {
        let world = Self::with_bug();
        world.commit_fix(&[("tests/test_add.py", &format!("open('/opt/mark')\n{TEST_ADD}"))]);
        let (image, install) =
            (docker(&["inspect", "--format", "{{.Id}}", &IMAGE]), ["sh", "-c", "date +%N > /opt/mark"]);
        world.write(
            "env.json",
            json!({"workdir": "/work/app", "image": image, "install": [install], "smoke": [["true"]]}).to_string(),
        );
        world.caller("mine", &["own"], "ask(); solve()");
        let steps = calc_steps("agents = ['mine.json', 'oracle']");
        world.write(
            "night.toml",
            steps.replace(&format!("base_image = '{}'", *IMAGE), "environment_config = 'env.json'"),
        );
        let model = world.dollar_a_reply();
        (world, model)
    }

    pub fn task_image(&self) -> String {
        text(&self.show()["tasks"][0]["image"]).into()
    }

    /// With the layers on top of it.
    pub fn remove_task_image(&self) {
        let id = self.task_image();
        let parent_of = |image: &&str| docker(&["inspect", "--format", "{{.Parent}}", image]) == id;
        let layers = docker(&[
            "images",
            "--quiet",
            "--filter",
            &format!("since={id}"),
            "--filter",
            "label=retro.archive=shared",
        ]);
        layers.lines().filter(parent_of).for_each(|layer| drop(docker(&["rmi", "--force", layer])));
        docker(&["rmi", "--force", &id]);
    }

    /// The ids of all the archive's containers.
    pub fn containers(&self) -> String {
        let root = self.path("archive").canonicalize().unwrap();
        let id = retro_store::Digest::of(self.read("archive/store/id") + root.to_str().unwrap()).prefix(16);
        docker(&["ps", "-aq", "--filter", &format!("label=retro.archive={id}")])
    }
}

/// From the repository `calc` to `report.json`.
pub fn calc_steps(run: &str) -> String {
    format!(
        "[steps.select]\ndo = 'select'\ntaskset = 'calc'\nrepos = 'calc'\nbase_image = '{}'\n\
         [steps.build]\ndo = 'build'\ntaskset = 'calc'\n\
         [steps.run]\ndo = 'run'\ntaskset = 'calc'\n{run}\n\
         [steps.report]\ndo = 'report'\ntaskset = 'calc'\noutput = 'report.json'\n",
        *IMAGE
    )
}

/// `name status` of each step, from the JSON of a batch.
pub fn statuses(ran: &Ran) -> String {
    let shown: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{}", ran.stderr));
    Vec::from_iter(list(&shown["steps"]).iter().map(|it| format!("{} {}", text(&it["name"]), text(&it["status"]))))
        .join(", ")
}

/// A second archive on the same shared cache gets the same report, and can use the image that the first one built.
/// `as_reader` takes away the right to write.
pub fn check_sharing(world: &World, model: &Model, as_reader: impl Fn()) {
    world.set("RETRO_SHARED_CACHE_ACCESS", "read-write");
    let first = world.retro(NIGHT).ok();
    assert!(!first.stderr.contains("warning"), "{}", first.stderr);
    let (report, image) = (world.read("report.json"), world.task_image());
    world.remove_task_image();

    as_reader();
    let engine = FakeEngine::start(|_, _| None);
    world.set("DOCKER_HOST", &engine.url);
    world.set("RETRO_ROOT", world.path("second").to_str().unwrap());
    world.set("OPENAI_API_KEY", "");
    assert_eq!(world.retro(NIGHT).ok().finished_jobs(), [""; 0]);
    assert_eq!((world.read("report.json"), model.requests().len()), (report, 1));
    assert!(engine.requests().iter().all(|request| request.starts_with("GET")), "{:?}", engine.requests());

    let ran = world.run(&format!("{} --json", world.agent("new", &format!("test -e /opt/mark && {SOLVE}"))));
    assert!(ran.finished_jobs().iter().all(|job| job.contains("/new/")), "{}", ran.stderr);
    assert_eq!((&ran.json()["agents"][2]["benchmark_score"], world.task_image()), (&json!(1.0), image));
    world.retro("cache verify").ok();
    world.remove_task_image();
}
