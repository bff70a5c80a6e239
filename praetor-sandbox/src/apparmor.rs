//! The AppArmor profile that lets a program make user namespaces where Ubuntu restricts them.

use std::fs;
use std::path::{Path, PathBuf};

/// The system loads the profiles in this folder whenever it starts.
const FOLDER: &str = "/etc/apparmor.d";
const RESTRICTION: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";

/// A profile that confines nothing, and grants the one right that Ubuntu withholds.
#[derive(Debug)]
pub struct AppArmorProfile {
    name: String,
    /// The program's path, as AppArmor reads it. Without one, the profile is chosen by its name.
    attachment: Option<String>,
}

impl AppArmorProfile {
    /// Whether this kernel gives an ordinary user's programs namespaces only under such a profile.
    pub fn is_needed() -> bool {
        fs::read_to_string(RESTRICTION).is_ok_and(|value| value.trim() != "0")
    }

    /// The profile for the program at this real path. It keeps the name under which it is installed,
    /// and never takes that of another copy of the program.
    pub fn for_program(program: &Path) -> Self {
        let attachment = quoted(program);
        let name =
            |number| if number == 1 { "praetor".into() } else { format!("praetor-{number}") };
        let file = |name: &String| Path::new(FOLDER).join(name);
        let is_installed = |name: &String| {
            fs::read_to_string(file(name)).is_ok_and(|text| text.contains(&attachment))
        };
        let installed = (1..100).map(name).find(is_installed);
        let free = || (1..).map(name).find(|name| file(name).symlink_metadata().is_err());
        Self { name: installed.or_else(free).unwrap_or_default(), attachment: Some(attachment) }
    }

    /// The profile that a container is started under.
    pub fn for_containers() -> Self {
        Self { name: "praetor-container".into(), attachment: None }
    }

    /// The profile's file.
    pub fn path(&self) -> PathBuf {
        Path::new(FOLDER).join(&self.name)
    }

    /// What that file holds.
    pub fn text(&self) -> String {
        let attachment = self.attachment.as_ref().map(|path| format!(" {path}"));
        let (name, attachment) = (&self.name, attachment.unwrap_or_default());
        format!(
            "abi <abi/4.0>,\n\nprofile {name}{attachment} flags=(unconfined) {{\n  userns,\n\n  \
             include if exists <local/{name}>\n}}\n"
        )
    }

    /// The command that installs a profile. It names the program in full, since `sudo` does not
    /// search the user's `PATH`.
    pub fn setup_command(program: &Path) -> String {
        let program = program.to_string_lossy();
        format!("sudo {} sandbox setup", shlex::try_quote(&program).unwrap_or_default())
    }
}

/// AppArmor reads a path as a pattern, in which a byte that is written in octal stands for itself.
fn quoted(program: &Path) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/._-+ ".contains(&byte);
    let escaped = |&byte: &u8| match plain(byte) {
        true => char::from(byte).to_string(),
        false => format!("\\{byte:03o}"),
    };
    let text: String = program.as_os_str().as_encoded_bytes().iter().map(escaped).collect();
    format!("\"{text}\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_profile_and_the_command_name_exactly_one_program() {
        let program = Path::new("/opt/it's \"*\" {$a,é}\n/praetor");
        let text = AppArmorProfile::for_program(program).text();
        let escaped = r#" "/opt/it\047s \042\052\042 \173\044a\054\303\251\175\012/praetor" "#;
        assert!(text.contains(escaped), "{text}");
        let words = shlex::split(&AppArmorProfile::setup_command(program)).unwrap();
        assert_eq!(words, ["sudo", program.to_str().unwrap(), "sandbox", "setup"]);
    }
}
