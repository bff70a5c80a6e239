//! Reading JSON that a program, a server or an executor wrote.

use serde_json::Value;

/// A parsed value takes up to forty times the memory of its text.
const MAX_VALUES: usize = 1_000_000;

/// Fails if parsing `json` would take memory far beyond what a real message needs.
pub(crate) fn check_size(json: &[u8]) -> Result<(), String> {
    if json.len() <= MAX_VALUES {
        return Ok(());
    }
    let (mut bytes, mut quoted, mut values) = (json.iter(), false, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => quoted = !quoted,
            b',' | b'[' | b'{' if !quoted => values += 1,
            _ => {}
        }
        if values > MAX_VALUES {
            return Err(format!("it is over the limit of {MAX_VALUES} JSON values"));
        }
    }
    Ok(())
}

/// The string in `value`, or `""` if it is not a string.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of `value`, or none if it is not an array.
pub(crate) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_stands_outside_strings_counts() {
        let many = "0,".repeat(MAX_VALUES);
        assert!(check_size(format!(r#"["\"{many}"]"#).as_bytes()).is_ok());
        assert!(check_size(format!(r#"["\\",{many}0]"#).as_bytes()).is_err());
    }
}
