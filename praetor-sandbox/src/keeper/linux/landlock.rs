//! Landlock rules: a second layer of confinement inside the namespaces, or the only one without
//! them.
//!
//! Rules are hard requirements for the kernel's ABI. By default the crate silently drops what it
//! cannot enforce, which would make the list of gaps wrong.

use std::error::Error;
use std::os::fd::OwnedFd;

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath,
    Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, Scope,
};
use rustix::fs::FileType;

use super::source;
use crate::level::Abi;
use crate::protocol::{Access, Failure, Plan, SetupContext};
use crate::system;

const STEP: &str = "apply Landlock rules";

/// For level `full`, where everything in the tree may be read, and the network is private.
pub(super) fn confine_within_namespaces(abi: Abi, writable: Vec<OwnedFd>) -> Result<(), Failure> {
    if abi < Abi::USABLE {
        return Ok(());
    }
    let mut rules = Rules::new(abi, false).step(STEP)?;
    rules.allow(source::open_path("/").step(STEP)?, Access::ReadOnly).step(STEP)?;
    for mount in writable {
        rules.allow(mount, Access::Writable).step(STEP)?;
    }
    rules.enforce().step(STEP)
}

/// For level `landlock`. `ports` are the only ones that commands may connect to.
pub(super) fn confine(abi: Abi, plan: &Plan, ports: &[u16]) -> Result<(), Failure> {
    if abi < Abi::USABLE {
        return Err("the kernel has it switched off, or is older than 5.19").step("use Landlock");
    }
    let mut rules = Rules::new(abi, abi >= Abi::TCP).step(STEP)?;
    let readable = system::readable().into_iter().chain(["/proc".into()]);
    let readable = readable.chain(system::harmless_git_settings());
    let devices = system::DEVICES.iter().map(|device| (device.into(), Access::Writable));
    for (path, access) in readable.map(|path| (path, Access::ReadOnly)).chain(devices) {
        if let Ok(handle) = source::open_path(path) {
            rules.allow(handle, access).step(STEP)?;
        }
    }
    if plan.lists_folders {
        let root = PathBeneath::new(source::open_path("/").step(STEP)?, AccessFs::ReadDir);
        (&mut rules.set).add_rule(root).step(STEP)?;
    }
    if let Some(scratch) = &plan.scratch {
        rules.allow(source::open_path(scratch).mounting(scratch)?, Access::Writable).step(STEP)?;
    }
    for grant in &plan.grants {
        let handle = source::open(grant).mounting(&grant.source)?;
        rules.allow(handle, grant.access).mounting(&grant.source)?;
    }
    if abi >= Abi::TCP {
        // `listen` on an unbound socket takes a free port whatever the rules say, so refusing port
        // 0 would stop only well-behaved programs.
        let connect = ports.iter().map(|port| NetPort::new(*port, AccessNet::ConnectTcp));
        for rule in connect.chain([NetPort::new(0, AccessNet::BindTcp)]) {
            (&mut rules.set).add_rule(rule).step(STEP)?;
        }
    }
    rules.enforce().step(STEP)
}

struct Rules {
    set: RulesetCreated,
    abi: ABI,
}

impl Rules {
    fn new(version: Abi, restrict_tcp: bool) -> Result<Self, Box<dyn Error>> {
        let abi = ABI::from(version.0);
        let mut set = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_all(abi))?;
        if restrict_tcp {
            set = set.handle_access(AccessNet::BindTcp | AccessNet::ConnectTcp)?;
        }
        if version >= Abi::SCOPES {
            set = set.scope(Scope::Signal | Scope::AbstractUnixSocket)?;
        }
        Ok(Self { set: set.create()?, abi })
    }

    fn allow(&mut self, handle: OwnedFd, access: Access) -> Result<(), Box<dyn Error>> {
        let mut rights: BitFlags<AccessFs> = match access {
            Access::ReadOnly => AccessFs::from_read(self.abi),
            Access::Writable | Access::Overlay => AccessFs::from_all(self.abi),
        };
        // Commands can use their own unix sockets without this right. It would only add the host's.
        rights.remove(AccessFs::ResolveUnix);
        if source::kind(&handle)? != FileType::Directory {
            rights &= AccessFs::from_file(self.abi);
        }
        (&mut self.set).add_rule(PathBeneath::new(handle, rights))?;
        Ok(())
    }

    fn enforce(self) -> Result<(), Box<dyn Error>> {
        self.set.restrict_self()?;
        Ok(())
    }
}
