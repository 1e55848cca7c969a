/* Preloaded into every process: hands ioctl and mmap on /dev/infiniband/uverbsN, and RDMA netlink, to the driver.
 * A device file is /dev/null. Its first ioctl puts a socket in its place, so close and exit need no hook. */
#include "preload.h"
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <pthread.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* Threads share a connection, and each must get its own reply. */
static pthread_mutex_t conversation = PTHREAD_MUTEX_INITIALIZER;

static void unlock_in_child(void)
{
    pthread_mutex_init(&conversation, NULL);
}

__attribute__((constructor)) static void prepare_for_forks(void)
{
    pthread_atfork(NULL, NULL, unlock_in_child);
}

struct reply ask(int connection, struct request request)
{
    struct reply reply = {.error = EIO};
    pthread_mutex_lock(&conversation);
    /* By system call, as the real ioctl is no point of cancellation. */
    if (TEMP_FAILURE_RETRY(syscall(SYS_sendto, connection, &request, sizeof request, MSG_NOSIGNAL, NULL, 0)) > 0)
        TEMP_FAILURE_RETRY(syscall(SYS_recvfrom, connection, &reply, sizeof reply, 0, NULL, NULL));
    pthread_mutex_unlock(&conversation);
    return reply;
}

/* From the host name, since Hydra copies the launch node's environment to every rank. */
int this_node(void)
{
    char name[64] = "";
    int node = 0;
    gethostname(name, sizeof name - 1);
    sscanf(name, "n%d", &node);
    return node;
}

static bool is_attached(int fd)
{
    struct sockaddr_un peer = {0};
    socklen_t size = sizeof peer;
    return getpeername(fd, (struct sockaddr *)&peer, &size) == 0 && strcmp(peer.sun_path, SOCKET_PATH) == 0;
}

/* Puts a connection to the driver in the place of an open device file. Returns 0 or an errno. */
static int attach(int fd)
{
    char link[32], path[64] = "";
    struct request request = {.operation = OPEN_DEVICE, .node = this_node()};
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) < 0 || sscanf(path, "/dev/infiniband/uverbs%d", &request.unit) != 1)
        return ENOTTY;
    int driver = connect_to_driver();
    if (driver < 0)
        return errno;
    dup3(driver, fd, O_CLOEXEC);
    close(driver);
    return ask(fd, request).error;
}

/* Both ends of a pipe in one descriptor. The driver reaches it through /proc. */
static int make_event_file(void)
{
    int ends[2];
    char path[32];
    if (pipe(ends) != 0)
        return -1;
    close(ends[1]);
    snprintf(path, sizeof path, "/proc/self/fd/%d", ends[0]);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    close(ends[0]);
    return fd;
}

/* Returns 0 or an errno. */
static int verbs_ioctl(int fd, void *header)
{
    struct request request = {.operation = IOCTL, .event_fd = -1, .value = (uintptr_t)header};
    int error = is_attached(fd) ? 0 : attach(fd);
    if (error)
        return error;
    error = ask(fd, request).error;
    if (error != NEEDS_EVENT_FD)
        return error;

    request.event_fd = make_event_file();
    if (request.event_fd < 0)
        return errno;
    error = ask(fd, request).error;
    if (error)
        close(request.event_fd);
    return error;
}

int ioctl(int fd, unsigned long command, ...)
{
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if ((uint32_t)command != (uint32_t)RDMA_VERBS_IOCTL)
        return syscall(SYS_ioctl, fd, command, argument);

    int errno_before = errno, error = verbs_ioctl(fd, argument);
    errno = error ? error : errno_before;
    return error ? -1 : 0;
}

/* UCX overwrites the code of the mmap that dlsym finds. A version that is not the default hides ours from dlsym. */
__attribute__((symver("mmap@" LIBC_VERSION), symver("mmap64@" LIBC_VERSION)))
void *map(void *at, size_t size, int protection, int flags, int fd, off_t offset)
{
    static __typeof__(mmap) *real_mmap;
    if (!real_mmap)
        real_mmap = dlsym(RTLD_NEXT, "mmap");
    int errno_before = errno;
    void *mapped = real_mmap(at, size, protection, flags, fd, offset);
    if (mapped != MAP_FAILED || errno != ENODEV) /* a socket cannot be mapped */
        return mapped;

    struct reply reply = {.error = ENODEV};
    if (is_attached(fd))
        reply = ask(fd, (struct request){.operation = MMAP, .value = offset});
    errno = reply.error ? reply.error : errno_before;
    if (reply.error)
        return MAP_FAILED;
    int bar = open(BAR_PATH, O_RDWR | O_CLOEXEC);
    mapped = real_mmap(at, size, protection, flags, bar, reply.value);
    close(bar);
    return mapped;
}

/* libnl cannot bind the socket that this gives, so libibverbs falls back to sysfs. */
int socket(int domain, int type, int protocol)
{
    if (domain != AF_NETLINK || protocol != NETLINK_RDMA)
        return syscall(SYS_socket, domain, type, protocol);
    int driver = connect_to_driver();
    if (driver < 0)
        return -1;
    int error = ask(driver, (struct request){.operation = OPEN_NETLINK, .node = this_node()}).error;
    if (error) {
        close(driver);
        errno = error;
        return -1;
    }
    return driver;
}
