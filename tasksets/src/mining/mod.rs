//! Chooses the commits that are worth trying as tasks.

mod gates;
mod paths;
mod sampling;
mod source;

pub use gates::{Gates, Scan, scan};
pub use sampling::{DropReason, Dropped, Sample, Sampling, Strategy};
pub use source::{Label, Rejected, Source, SourceKind};
