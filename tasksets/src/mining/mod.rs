//! Chooses the commits that are worth trying as tasks.

mod gates;
pub(crate) mod paths;
mod sampling;
mod source;

pub use gates::{Gates, Scan, of_commits, scan};
pub use paths::{is_source, is_test};
pub use sampling::{DropReason, Dropped, Sample, Sampling, Strategy};
pub use source::{Label, Labels, PromptProvenance, Provenance, Rejected, Source, SourceKind, SourceName};
