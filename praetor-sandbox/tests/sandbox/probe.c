/* What the tests cannot do from a shell. `probe ACT [ARG]` exits with 0 if the act worked. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/xattr.h>
#include <unistd.h>

#define OK(call) ({ long r_ = (long)(call); if (r_ < 0) { perror(#call); exit(1); } r_; })
#define ACT(name) if (!strcmp(argv[1], name))

static struct sockaddr_in loopback(int port) {
    struct sockaddr_in a = {.sin_family = AF_INET, .sin_port = htons(port)};
    a.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    return a;
}

static int bound(int type, struct sockaddr_in *a) {
    int s = OK(socket(AF_INET, type, 0));
    socklen_t size = sizeof *a;
    OK(bind(s, (void *)a, size));
    OK(getsockname(s, (void *)a, &size));
    return s;
}

/* Copies what `from` has to `to`. Returns 0 at the end. */
static long copy(int from, int to) {
    char buffer[65536];
    long n = read(from, buffer, sizeof buffer);
    return n > 0 ? write(to, buffer, n) : 0;
}

static void *idle(void *nothing) { return nothing; }

int main(int argc, char **argv) {
    int number = argc > 2 ? atoi(argv[2]) : 0;
    struct sockaddr_in address = loopback(number);
    char byte;
    setbuf(stdout, NULL);
    signal(SIGPIPE, SIG_IGN);

    /* Joins stdin and stdout to a port, until the server closes. */
    ACT("dial") {
        int s = OK(socket(AF_INET, SOCK_STREAM, 0));
        OK(connect(s, (void *)&address, sizeof address));
        struct pollfd fds[] = {{s, POLLIN}, {0, POLLIN}};
        for (;;) {
            OK(poll(fds, 2, -1));
            if (fds[0].revents && copy(s, 1) <= 0) return 0;
            if (fds[1].revents && copy(0, s) <= 0) fds[1].fd = -1;
        }
    }
    /* Prints its port, then says argv[3] to every client. */
    ACT("serve") {
        int s = bound(SOCK_STREAM, &address);
        OK(listen(s, 8));
        printf("%d\n", ntohs(address.sin_port));
        for (;;) {
            int client = OK(accept(s, NULL, NULL));
            OK(write(client, argv[3], strlen(argv[3])));
            close(client);
        }
    }
    /* Connects to the host argv[2] at the port argv[3], and prints all that it says. */
    ACT("hear") {
        struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM};
        int error = getaddrinfo(argv[2], argv[3], &hints, &found);
        if (error) return puts(error == EAI_NONAME ? "no such name" : "no answer"), 1;
        int s = OK(socket(found->ai_family, SOCK_STREAM, 0));
        OK(connect(s, found->ai_addr, found->ai_addrlen));
        while (OK(read(s, &byte, 1))) putchar(byte);
        return 0;
    }
    /* Listens on every address for a moment. */
    ACT("listen") {
        address.sin_addr.s_addr = INADDR_ANY;
        return OK(listen(bound(SOCK_STREAM, &address), 1));
    }
    /* Prints the address from which argv[2] would be reached. Nothing is sent. */
    ACT("own-address") {
        int s = OK(socket(AF_INET, SOCK_DGRAM, 0));
        socklen_t size = sizeof address;
        address = (struct sockaddr_in){AF_INET, htons(53), {inet_addr(argv[2])}};
        OK(connect(s, (void *)&address, size));
        OK(getsockname(s, (void *)&address, &size));
        return puts(inet_ntoa(address.sin_addr)) < 0;
    }
    ACT("own-tcp") {
        OK(listen(bound(SOCK_STREAM, &address), 1));
        return OK(connect(OK(socket(AF_INET, SOCK_STREAM, 0)), (void *)&address, sizeof address));
    }
    ACT("own-udp") {
        int s = bound(SOCK_DGRAM, &address);
        OK(sendto(s, "x", 1, 0, (void *)&address, sizeof address));
        return OK(read(s, &byte, 1)) != 1;
    }
    ACT("own-unix") {
        struct sockaddr_un path = {AF_UNIX, "own.sock"};
        int s = OK(socket(AF_UNIX, SOCK_STREAM, 0));
        OK(bind(s, (void *)&path, sizeof path));
        OK(listen(s, 1));
        return OK(connect(OK(socket(AF_UNIX, SOCK_STREAM, 0)), (void *)&path, sizeof path));
    }
    ACT("pair") {
        int pair[2];
        OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
        return OK(sendto(pair[0], "x", 1, 0, NULL, 0)) != 1;
    }
    ACT("pty") {
        int master = OK(posix_openpt(O_RDWR));
        OK(unlockpt(master));
        OK(write(OK(open(ptsname(master), O_RDWR | O_NOCTTY)), "x", 1));
        return OK(read(master, &byte, 1)) != 1;
    }
    ACT("semaphore") {
        char name[32];
        sprintf(name, "/probe-%d", getpid());
        OK(sem_open(name, O_CREAT | O_EXCL, 0600, 1) == SEM_FAILED ? -1 : 0);
        return OK(sem_unlink(name));
    }
    ACT("thread") {
        pthread_t thread;
        return pthread_create(&thread, NULL, idle, NULL) || pthread_join(thread, NULL);
    }
    ACT("localhost") {
        struct addrinfo *found;
        return getaddrinfo("localhost", NULL, NULL, &found) != 0;
    }

    /* Leaves a process in a session of its own, with no parent, that ignores polite signals. */
    ACT("detach") {
        if (OK(fork())) return 0;
        OK(setsid());
        if (OK(fork())) return 0;
        signal(SIGTERM, SIG_IGN);
        signal(SIGHUP, SIG_IGN);
        puts("detached");
        sleep(600);
        return 0;
    }
    /* Has a new pid by the time anyone has looked the last one up. */
    ACT("hop") {
        signal(SIGTERM, SIG_IGN);
        puts("hopping");
        for (int hops = 0; hops < 20000 && fork() == 0; hops++) setsid();
        return 0;
    }
    /* Prints how many children it could have at once, up to `number`. */
    ACT("children") {
        int count = 0, gate[2];
        OK(pipe(gate));
        for (pid_t pid; count < number && (pid = fork()) >= 0; count++)
            if (pid == 0) return close(gate[1]), read(gate[0], &byte, 1);
        printf("%d\n", count);
        return 0;
    }
    ACT("allocate") {
        size_t size = (size_t)number << 20;
        memset((void *)OK(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0)), 1, size);
        return 0;
    }
    ACT("reserve") return OK(mmap(NULL, (size_t)number << 20, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0)) == 0;

    ACT("trace") return OK(ptrace(PTRACE_SEIZE, number, NULL, NULL));
    ACT("take-descriptor") return OK(syscall(438, OK(syscall(434, number, 0)), 0, 0)) == 0;
    ACT("starve") return OK(prlimit(number, RLIMIT_NOFILE, &(struct rlimit){0, 0}, NULL));
    ACT("sysv") return OK(shmctl(OK(shmget(IPC_PRIVATE, 4096, 0600)), IPC_RMID, NULL));
    ACT("xattr") return OK(setxattr(argv[2], "user.probe", "x", 1, 0));

    /* Makes each call with arguments that cannot work, and prints the error. Only a filter gives
       these answers to them, so this tells a filter from a kernel that merely refuses. */
    ACT("filtered") {
#define CALL(name, ...) printf("%s=%d\n", name, syscall(__VA_ARGS__) < 0 ? errno : 0)
        CALL("clone3", 435, 0, 0);
        CALL("io_uring", 426, -1, 0, 0, 0, 0, 0);
        CALL("keyctl", SYS_keyctl, -1, 0, 0, 0, 0);
        CALL("clone-newuser", SYS_clone, CLONE_NEWUSER | CLONE_FS, 0, 0, 0, 0);
        CALL("unshare-newuser", SYS_unshare, CLONE_NEWUSER | 1);
        CALL("setns", SYS_setns, -1, 0);
        CALL("mount", SYS_mount, 0, 1, 0, 0, 0);
        CALL("tiocsti", SYS_ioctl, -1, TIOCSTI | 1UL << 32, 0);
        CALL("tioclinux", SYS_ioctl, -1, TIOCLINUX, 0);
        CALL("socket-family", SYS_socket, 9999, SOCK_STREAM, 0);
        return 0;
    }
    return 2;
}
