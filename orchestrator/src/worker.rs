//! A job with its type erased, and the steps from its start to an output that can be cached.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::BoxFuture;
use retro_store::{Digest, Object, Store, canonical_json};
use serde::Serialize;
use serde_json::Value;

use crate::kept;
use crate::plan::{Output, Slot};
use crate::{Cost, Failure, Job, Spec, blocking};

/// The version of the text that is hashed into a key.
const KEY_FORMAT: u32 = 1;

/// An output, with what the cache needs of it.
pub(crate) struct Product {
    pub output: Output,
    pub json: String,
    pub objects: Vec<Object>,
}

trait AnyJob: Send + Sync {
    fn run<'a>(&'a self, store: &'a Store) -> BoxFuture<'a, Result<Product>>;
    fn revive(&self, json: String) -> Option<Product>;
}

impl<J: Job> AnyJob for J {
    fn run<'a>(&'a self, store: &'a Store) -> BoxFuture<'a, Result<Product>> {
        Box::pin(async move {
            let value = Job::run(self, store).await?;
            Ok(product::<J>(canonical_json(&value), value))
        })
    }

    fn revive(&self, json: String) -> Option<Product> {
        let value = serde_json::from_str(&json).ok().filter(|it| self.still_holds(it))?;
        Some(product::<J>(json, value))
    }
}

fn product<J: Job>(json: String, value: J::Output) -> Product {
    let objects = J::objects(&value);
    Product { output: Output { digest: Digest::of(&json), value: Arc::new(value) }, json, objects }
}

/// What a job's key was made from.
#[derive(Clone)]
pub(crate) struct Manifest {
    pub key: Digest,
    pub text: Arc<str>,
}

impl Manifest {
    pub fn new((kind, version): (&str, u32), spec: &Spec, inputs: &BTreeMap<&str, Digest>) -> Self {
        /// In the order of their names, as in all canonical JSON.
        #[derive(Serialize)]
        struct Fields<'a> {
            format: u32,
            inputs: &'a BTreeMap<&'a str, Digest>,
            kind: &'a str,
            params: &'a BTreeMap<&'a str, Value>,
            version: u32,
        }
        let fields = Fields { format: KEY_FORMAT, inputs, kind, params: &spec.params, version };
        let text = serde_json::to_string(&fields).expect("it is JSON");
        Self { key: Digest::of(&text), text: text.into() }
    }
}

/// A job in a plan.
pub(crate) struct Planned {
    pub name: Arc<str>,
    pub cost: Cost,
    pub spec: Spec,
    pub slot: Arc<Slot>,
    kind: (&'static str, u32),
    job: Box<dyn AnyJob>,
}

impl Planned {
    pub fn new<J: Job>(name: Arc<str>, spec: Spec, job: J, slot: Arc<Slot>) -> Self {
        Self { name, cost: job.cost(), spec, slot, kind: (J::KIND, J::VERSION), job: Box::new(job) }
    }

    pub fn is_costly(&self) -> bool {
        self.cost != Cost::Cheap
    }

    /// The manifest, or the failure of an input. All inputs must be settled.
    pub fn manifest(&self) -> Result<Manifest, Failure> {
        let mut inputs = BTreeMap::new();
        for (name, input) in &self.spec.inputs {
            let outcome = input.outcome.get().expect("a ready job's inputs are settled");
            inputs.insert(*name, outcome.as_ref().map_err(Failure::clone)?.digest);
        }
        Ok(Manifest::new(self.kind, &self.spec, &inputs))
    }

    /// The output in `json`, unless it has another shape or does not hold any more.
    pub fn revive(&self, json: String) -> Option<Product> {
        self.job.revive(json)
    }

    pub async fn run(&self, store: &Store) -> Result<Product> {
        let product = self.job.run(store).await?;
        store.require(&product.objects)?;
        Ok(product)
    }

    /// Puts a costly job's output on disk, objects first.
    pub async fn keep(&self, store: Store, manifest: Manifest, product: Product) -> Result<Product> {
        if !self.is_costly() {
            return Ok(product);
        }
        let name = self.name.clone();
        blocking(move || {
            store.persist(&product.objects)?;
            kept::write(&store, &name, &manifest, &product.json)?;
            Ok(product)
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Paid results are found by it.
    #[test]
    fn the_text_of_a_key_stays_as_it_is() {
        let mut spec = Spec::default();
        spec.param("b", &serde_json::json!({"z": 1.5, "a": [null]})).param("a", &"é");
        let expected = r#"{"format":1,"inputs":{},"kind":"k","params":{"a":"é","b":{"a":[null],"z":1.5}},"version":2}"#;
        assert_eq!(&*Manifest::new(("k", 2), &spec, &BTreeMap::new()).text, expected);
    }
}
