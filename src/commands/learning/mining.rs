//! `retro methods` and `retro mine`.

use anyhow::Result;
use retro_learning::mining::{FILTERS, METHODS, Mining, Selector};
use serde_json::json;

use super::Context;
use crate::cli::Global;
use crate::cli::learning::{self as flags, Mine};
use crate::commands::archive::name_problems;
use crate::views::learning as views;
use crate::{Exit, output};

pub fn list(global: &Global) -> Result<Exit> {
    global.print(&json!({"methods": METHODS, "filters": FILTERS}), |_| views::methods())
}

impl Context<'_> {
    pub(super) async fn mine(&self, Mine { host, id, how }: Mine) -> Result<Exit> {
        let mining = self.mining(&host, &id, how)?;
        let harvest = self.run(async |plan| mining.run(plan).await).await?;
        self.global.print(&harvest, |harvest| views::harvest(harvest, mining.selector.id.is_some()))?;
        name_problems("Failed:", &harvest.failures);
        Ok(Exit::done_if(harvest.failures.is_empty()))
    }

    pub fn mining(&self, host: &str, id: &str, how: flags::Mining) -> Result<Mining> {
        let (adviser, mut methods) = (self.adviser(), Vec::new());
        let has = |names: &[String], name: &str| names.iter().any(|it| it.eq_ignore_ascii_case(name));
        for method in METHODS.iter().filter(|method| has(&how.methods, method.name) || has(&how.methods, "all")) {
            match method.obstacle(&adviser) {
                None => methods.push(method),
                Some(obstacle) if has(&how.methods, method.name) => return Err(obstacle),
                Some(obstacle) => output::note(format!("Passed over: {}", output::first_line(&obstacle.to_string()))),
            }
        }
        let unless_any = |word: &str| Some(word.trim().to_owned()).filter(|word| word != "*");
        Ok(Mining {
            selector: Selector { host: unless_any(host), id: unless_any(id), with_excluded: how.include_excluded },
            filters: FILTERS.iter().filter(|filter| has(&how.filters, filter.name)).collect(),
            preferences: self.settings.preferences()?,
            methods,
            adviser,
        })
    }
}
