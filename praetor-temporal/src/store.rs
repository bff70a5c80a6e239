//! The store that home and its workers share: a bucket, or a folder.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig};
use praetor_core::workers::{Storage, Stored};
use praetor_core::{Environment, Error, ErrorKind, Result};
use url::Url;

use crate::threads::Threads;
use crate::unavailable;

/// How long a request may take, and how much longer for each MiB that it sends.
const LIMIT: Duration = Duration::from_secs(30);
const LIMIT_PER_MIB: Duration = Duration::from_secs(30);
/// The same for reading an object, whose size is not known before.
const LONG_LIMIT: Duration = Duration::from_secs(300);

/// A [`Storage`] in an S3 bucket, or in a folder that all machines have mounted.
#[derive(Clone)]
pub struct Store {
    objects: Arc<dyn ObjectStore>,
    /// What people call it.
    name: String,
    pub(crate) threads: Threads,
}

fn wrong(message: String, hint: &str) -> Error {
    Error::new(ErrorKind::Usage, message).with_hint(hint)
}

impl Store {
    /// Opens `s3://BUCKET/PREFIX` or `file:///FOLDER`. A bucket must exist; a folder is made.
    ///
    /// For a bucket, the environment gives `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`, and may
    /// give `AWS_SESSION_TOKEN`, `AWS_REGION` and `AWS_ENDPOINT_URL_S3`. Nothing is asked of a cloud's
    /// metadata address.
    pub fn open(address: &str, environment: &Environment) -> Result<Self> {
        Self::at(address, environment, false)
    }

    /// Like [`Store::open`]. If the environment has no keys, it asks the cloud's metadata address for
    /// those of the machine or the container.
    pub fn open_with_machine_credentials(address: &str, environment: &Environment) -> Result<Self> {
        Self::at(address, environment, true)
    }

    fn at(address: &str, environment: &Environment, may_ask_cloud: bool) -> Result<Self> {
        const FORMS: &str =
            "write s3://BUCKET/PREFIX, or file:///FOLDER with the folder's whole path";
        let (address, threads) = (address.trim(), Threads::new()?);
        let url = Url::parse(address).ok();
        if url.as_ref().map_or(address.contains('@'), |it| {
            it.authority().contains('@') || it.query().is_some()
        }) {
            return Err(wrong(
                "the store's address has a login or a query".into(),
                "give keys as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
            ));
        }
        let unknown = || wrong(format!("`{address}` is not the address of a store"), FORMS);
        let name = format!("the store {address}");
        let unusable =
            |cause: object_store::Error| unavailable(&format!("{name} cannot be opened"), &cause);
        let url = url.ok_or_else(unknown)?;
        let objects: Arc<dyn ObjectStore> = match (url.scheme(), url.host_str()) {
            ("file", _) if address.contains("://") => {
                let folder = url.to_file_path().map_err(|()| unknown())?;
                std::fs::create_dir_all(&folder)
                    .map_err(|cause| unavailable(&format!("{name} cannot be made"), &cause))?;
                Arc::new(
                    LocalFileSystem::new_with_prefix(folder)
                        .map_err(unusable)?
                        .with_automatic_cleanup(true),
                )
            }
            ("s3", Some(bucket)) => {
                let prefix = Path::from_url_path(url.path()).map_err(|_| unknown())?;
                let bucket = bucket_builder(environment, may_ask_cloud)?.with_bucket_name(bucket);
                Arc::new(PrefixStore::new(bucket.build().map_err(unusable)?, prefix))
            }
            _ => return Err(unknown()),
        };
        Ok(Self { objects, name, threads })
    }

    fn call<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        limit: Duration,
        request: impl FnOnce(Arc<dyn ObjectStore>) -> F,
    ) -> Result<T> {
        let answer = self.threads.wait((&self.name, limit), request(Arc::clone(&self.objects)))?;
        answer.map_err(|cause| {
            let error = unavailable(&format!("{} cannot be used", self.name), &cause);
            match cause {
                object_store::Error::NotFound { .. } => error.with_hint("make the bucket first"),
                object_store::Error::PermissionDenied { .. }
                | object_store::Error::Unauthenticated { .. } => {
                    error.with_hint("its keys must be able to list, read, write and delete there")
                }
                object_store::Error::Generic { store: "S3", .. } => error.with_hint(
                    "look at AWS_ENDPOINT_URL_S3, with its scheme and port, and at the keys",
                ),
                _ => error,
            }
        })
    }
}

fn bucket_builder(environment: &Environment, may_ask_cloud: bool) -> Result<AmazonS3Builder> {
    let client = ClientOptions::new().with_timeout_disabled();
    let retry = RetryConfig { max_retries: 2, retry_timeout: LIMIT, ..RetryConfig::default() };
    let mut builder = AmazonS3Builder::new().with_client_options(client).with_retry(retry);
    for (name, value) in environment.variables() {
        let key = name.to_str().filter(|name| name.starts_with("AWS_"));
        let key = key.and_then(|name| name.to_ascii_lowercase().parse().ok());
        if let (Some(key), Some(value)) =
            (key, value.to_str().map(str::trim).filter(|it| !it.is_empty()))
        {
            // The client would panic at a value that cannot be part of a request.
            let is_address = matches!(key, Key::Endpoint | Key::S3Endpoint);
            let is_sound = value.bytes().all(|byte| byte.is_ascii_graphic())
                && (!is_address
                    || Url::parse(value)
                        .is_ok_and(|it| it.scheme().starts_with("http") && it.has_host()));
            if !is_sound
                && (is_address
                    || matches!(
                        key,
                        Key::AccessKeyId | Key::Token | Key::Region | Key::DefaultRegion
                    ))
            {
                let hint = if is_address {
                    "write it as https://HOST:PORT"
                } else {
                    "it may hold no space or line break"
                };
                return Err(wrong(format!("{} cannot be used", name.display()), hint));
            }
            builder = builder.with_config(key, value);
        }
    }
    let has = |key| builder.get_config_value(&key).is_some();
    let has_keys = has(Key::AccessKeyId) && has(Key::SecretAccessKey)
        || has(Key::WebIdentityTokenFile) && has(Key::RoleArn);
    if !has_keys && !may_ask_cloud {
        return Err(wrong(
            "there are no keys for the store's bucket".into(),
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; on a cloud's machine, \
             `--remote-store-machine-credentials` asks its metadata address for them",
        ));
    }
    // Whoever names such an address has chosen plain HTTP.
    let endpoint =
        builder.get_config_value(&Key::S3Endpoint).or(builder.get_config_value(&Key::Endpoint));
    Ok(builder.with_allow_http(endpoint.is_some_and(|it| it.starts_with("http://"))))
}

impl Storage for Store {
    fn put(&self, name: &str, contents: Vec<u8>) -> Result<()> {
        let (path, mebibytes) =
            (Path::from(name), (contents.len() >> 20).try_into().unwrap_or(u32::MAX));
        let limit = LIMIT.saturating_add(LIMIT_PER_MIB.saturating_mul(mebibytes));
        self.call(limit, async move |objects| objects.put(&path, contents.into()).await.map(drop))
    }

    fn get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let path = Path::from(name);
        let found = self.call(LIMIT, async move |objects| match objects.get(&path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => found.map(Some),
        })?;
        let read = |found: object_store::GetResult| {
            self.call(LONG_LIMIT, async |_| found.bytes().await.map(Vec::from))
        };
        found.map(read).transpose()
    }

    fn list(&self, folder: &str) -> Result<Vec<Stored>> {
        let path = Path::from(folder);
        self.call(LIMIT, move |objects| {
            objects
                .list(Some(&path))
                .map_ok(|it| Stored::new(it.location, it.last_modified.into()))
                .try_collect()
        })
    }

    fn remove(&self, names: &[String]) -> Result<()> {
        let paths: Vec<_> = names.iter().map(|name| Ok(Path::from(name.as_str()))).collect();
        self.call(LIMIT, async move |objects| {
            let mut removed = objects.delete_stream(stream::iter(paths).boxed());
            while let Some(outcome) = removed.next().await {
                if !matches!(outcome, Err(object_store::Error::NotFound { .. })) {
                    outcome?;
                }
            }
            Ok(())
        })
    }
}
