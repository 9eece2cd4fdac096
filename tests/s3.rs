//! The shared cache on a real S3 server: `tests/scripts/s3.sh cargo test --test s3`.

use retro_test_support::*;

fn connect(world: &World, prefix: &str, who: &str) {
    world.set("AWS_ENDPOINT_URL", std::env::var("RETRO_TEST_S3").expect("run this suite through tests/scripts/s3.sh"));
    world.set("RETRO_SHARED_CACHE", format!("s3://retro/{prefix}"));
    world.set("AWS_ACCESS_KEY_ID", who);
    world.set("AWS_SECRET_ACCESS_KEY", format!("{who}-secret"));
}

#[test]
fn a_second_archive_gets_the_same_report_and_the_image_with_a_key_that_cannot_write() {
    let (world, model) = World::with_built_image();
    connect(&world, "builds", "writer");
    check_sharing(&world, &model, || connect(&world, "builds", "reader"));
}

#[test]
fn a_key_that_is_refused_is_named_and_the_run_goes_on() {
    let (world, steps) = (World::empty(), "[steps.a]\ncommand = 'touch a'\noutputs = 'a'\nshare = true");
    world.set("RETRO_SHARED_CACHE_ACCESS", "read-write");
    connect(&world, "refused", "stranger");
    assert_has(&world.batch(steps).ok().stderr, "failed, so the run goes on without it");
    connect(&world, "refused", "reader");
    assert_has(&world.batch(steps).ok().stderr, "refuses writes");
}
