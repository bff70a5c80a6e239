//! Unguessable names.

use rustix::rand::{GetRandomFlags, getrandom};

use crate::Error;

/// `BYTES` random bytes in hexadecimal. The kernel fills up to 256 in one call.
pub(crate) fn random<const BYTES: usize>() -> Result<String, Error> {
    let mut bytes = [0u8; BYTES];
    rustix::io::retry_on_intr(|| getrandom(&mut bytes, GetRandomFlags::empty()))
        .map_err(Error::io("get random bytes"))?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}
