/* Runs a command as if on a lesser host.
     pretend landlock N COMMAND...   the kernel reports Landlock ABI N, or none for 0
     pretend no-userns 0 COMMAND...  unshare is refused, as in a default container */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PIDFD_OPEN = 434, LANDLOCK_CREATE_RULESET = 444, ASK_VERSION = 1, CANNOT_PRETEND = 77 };

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define UNLESS(value, skip) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, skip)
#define ANSWER(action) BPF_STMT(BPF_RET | BPF_K, action)

int main(int argc, char **argv) {
    int version = atoi(argv[2]), status;
    struct sock_filter filter[] = {
        LOAD(nr),
        UNLESS(strcmp(argv[1], "no-userns") ? -1 : SYS_unshare, 1),
        ANSWER(SECCOMP_RET_ERRNO | EPERM),
        UNLESS(strcmp(argv[1], "landlock") ? -1 : LANDLOCK_CREATE_RULESET, 3),
        LOAD(args[2]),
        UNLESS(ASK_VERSION, 1),
        ANSWER(version ? SECCOMP_RET_USER_NOTIF : SECCOMP_RET_ERRNO | ENOSYS),
        ANSWER(SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    if (version && syscall(LANDLOCK_CREATE_RULESET, NULL, 0, ASK_VERSION) < version) return CANNOT_PRETEND;
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    int calls = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
    if (calls < 0) return CANNOT_PRETEND;

    pid_t child = fork();
    if (child == 0) return execv(argv[3], argv + 3);
    struct pollfd events[] = {{calls, POLLIN}, {syscall(PIDFD_OPEN, child, 0), POLLIN}};
    while (poll(events, 2, -1) > 0 && !events[1].revents) {
        struct seccomp_notif call = {0};
        if (ioctl(calls, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0)
            ioctl(calls, SECCOMP_IOCTL_NOTIF_SEND, &(struct seccomp_notif_resp){call.id, version});
    }
    waitpid(child, &status, 0);
    return status != 0;
}
