/* The driver reaches into its clients' memory, as a kernel or an adapter would. Each call returns whether it could. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

static inline bool read_from(int pid, uint64_t address, void *to, size_t size)
{
    struct iovec ours = {to, size}, theirs = {(void *)address, size};
    return process_vm_readv(pid, &ours, 1, &theirs, 1, 0) == (ssize_t)size;
}

static inline bool write_to(int pid, uint64_t address, const void *from, size_t size)
{
    struct iovec ours = {(void *)from, size}, theirs = {(void *)address, size};
    return process_vm_writev(pid, &ours, 1, &theirs, 1, 0) == (ssize_t)size;
}
