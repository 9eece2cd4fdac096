//! The session archive, through the binary, on logs that the tests write into a scratch home.

mod catalog;
mod counting;
mod extensions;
mod extract;
mod hooks;
mod hosts;
mod importing;
mod setup;
mod signals;
mod sources;
