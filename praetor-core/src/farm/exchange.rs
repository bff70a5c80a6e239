//! The shared store, read and written so that nothing in it has to be trusted.
//!
//! A *document* is signed together with its name. A *blob* is named by the hash of its contents.
//! Whatever fails its check is an error of the kind [`ErrorKind::Damaged`].

use std::io::{Read, Write};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use hmac::{Hmac, KeyInit, Mac};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::{Storage, Stored};
use crate::base::{Cannot, Error, ErrorKind, Result, digest, hex};
use crate::config::Environment;

pub(crate) const SECRET: &str = "PRAETOR_REMOTE_SECRET";
/// No object is larger, so that each fits in memory and a failed request loses little.
const PIECE_BYTES: u64 = 8 << 20;
/// The object whose time of writing tells the storage's clock.
const CLOCK: &str = "workers/_clock";

/// Contents of any size, as the names of their pieces. Each name ends with the piece's SHA-256.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Blob(pub(super) Vec<String>);

#[derive(Clone)]
pub(crate) struct Exchange {
    storage: Arc<dyn Storage>,
    key: Hmac<Sha256>,
}

pub(super) fn damaged(message: String) -> Error {
    Error::new(ErrorKind::Damaged, message).attach(OfTheSeam)
}

/// Whether something in the shared store has failed its check.
pub(super) fn is_damage(error: &Error) -> bool {
    error.kind() == ErrorKind::Damaged && error.attached::<OfTheSeam>().is_some()
}

/// Marks an error as one of the queue or the store.
#[derive(Debug)]
struct OfTheSeam;

/// Marks the error of a call to a [`Worker`](super::Worker) or a [`Storage`].
pub(super) fn of_the_seam<T>(result: Result<T>) -> Result<T> {
    result.map_err(|error| error.attach(OfTheSeam))
}

/// Whether the queue or the store cannot be reached for now.
pub(super) fn is_outage(error: &Error) -> bool {
    error.kind() == ErrorKind::Unavailable && error.attached::<OfTheSeam>().is_some()
}

/// The shared secret. Space around it, as from a file, is no part of it.
pub(crate) fn secret(environment: &Environment) -> Result<&[u8]> {
    let secret = environment.var(SECRET).map(|secret| secret.as_encoded_bytes().trim_ascii());
    secret.filter(|secret| !secret.is_empty()).ok_or_else(|| {
        Error::usage(format!("{SECRET} is not set")).with_hint(
            "jobs and results are signed with it; make one with `openssl rand -hex 32`, and set it \
             on every machine",
        )
    })
}

impl Exchange {
    pub(crate) fn new(storage: Arc<dyn Storage>, environment: &Environment) -> Result<Self> {
        let key = Hmac::new_from_slice(secret(environment)?);
        Ok(Self { storage, key: key.map_err(|error| Error::host(error.to_string()))? })
    }

    fn mac(&self, name: &str, body: &[u8]) -> Hmac<Sha256> {
        self.key.clone().chain_update(name).chain_update([0]).chain_update(body)
    }

    /// A word that is the same only for machines with the same secret.
    pub(super) fn tag(&self) -> String {
        hex(&self.mac("", b"").finalize().into_bytes()[..4])
    }

    pub(crate) fn write(&self, name: &str, document: &impl Serialize) -> Result<()> {
        self.write_with(name, document, &[])
    }

    /// The signature, the document and the bytes of `rest`, with a line break after the first two.
    pub(super) fn write_with(
        &self,
        name: &str,
        document: &impl Serialize,
        rest: &[u8],
    ) -> Result<()> {
        let body =
            [&serde_json::to_vec(document).cannot("describe a job")?, &b"\n"[..], rest].concat();
        let signature = hex(&self.mac(name, &body).finalize().into_bytes());
        of_the_seam(self.storage.put(name, [signature.as_bytes(), b"\n", &body].concat()))
    }

    pub(super) fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        Ok(self.read_with(name)?.map(|(document, _)| document))
    }

    pub(super) fn read_with<T: DeserializeOwned>(
        &self,
        name: &str,
    ) -> Result<Option<(T, Vec<u8>)>> {
        let Some(stored) = of_the_seam(self.storage.get(name))? else { return Ok(None) };
        let (signature, body) = first_line(&stored);
        if self.mac(name, body).verify_slice(&hex::decode(signature).unwrap_or_default()).is_err() {
            return Err(damaged(format!("{name} in the store is not signed with this {SECRET}")));
        }
        let (document, rest) = first_line(body);
        let document = serde_json::from_slice(document)
            .map_err(|error| damaged(format!("{name} in the store cannot be read: {error}")))?;
        Ok(Some((document, rest.into())))
    }

    pub(super) fn put_blob(&self, folder: &str, mut contents: impl Read) -> Result<Blob> {
        let mut names = Vec::new();
        loop {
            let mut piece = Vec::new();
            contents
                .by_ref()
                .take(PIECE_BYTES)
                .read_to_end(&mut piece)
                .cannot("read a job's data")?;
            if piece.is_empty() {
                return Ok(Blob(names));
            }
            let name = format!("{folder}/{}", digest(&piece));
            of_the_seam(self.storage.put(&name, piece))?;
            names.push(name);
        }
    }

    pub(super) fn get_blob(&self, Blob(names): &Blob, to: &mut impl Write) -> Result<()> {
        for name in names {
            let piece = of_the_seam(self.storage.get(name))?;
            let piece =
                piece.ok_or_else(|| damaged(format!("{name} is missing from the store")))?;
            if name.rsplit('/').next() != Some(&digest(&piece)) {
                return Err(damaged(format!("{name} in the store does not match its hash")));
            }
            to.write_all(&piece).cannot("write a job's data")?;
        }
        Ok(())
    }

    pub(super) fn put_json(&self, folder: &str, value: &impl Serialize) -> Result<Blob> {
        self.put_blob(folder, &serde_json::to_vec(value).cannot("describe a job")?[..])
    }

    pub(super) fn get_json<T: DeserializeOwned>(&self, blob: &Blob) -> Result<T> {
        let mut text = Vec::new();
        self.get_blob(blob, &mut text)?;
        serde_json::from_slice(&text)
            .map_err(|error| damaged(format!("a job cannot be read: {error}")))
    }

    pub(super) fn list(&self, folder: &str) -> Result<Vec<Stored>> {
        of_the_seam(self.storage.list(folder))
    }

    pub(crate) fn remove(&self, names: &[String]) -> Result<()> {
        if names.is_empty() { Ok(()) } else { of_the_seam(self.storage.remove(names)) }
    }

    pub(super) fn remove_folder(&self, folder: &str) -> Result<()> {
        self.remove(&Vec::from_iter(self.list(folder)?.into_iter().map(|it| it.name)))
    }

    /// The storage's own time, since machines' clocks differ, and the workers' announcements.
    pub(crate) fn now_and_workers(&self) -> Result<(SystemTime, Vec<Stored>)> {
        of_the_seam(self.storage.put(CLOCK, b"\n".into()))?;
        let mut workers = self.list("workers")?;
        let now = workers.iter().map(|it| it.modified).max().unwrap_or_else(SystemTime::now);
        workers.retain(|it| it.name != CLOCK);
        Ok((now, workers))
    }
}

impl Stored {
    pub(crate) fn age(&self, now: SystemTime) -> Duration {
        now.duration_since(self.modified).unwrap_or_default()
    }
}

fn first_line(bytes: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = bytes.splitn(2, |byte| *byte == b'\n');
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}
