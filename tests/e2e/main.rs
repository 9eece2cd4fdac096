//! End-to-end tests: the real binary, git and Docker, with a cleared environment and a scratch home.

mod authoring;
mod bad_input;
mod engines;
mod environments;
mod fairness;
mod gateway;
mod main_job;
mod repositories;
mod resuming;
mod runners;
mod sandbox;
mod scoring;
mod selection;
mod spending;
mod toolboxes;
mod validation;
mod verdict;
