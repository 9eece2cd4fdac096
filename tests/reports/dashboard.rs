use crate::*;

fn site_has(world: &World, part: &str) -> bool {
    files_in(&world.path("site")).iter().any(|file| world.read(file).contains(part))
}

#[test]
fn each_cost_mode_has_its_own_sum() {
    let world = World::empty();
    let mut billed = chat("billed", CWD, "Add a parser");
    billed.rows[1]["costUSD"] = json!(2.0);
    billed.save(&world);
    chat("unbilled", CWD, "Add a printer").save(&world);
    world.retro("sync").ok();
    let listed = values(&world, "claude-code unbilled")["usage.cost_usd"].as_f64().unwrap();
    for (mode, cost, priced) in [("auto", 2.0 + listed, 2), ("calculate", 2.0 * listed, 2), ("display", 2.0, 1)] {
        let view = world.retro(&format!("dashboard view --days 0 --json --mode {mode}")).json();
        assert_includes(&view["figures"], json!({"cost_usd": cost, "priced_sessions": priced}));
    }
    world.retro("dashboard build --mode display --out site").ok();
    assert_has(&world.read("site/all-time.html"), "known for 1 of 2");
}

#[test]
fn the_site_has_no_secret_and_loses_the_transcript_of_a_session_that_is_excluded() {
    let world = World::empty();
    Log::claude("one").user(&format!("Log in with {SECRET}")).says("The merger is off").save(&world);
    world.retro("sync").ok();
    world.retro("dashboard build --out site").ok();
    assert!(site_has(&world, "The merger is off") && !site_has(&world, SECRET));

    // A page that was lost is made again.
    std::fs::remove_file(world.path("site/index.html")).unwrap();
    world.retro("sessions tag one ignore").ok();
    world.retro("dashboard build --out site").ok();
    assert!(world.path("site/index.html").exists() && !site_has(&world, "The merger is off"));
}

#[test]
fn a_folder_with_other_files_is_left_alone() {
    let world = World::empty();
    world.write("site/index.html", "mine");
    world.retro("dashboard build --out site").fails("has other files", "--out");
    assert_eq!(world.read("site/index.html"), "mine");
}

#[test]
fn a_batch_builds_it() {
    let world = World::empty();
    world.set("RETRO_DASHBOARD_DIR", world.path("site").to_str().unwrap());
    chat("one", CWD, "Add a parser").save(&world);
    world.batch("[steps.sync]\ndo = 'sync'\n[steps.show]\ndo = 'dashboard'\n").ok();
    assert!(site_has(&world, "Add a parser"));
}
