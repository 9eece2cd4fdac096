//! End-to-end tests: the real binary, git and Docker, with a cleared environment and a scratch home.

mod bad_input;
mod gateway;
mod main_job;
mod resuming;
mod sandbox;
mod scoring;
mod selection;
mod spending;
mod toolboxes;
mod validation;
mod verdict;
