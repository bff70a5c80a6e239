// crash_at N PROGRAM [ARG...]: runs PROGRAM, and kills it just before its Nth durable step: a sync,
// a rename, a link, or the collection of a child such as git. Its children are left to themselves.
// With CRASH_AT_REMOVALS set, removing a file is a step too.
// Exits with 75 if it killed the program, with 77 if it cannot trace, and else as the program did.
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { KILLED = 75, CANNOT_TRACE = 77, GET_SYSCALL_INFO = 0x420e, ENTRY = 1 };

// The start of the kernel's ptrace_syscall_info, which not every C library declares.
struct call {
    uint8_t op, pad[3];
    uint32_t arch;
    uint64_t instruction, stack, number;
};

static int is_durable(uint64_t number) {
    switch (number) {
#ifdef SYS_rename
    case SYS_rename:
    case SYS_link:
#endif
#ifdef SYS_renameat
    case SYS_renameat:
#endif
    case SYS_renameat2:
    case SYS_linkat:
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_wait4:
        return 1;
#ifdef SYS_unlink
    case SYS_unlink:
#endif
    case SYS_unlinkat:
        return getenv("CRASH_AT_REMOVALS") != 0;
    default:
        return 0;
    }
}

int main(int count, char **arguments) {
    if (count < 3) return 2;
    long left = atol(arguments[1]);
    pid_t program = fork();
    if (program == 0) {
        if (ptrace(PTRACE_TRACEME, 0, 0, 0) == 0) execv(arguments[2], arguments + 2);
        _exit(CANNOT_TRACE);
    }
    int status;
    if (waitpid(program, &status, 0) < 0 || !WIFSTOPPED(status)) return CANNOT_TRACE;
    ptrace(PTRACE_SETOPTIONS, program, 0, PTRACE_O_TRACECLONE | PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL);
    ptrace(PTRACE_SYSCALL, program, 0, 0);
    for (pid_t thread; (thread = waitpid(-1, &status, __WALL)) > 0;) {
        if (!WIFSTOPPED(status)) {
            if (thread != program) continue;
            return WIFEXITED(status) ? WEXITSTATUS(status) : left <= 0 ? KILLED : 1;
        }
        long signal = WSTOPSIG(status);
        struct call call;
        if (signal == (SIGTRAP | 0x80) && ptrace(GET_SYSCALL_INFO, thread, sizeof call, &call) > 0 &&
            call.op == ENTRY && is_durable(call.number) && --left == 0)
            kill(program, SIGKILL);
        int is_ours = (signal & 0x7f) == SIGTRAP || signal == SIGSTOP;
        ptrace(PTRACE_SYSCALL, thread, 0, is_ours ? 0 : signal);
    }
    return 1;
}
