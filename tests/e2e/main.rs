//! End-to-end tests: the real binary, git and Docker, with a cleared environment and a scratch home.

mod bad_input;
mod main_job;
mod resuming;
mod sandbox;
mod scoring;
mod selection;
mod validation;
mod world;
