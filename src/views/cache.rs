use std::collections::BTreeSet;

use indicatif::DecimalBytes;
use retro_batch::upkeep::Survey;
use retro_orchestrator::cache::Tally;
use retro_reports::Table;
use retro_reports::figures::or_unknown;

use crate::output::table;

/// `removal` is the start of the sentence about the garbage.
pub fn survey(Survey { data, cache, garbage, .. }: &Survey, removal: &str) -> String {
    let columns = [data, cache, garbage];
    let cell = |tally: &Tally| format!("{} in {}", DecimalBytes(tally.bytes), tally.count);
    let row = |class: &&str| {
        [class.to_string()]
            .into_iter()
            .chain(columns.map(|it| or_unknown(it.get(class).filter(|it| it.count > 0), cell)))
    };
    let classes =
        BTreeSet::from_iter(columns.into_iter().flatten().filter(|(_, tally)| tally.count > 0).map(|(class, _)| class));
    let [data, cache, garbage] = columns.map(|column| DecimalBytes(column.values().map(|tally| tally.bytes).sum()));
    let table = table(&Table::new(["WHAT", ">DATA", ">CACHE", ">UNNEEDED"], classes.into_iter().map(row)));
    format!("{table}\n\n{removal} {garbage}, leaving {data} of data and {cache} of cache.")
}
