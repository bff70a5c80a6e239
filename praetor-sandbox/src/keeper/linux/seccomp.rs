//! The system calls that no command needs, and that would widen the kernel's attack surface or get
//! around the rest of the confinement.
//!
//! This is a deny-list, since builds and test suites use nearly everything else.

use std::collections::BTreeMap;
use std::error::Error;

use libc::c_long;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, sock_filter,
};

use crate::Level;
use crate::level::Abi;

// These calls are newer than the libc crate. New calls have the same number on every architecture.
const SYS_SETXATTRAT: c_long = 463;
const SYS_REMOVEXATTRAT: c_long = 466;
const SYS_OPEN_TREE_ATTR: c_long = 467;
const SYS_FILE_SETATTR: c_long = 469;

/// Set in the number of every call of the x32 ABI, which shares x86-64's architecture tag.
const X32: u32 = 0x4000_0000;
const SOCKET_TYPE_MASK: u64 = 0xf;

/// Calls that fail as if the kernel lacked them, so that callers fall back. `clone3` keeps its
/// flags in memory, where a filter cannot see them, and io_uring makes calls that no filter sees.
const MISSING: &[c_long] = &[
    libc::SYS_clone3,
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_keyctl,
];

const FORBIDDEN: &[c_long] = &[
    libc::SYS_setns,
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_open_tree,
    SYS_OPEN_TREE_ATTR,
    libc::SYS_move_mount,
    libc::SYS_fsopen,
    libc::SYS_fsconfig,
    libc::SYS_fsmount,
    libc::SYS_fspick,
    libc::SYS_mount_setattr,
    libc::SYS_open_by_handle_at,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_syslog,
];

/// Without an IPC namespace these reach the user's other programs.
const SHARED_IPC: &[c_long] = &[
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
];

/// Calls that write file attributes, which Landlock does not cover. "Not supported" is the answer
/// that `cp -p` and `tar` accept.
const ATTRIBUTE_WRITES: &[c_long] = &[
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    SYS_SETXATTRAT,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    SYS_REMOVEXATTRAT,
    SYS_FILE_SETATTR,
];

pub(super) fn install(level: Level, abi: Abi) -> Result<(), Box<dyn Error>> {
    let mut denied = Denied::default();
    denied.at_every_level()?;
    let mut program = answer_if(libc::BPF_JGE, X32, libc::ENOSYS).to_vec();
    program.extend(answer_each(MISSING, libc::ENOSYS));
    if level == Level::Landlock {
        denied.shared_network(abi)?;
        denied.shared_processes()?;
        program.extend(answer_each(ATTRIBUTE_WRITES, libc::EOPNOTSUPP));
    }

    // seccompiler allows one answer for a whole filter, and each filter slows every start. So the
    // calls with other answers go in front of its program, which also kills foreign architectures.
    let load_number = instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0);
    program.insert(0, load_number);
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(denied.0, SeccompAction::Allow, refuse, architecture)?;
    program.extend(BpfProgram::try_from(filter)?);
    Ok(seccompiler::apply_filter(&program)?)
}

fn answer_each(calls: &[c_long], errno: i32) -> impl Iterator<Item = sock_filter> {
    calls.iter().flat_map(move |call| answer_if(libc::BPF_JEQ, *call as u32, errno))
}

fn answer_if(comparison: u32, number: u32, errno: i32) -> [sock_filter; 2] {
    [
        instruction(libc::BPF_JMP | comparison | libc::BPF_K, number, 1),
        instruction(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ERRNO | errno as u32, 0),
    ]
}

fn instruction(code: u32, operand: u32, skip_if_false: u8) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: skip_if_false, k: operand }
}

/// An argument's position, a comparison and a value. Only the low 32 bits are compared, because
/// the kernel ignores the rest of these arguments and a caller could fill it with noise.
type Test = (u8, SeccompCmpOp, i32);

fn is(argument: u8, value: i32) -> Test {
    (argument, SeccompCmpOp::Eq, value)
}

fn is_not(argument: u8, value: i32) -> Test {
    (argument, SeccompCmpOp::Ne, value)
}

fn has(argument: u8, flag: i32) -> Test {
    (argument, SeccompCmpOp::MaskedEq(flag.cast_unsigned().into()), flag)
}

fn has_socket_type(kind: i32) -> Test {
    (1, SeccompCmpOp::MaskedEq(SOCKET_TYPE_MASK), kind)
}

#[derive(Default)]
struct Denied(BTreeMap<i64, Vec<SeccompRule>>);

impl Denied {
    fn always(&mut self, calls: &[c_long]) {
        self.0.extend(calls.iter().map(|call| (*call, Vec::new())));
    }

    /// Denies the call when all the tests hold.
    fn when(&mut self, call: c_long, tests: &[Test]) -> Result<(), BackendError> {
        let conditions = tests.iter().cloned().map(|(argument, comparison, value)| {
            let value = value.cast_unsigned().into();
            SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value)
        });
        let rule = SeccompRule::new(conditions.collect::<Result<_, _>>()?)?;
        self.0.entry(call).or_default().push(rule);
        Ok(())
    }

    fn at_every_level(&mut self) -> Result<(), BackendError> {
        self.always(FORBIDDEN);
        // Every other kind of namespace needs a capability, which only this kind could give.
        self.when(libc::SYS_clone, &[has(0, libc::CLONE_NEWUSER)])?;
        self.when(libc::SYS_unshare, &[has(0, libc::CLONE_NEWUSER)])?;
        self.when(libc::SYS_ioctl, &[is(1, libc::TIOCSTI as i32)])?;
        self.when(libc::SYS_ioctl, &[is(1, libc::TIOCLINUX as i32)])?;
        // Some families, such as vsock, ignore network namespaces.
        let families = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
        self.when(libc::SYS_socket, &families.map(|family| is_not(0, family)))?;
        self.when(libc::SYS_socketpair, &[is_not(0, libc::AF_UNIX)])?;
        self.when(libc::SYS_prlimit64, &[is(0, rustix::process::getpid().as_raw_pid())])
    }

    /// Leaves only the sockets that Landlock has rules for: plain TCP, opened by `connect`.
    fn shared_network(&mut self, abi: Abi) -> Result<(), BackendError> {
        for family in [libc::AF_INET, libc::AF_INET6] {
            // SOCK_STREAM is 1, so every other type has one of these bits.
            for bit in [2, 4, 8] {
                self.when(libc::SYS_socket, &[is(0, family), has(1, bit)])?;
            }
            let other_protocol = [is(0, family), is_not(2, 0), is_not(2, libc::IPPROTO_TCP)];
            self.when(libc::SYS_socket, &other_protocol)?;
        }
        self.when(libc::SYS_socket, &[is(0, libc::AF_NETLINK), is_not(2, libc::NETLINK_ROUTE)])?;
        for (call, flags) in
            [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)]
        {
            self.when(call, &[has(flags, libc::MSG_FASTOPEN)])?;
        }
        if abi < Abi::UNIX_SOCKETS {
            self.when(libc::SYS_socket, &[is(0, libc::AF_UNIX)])?;
            // One half of a datagram pair can still send to any path. Raw means datagram here.
            self.when(libc::SYS_socketpair, &[has_socket_type(libc::SOCK_DGRAM)])?;
            self.when(libc::SYS_socketpair, &[has_socket_type(libc::SOCK_RAW)])?;
        }
        Ok(())
    }

    fn shared_processes(&mut self) -> Result<(), BackendError> {
        self.always(SHARED_IPC);
        self.when(libc::SYS_prlimit64, &[is_not(0, 0)])?;
        self.when(libc::SYS_setpriority, &[is_not(0, libc::PRIO_PROCESS as i32)])?;
        self.when(libc::SYS_setpriority, &[is_not(1, 0)])?;

        // The keeper is inside Landlock's signal scope. Should a command find another way to
        // signal it, the warden ends the sandbox.
        let keeper = rustix::process::getpid().as_raw_pid();
        for target in [-keeper, -1] {
            self.when(libc::SYS_kill, &[is(0, target)])?;
        }
        let by_pid = [
            libc::SYS_kill,
            libc::SYS_tkill,
            libc::SYS_tgkill,
            libc::SYS_rt_sigqueueinfo,
            libc::SYS_rt_tgsigqueueinfo,
            libc::SYS_pidfd_open,
        ];
        by_pid.into_iter().try_for_each(|call| self.when(call, &[is(0, keeper)]))
    }
}
