//! Batches, the cache and retros, through the binary, with a cleared environment and a scratch home.

mod commands;
mod control;
mod file;
mod kills;
mod llm;
mod outages;
mod retros;
mod serve;
mod shared;
mod stages;
mod upkeep;
