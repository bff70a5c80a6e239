//! Recognises likely secrets among a result's changes, by file names and by well-known shapes.
//!
//! Nothing is judged by how random it looks: hashes and test data would get ordinary work held.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use gix_ignore::Search;

use super::covers;
use crate::base::Result;
use crate::git::{Change, Entry, Objects};
use crate::workspace::patterns;

const PRIVATE_KEY: &str = "a private key";

/// Files that hold secrets, by their names in lower case.
const NAMES: &[(&str, &[&str])] = &[
    ("an environment file", &[".env", ".env.*", ".env-*", ".env_*", "*.env"]),
    (
        PRIVATE_KEY,
        &[
            "id_rsa",
            "id_dsa",
            "id_ecdsa",
            "id_ed25519",
            "*.key",
            "*key.pem",
            "private.pem",
            "*.p12",
            "*.pfx",
            "*.ppk",
            "*.jks",
            "*.keystore",
        ],
    ),
    ("a password file", &[".netrc", ".pgpass", ".pypirc", ".git-credentials"]),
];

/// Words in such a name that say that the file is meant to be shared, or is code.
const HARMLESS_WORDS: &[&str] = &[
    "default",
    "defaults",
    "dist",
    "example",
    "examples",
    "js",
    "md",
    "pub",
    "pubkey",
    "public",
    "publickey",
    "sample",
    "schema",
    "template",
    "tmpl",
    "tpl",
    "ts",
];

static NAME_PATTERNS: LazyLock<Vec<Search>> =
    LazyLock::new(|| NAMES.iter().map(|(_, lines)| patterns(lines.iter().copied())).collect());

/// A kind of token: how it starts, and what follows.
struct TokenFormat {
    what: &'static str,
    starts: &'static [&'static str],
    length: RangeInclusive<usize>,
    allows: fn(&u8) -> bool,
}

const fn token_format(
    what: &'static str,
    starts: &'static [&'static str],
    length: RangeInclusive<usize>,
    allows: fn(&u8) -> bool,
) -> TokenFormat {
    TokenFormat { what, starts, length, allows }
}

const ALPHANUMERIC: fn(&u8) -> bool = u8::is_ascii_alphanumeric;

const TOKEN_FORMATS: &[TokenFormat] = &[
    token_format(
        "an AWS key",
        &["AKIA", "ASIA"],
        16..=16,
        |c| matches!(c, b'A'..=b'Z' | b'0'..=b'9'),
    ),
    token_format(
        "a GitHub token",
        &["ghp_", "gho_", "ghu_", "ghs_", "ghr_"],
        36..=255,
        ALPHANUMERIC,
    ),
    token_format("a GitHub token", &["github_pat_"], 60..=255, is_in_token),
    token_format("a GitLab token", &["glpat-"], 20..=255, is_in_token),
    token_format("a Slack token", &["xoxb-", "xoxp-", "xapp-"], 30..=255, is_in_token),
    token_format("a Stripe key", &["sk_live_", "rk_live_"], 24..=255, ALPHANUMERIC),
    token_format("an Anthropic key", &["sk-ant-"], 40..=255, is_in_token),
    token_format("an OpenAI key", &["sk-proj-", "sk-svcacct-", "sk-admin-"], 40..=255, is_in_token),
    token_format("an OpenAI key", &["sk-"], 48..=48, ALPHANUMERIC),
    token_format("an OpenRouter key", &["sk-or-v1-"], 64..=64, ALPHANUMERIC),
    token_format("a Google key", &["AIza"], 35..=35, is_in_token),
    token_format("a Hugging Face token", &["hf_"], 34..=34, ALPHANUMERIC),
    token_format("an npm token", &["npm_"], 36..=36, ALPHANUMERIC),
    token_format("a PyPI token", &["pypi-AgE"], 50..=1000, is_in_token),
];

/// No token of any shape is shorter.
const SHORTEST_TOKEN: usize = 20;

/// What manuals write in place of a token, in lower case.
const PLACEHOLDERS: &[&str] = &["example", "xxxxxxxx", "00000000", "your"];

/// The files that gain a likely secret, each with its kind. One that only moves is not new.
pub(super) fn added<'a>(
    objects: &Objects,
    changes: &'a [Change],
) -> Result<Vec<(&'static str, &'a Path)>> {
    let removed = changes.iter().filter(|it| it.new.is_none() && by_name(&it.path).is_some());
    let removed: HashSet<_> = removed.filter_map(|change| Some(change.old?.id)).collect();
    let (mut found, mut known) = (Vec::new(), None);
    for Change { path, old, new } in changes {
        let Some(new) = new.filter(|entry| entry.is_file()) else { continue };
        let is_new = old.is_none_or(|old| !old.is_file()) && !removed.contains(&new.id);
        if let Some(what) = by_name(path).filter(|_| is_new) {
            found.push((what, path.as_path()));
            continue;
        }
        let secrets = in_file(objects, Some(new))?;
        if secrets.is_empty() {
            continue;
        }
        let earlier = match &known {
            Some(earlier) => earlier,
            None => known.insert(secrets_before(objects, changes)?),
        };
        let fresh = secrets.into_iter().find(|(_, secret)| !earlier.contains(secret));
        found.extend(fresh.map(|(what, _)| (what, path.as_path())));
    }
    Ok(found)
}

/// The secrets that the changed files already held.
fn secrets_before(objects: &Objects, changes: &[Change]) -> Result<HashSet<String>> {
    let mut known = HashSet::new();
    for change in changes {
        known.extend(in_file(objects, change.old)?.into_iter().map(|(_, secret)| secret));
    }
    Ok(known)
}

fn by_name(path: &Path) -> Option<&'static str> {
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    if name.split(['.', '-', '_']).any(|word| HARMLESS_WORDS.contains(&word)) {
        return None;
    }
    let (name, mut kinds) = (PathBuf::from(name), NAMES.iter().zip(NAME_PATTERNS.iter()));
    kinds.find(|(_, patterns)| covers(patterns, &name)).map(|((what, _), _)| *what)
}

/// The kind and the text of each secret in a text file.
fn in_file(objects: &Objects, entry: Option<Entry>) -> Result<Vec<(&'static str, String)>> {
    let Some(entry) = entry.filter(|entry| entry.is_file()) else { return Ok(Vec::new()) };
    let blob = objects.blob(entry.id)?;
    Ok(if blob.is_binary() {
        Vec::new()
    } else {
        in_text(&String::from_utf8_lossy(blob.content()))
    })
}

pub(crate) fn has_secret(text: &str) -> bool {
    !in_text(text).is_empty()
}

fn in_text(text: &str) -> Vec<(&'static str, String)> {
    let words = text.as_bytes().split(|byte| !is_in_token(byte));
    let tokens = words.filter(|word| word.len() >= SHORTEST_TOKEN).filter_map(token);
    private_keys(text).map(|key| (PRIVATE_KEY, key)).chain(tokens).collect()
}

fn is_in_token(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')
}

fn token(word: &[u8]) -> Option<(&'static str, String)> {
    let token_format = TOKEN_FORMATS.iter().find(|token_format| {
        let mut rests =
            token_format.starts.iter().filter_map(|start| word.strip_prefix(start.as_bytes()));
        rests.any(|rest| {
            token_format.length.contains(&rest.len()) && rest.iter().all(token_format.allows)
        })
    })?;
    let word = String::from_utf8_lossy(word).into_owned();
    let lower = word.to_lowercase();
    (!PLACEHOLDERS.iter().any(|mark| lower.contains(mark))).then_some((token_format.what, word))
}

/// The encoded text of each PEM block that holds a private key. Code that only looks for the
/// header, and a manual that puts `...` below it, hold none.
fn private_keys(text: &str) -> impl Iterator<Item = String> {
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || c == '+' || c == '/';
    text.match_indices("-----BEGIN ").filter_map(move |(at, begin)| {
        let mut parts = text[at + begin.len()..].split("-----");
        let (label, body) = (parts.next()?, parts.next()?);
        if !label.ends_with("PRIVATE KEY") && !label.ends_with("PRIVATE KEY BLOCK") {
            return None;
        }
        // A file that opens with the header is a key file, however short.
        let is_key_file = text[..at].trim_end().is_empty() && !body.contains("...");
        let opening = &body[..body.floor_char_boundary(300)];
        let has_key = opening.split(|c| !is_base64(c)).any(|run| run.len() >= 40);
        (is_key_file || has_key).then(|| body.chars().filter(|&c| is_base64(c)).collect())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_of_secrets_are_told_from_names_of_their_templates() {
        let secret =
            ".env web/.ENV.local prod.env .ssh/id_ed25519 tls/server.key privkey.pem .netrc";
        for path in secret.split(' ') {
            assert!(by_name(Path::new(path)).is_some(), "{path}");
        }
        let plain = ".env.example .env.local.sample example.env .env.d.ts id_rsa.pub public.key \
                     cert.pem public_key.pem env.py .env/notes .environment keys.rs";
        for path in plain.split(' ') {
            assert_eq!(by_name(Path::new(path)), None, "{path}");
        }
    }

    #[test]
    fn every_shape_is_found_as_a_whole_word_only() {
        for TokenFormat { what, starts, length, .. } in TOKEN_FORMATS {
            for start in *starts {
                let tail: String = "CANARY7".chars().cycle().take(*length.start()).collect();
                let token = format!("{start}{tail}");
                assert_eq!(in_text(&format!("key = \"{token}\";")), [(*what, token.clone())]);
                let placeholder = format!("{start}{}", "X".repeat(tail.len()));
                for text in [&token[..token.len() - 1], &format!("a{token}"), &placeholder] {
                    assert_eq!(in_text(text), [], "{text}");
                }
            }
        }
    }

    #[test]
    fn a_private_key_is_told_from_a_mention_of_its_header() {
        let [begin, end] = ["BEGIN", "END"].map(|word| format!("-----{word} RSA PRIVATE KEY-----"));
        let line = "Canary64".repeat(8);
        for (text, count) in [
            (format!("{begin}\ncanary\n{end}\n"), 1),
            (format!("key: |\n  {begin}\r\n  {line}\r\n  {end}\n"), 1),
            (format!(r#"{{"private_key": "{begin}\n{line}\n{end}\n"}}"#), 1),
            (format!("if text.starts_with(\"{begin}\") {{ parse(text) }}"), 0),
            (format!("Paste it:\n{begin}\n...\n{end}\n"), 0),
            (format!("-----BEGIN CERTIFICATE-----\n{line}\n-----END CERTIFICATE-----\n"), 0),
        ] {
            assert_eq!(in_text(&text).len(), count, "{text}");
        }
    }
}
