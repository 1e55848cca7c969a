/* Preloaded into every process: shows the pinned memory that the driver counts, and the limit that it enforces,
 * where a kernel would. That is getrlimit, and the `status` and `limits` of a process in /proc. */
#include "preload.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static uint64_t ask_for_number(struct request request)
{
    int errno_before = errno, driver = connect_to_driver();
    uint64_t number = 0;
    if (driver >= 0) {
        number = ask(driver, request).value;
        close(driver);
    }
    errno = errno_before;
    return number;
}

/* 0 is no limit. */
static uint64_t memlock_limit(void)
{
    return ask_for_number((struct request){.operation = GET_MEMLOCK, .node = this_node()});
}

/* This machine's own hard limit may be 8 MiB and fixed, so it never shows. */
int getrlimit(__rlimit_resource_t resource, struct rlimit *limit)
{
    if (resource != RLIMIT_MEMLOCK)
        return syscall(SYS_prlimit64, 0, resource, NULL, limit);
    uint64_t bytes = memlock_limit();
    limit->rlim_cur = limit->rlim_max = bytes > 0 ? bytes : RLIM_INFINITY;
    return 0;
}

int getrlimit64(__rlimit_resource_t resource, struct rlimit64 *limit)
{
    return getrlimit(resource, (struct rlimit *)limit);
}

/* What getrlimit reports may be more than the kernel would let a process set. */
int setrlimit(__rlimit_resource_t resource, const struct rlimit *limit)
{
    return resource == RLIMIT_MEMLOCK ? 0 : syscall(SYS_prlimit64, 0, resource, limit, NULL);
}

/* The pid whose `status` or `limits` the path names, or 0. */
static int process_named_by(const char *path)
{
    char process[16], file[16];
    if (!path || sscanf(path, "/proc/%15[^/]/%15s", process, file) != 2)
        return 0;
    if (strcmp(file, "status") != 0 && strcmp(file, "limits") != 0)
        return 0;
    return strcmp(process, "self") == 0 ? getpid() : atoi(process);
}

static void copy_line(int to, const char *line, int pid)
{
    uint64_t capabilities;
    if (strncmp(line, "VmPin:", 6) == 0) {
        uint64_t bytes = ask_for_number((struct request){.operation = GET_PINNED, .value = pid});
        dprintf(to, "VmPin:\t%8" PRIu64 " kB\n", bytes / 1024);
    } else if (strncmp(line, "Max locked memory", 17) == 0) {
        char limit[24] = "unlimited";
        if (memlock_limit() > 0)
            snprintf(limit, sizeof limit, "%" PRIu64, memlock_limit());
        dprintf(to, "%-25s %-20s %-20s %-10s\n", "Max locked memory", limit, limit, "bytes");
    } else if (sscanf(line, "CapEff: %" SCNx64, &capabilities) == 1 && memlock_limit() > 0) {
        /* The driver holds root to the limit too. */
        dprintf(to, "CapEff:\t%016" PRIx64 "\n", capabilities & ~((uint64_t)1 << CAP_IPC_LOCK));
    } else {
        dprintf(to, "%s", line);
    }
}

/* Returns a descriptor for an edited copy in place of `real`, or `real` itself if there can be no copy. */
static int edited_copy(int real, int pid, int flags)
{
    int copy = memfd_create("proc", flags & O_CLOEXEC ? MFD_CLOEXEC : 0);
    if (copy < 0)
        return real;
    FILE *lines = fdopen(real, "r");
    if (!lines) {
        close(copy);
        return real;
    }
    char line[4096];
    while (fgets(line, sizeof line, lines))
        copy_line(copy, line, pid);
    fclose(lines);
    lseek(copy, 0, SEEK_SET);
    return copy;
}

static int open_in(int folder, const char *path, int flags, va_list rest)
{
    mode_t mode = __OPEN_NEEDS_MODE(flags) ? va_arg(rest, mode_t) : 0;
    int fd = syscall(SYS_openat, folder, path, flags, mode);
    int pid = fd >= 0 ? process_named_by(path) : 0;
    return pid > 0 ? edited_copy(fd, pid, flags) : fd;
}

int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int fd = open_in(AT_FDCWD, path, flags, rest);
    va_end(rest);
    return fd;
}

int openat(int folder, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int fd = open_in(folder, path, flags, rest);
    va_end(rest);
    return fd;
}

int open64(const char *path, int flags, ...) __attribute__((alias("open")));
int openat64(int folder, const char *path, int flags, ...) __attribute__((alias("openat")));

/* The C library's fopen does not go through `open`. Its fopen64 is the same function, and is left alone. */
FILE *fopen(const char *path, const char *mode)
{
    if (process_named_by(path) <= 0)
        return fopen64(path, mode);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 ? fdopen(fd, "r") : NULL;
}
