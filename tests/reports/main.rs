//! The dashboard, wrapped and blast radius, through the binary. `tests/browser` has what needs a browser.

mod blast;
mod dashboard;
mod wrapped;

use retro_test_support::*;
use serde_json::{Value, json};

const SECRET: &str = concat!("ghp_", "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8");

fn each(items: &Value, key: &str) -> Value {
    list(items).iter().map(|item| item[key].clone()).collect()
}
