//! Where outputs are: cheap ones in the ledger, costly ones in files, and a team's in the shared cache.

pub(crate) mod kept;
mod shared;
mod sweep;
mod verify;

use anyhow::Result;
use retro_store::Store;

use self::kept::Record;
pub use self::shared::{Access, Location, SharedCache};
pub use self::sweep::{Holding, Rules, Sweep, Tally};
pub use self::verify::{Verified, verify};
use crate::key::Manifest;
use crate::ledger::Ledger;
use crate::worker::{Planned, Product};
use crate::{Audience, blocking};

#[derive(Clone)]
pub(crate) struct Cache {
    pub store: Store,
    pub shared: Option<SharedCache>,
    /// An output counts only if its objects are whole.
    pub is_repairing: bool,
}

impl Cache {
    /// In this archive.
    pub fn look_up(&self, ledger: &Ledger, job: &Planned, manifest: &Manifest) -> Result<Option<Product>> {
        let revive = |json: Option<String>| {
            job.revive(json?).filter(|product| !self.is_repairing || self.store.verify(&product.objects).is_ok())
        };
        let kept = if job.is_claimed() { revive(kept::output(&self.store, manifest.key)?) } else { None };
        Ok(if kept.is_some() || job.is_costly() { kept } else { revive(ledger.result(manifest.key)?) })
    }

    /// From the shared cache into this archive.
    pub async fn fetch(&self, job: &Planned, manifest: &Manifest) -> Result<Option<Product>> {
        let Some(shared) = self.shared_for(job) else { return Ok(None) };
        let name = kept::shared_name(manifest.key);
        let Some(bytes) = shared.get(&name).await else { return Ok(None) };
        let Some(record) = Record::parse(&bytes, manifest.key) else {
            shared.distrust(&name);
            return Ok(None);
        };
        let Some(product) = job.revive(record.output.get().into()) else { return Ok(None) };
        if !shared.download(&self.store, &record.objects).await? || self.store.verify(&product.objects).is_err() {
            return Ok(None);
        }
        self.keep(job, manifest, product).await.map(Some)
    }

    /// Puts an output on disk, objects first.
    pub async fn keep(&self, job: &Planned, manifest: &Manifest, product: Product) -> Result<Product> {
        let (store, name, manifest) = (self.store.clone(), job.name(), manifest.clone());
        blocking(move || {
            store.persist(&product.objects)?;
            let record = Record::new(&store, &name, &manifest, &product.json, &product.objects)?;
            store.write_durably(&kept::path(&store, manifest.key), &serde_json::to_vec(&record)?)?;
            Ok(product)
        })
        .await
    }

    /// Uploads in the background. What is not `new` may be there already.
    pub fn offer(&self, job: &Planned, manifest: &Manifest, product: &Product, new: bool) {
        let Some(shared) = self.shared_for(job).filter(|shared| shared.access().may_write && !product.is_private)
        else {
            return;
        };
        if let Ok(record) = Record::new(&self.store, &job.name(), manifest, &product.json, &product.objects) {
            let bytes = serde_json::to_vec(&record).expect("it has string keys");
            shared.publish(&self.store, kept::shared_name(manifest.key), bytes, record.objects, new);
        }
    }

    fn shared_for(&self, job: &Planned) -> Option<&SharedCache> {
        self.shared.as_ref().filter(|shared| match job.audience {
            _ if !job.is_claimed() => false,
            Audience::Archive => false,
            Audience::Private => shared.access().private_kinds.contains(job.kind),
            Audience::Team => true,
        })
    }
}
