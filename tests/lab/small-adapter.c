/* Makes each Soft-RoCE adapter behave like a small one that belongs to a single node: it reports
 * the max_qp in /run/small-adapter and refuses the node's QPs past it with ENOMEM.
 * It sits at the system calls, beneath every library, and shares no code with the product. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <pthread.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_netlink.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum { ADAPTERS = 2, MOST_QPS = 1024, FIRST_UVERBS_MINOR = 192 };

/* A QP is a locked byte in the node's /dev/shm, so the kernel frees a dead process's share. */
static struct { int file; char held[MOST_QPS]; } adapters[ADAPTERS];
static pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER;

static int max_qp(void)
{
    char text[16] = "";
    int file = open("/run/small-adapter", O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        (void)!read(file, text, sizeof text - 1);
        close(file);
    }
    return atoi(text);
}

static int lock(int adapter, int command, short type, int slot)
{
    if (!adapters[adapter].file) {
        char path[64];
        snprintf(path, sizeof path, "/dev/shm/small-adapter%d", adapter);
        adapters[adapter].file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        fchmod(adapters[adapter].file, 0666);
    }
    struct flock range = {.l_type = type, .l_start = slot, .l_len = 1};
    int failed = fcntl(adapters[adapter].file, command, &range);
    return command == F_GETLK ? range.l_type != F_UNLCK : !failed;
}

static int take_slot(int adapter, int limit)
{
    int taken = 0;
    pthread_mutex_lock(&accounts);
    for (int slot = 0; slot < limit && !taken; slot++)
        if (!adapters[adapter].held[slot] && lock(adapter, F_SETLK, F_WRLCK, slot))
            taken = adapters[adapter].held[slot] = 1;
    pthread_mutex_unlock(&accounts);
    return taken;
}

static void free_slot(int adapter)
{
    pthread_mutex_lock(&accounts);
    char *slot = memchr(adapters[adapter].held, 1, MOST_QPS);
    if (slot) {
        *slot = 0;
        lock(adapter, F_SETLK, F_UNLCK, slot - adapters[adapter].held);
    }
    pthread_mutex_unlock(&accounts);
}

static struct ib_uverbs_attr *attribute(struct ib_uverbs_ioctl_hdr *call, int id)
{
    for (int i = 0; i < call->num_attrs; i++)
        if (call->attrs[i].attr_id == id)
            return &call->attrs[i];
    return NULL;
}

/* The older command that this call carries, or -1. */
static int tunnelled(struct ib_uverbs_ioctl_hdr *call)
{
    if (call->object_id != UVERBS_OBJECT_DEVICE || call->method_id != UVERBS_METHOD_INVOKE_WRITE)
        return -1;
    struct ib_uverbs_attr *command = attribute(call, UVERBS_ATTR_WRITE_CMD);
    return command ? (int)(command->data & IB_USER_VERBS_CMD_COMMAND_MASK) : -1;
}

int ioctl(int fd, unsigned long request, struct ib_uverbs_ioctl_hdr *call)
{
    struct stat device;
    int limit = request == RDMA_VERBS_IOCTL ? max_qp() : 0;
    if (!limit || fstat(fd, &device))
        return syscall(SYS_ioctl, fd, request, call);
    int adapter = (minor(device.st_rdev) - FIRST_UVERBS_MINOR) % ADAPTERS;
    int on_qp = call->object_id == UVERBS_OBJECT_QP, old = tunnelled(call);
    int creates = (on_qp && call->method_id == UVERBS_METHOD_QP_CREATE) || old == IB_USER_VERBS_CMD_CREATE_QP;
    int destroys = (on_qp && call->method_id == UVERBS_METHOD_QP_DESTROY) || old == IB_USER_VERBS_CMD_DESTROY_QP;

    if (creates && !take_slot(adapter, limit)) {
        errno = ENOMEM;
        return -1;
    }
    int result = syscall(SYS_ioctl, fd, request, call), error = errno;
    if (result ? creates : destroys)
        free_slot(adapter);
    if (!result && old == IB_USER_VERBS_CMD_QUERY_DEVICE)
        ((struct ib_uverbs_query_device_resp *)attribute(call, UVERBS_ATTR_CORE_OUT)->data)->max_qp = limit;
    errno = error;
    return result;
}

/* All nodes share the real adapter, so RDMA netlink's summary is cut down to this node's QPs. */
ssize_t recv(int fd, void *bytes, size_t size, int flags)
{
    ssize_t length = recvfrom(fd, bytes, size, flags, NULL, NULL);
    int error = errno, summary = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_RES_GET), limit;
    int protocol = 0;
    socklen_t protocol_size = sizeof protocol;
    struct nlmsghdr *message = bytes;
    if (length > (ssize_t)sizeof *message && !(flags & MSG_TRUNC) && message->nlmsg_type == summary &&
        !getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &protocol_size) && protocol == NETLINK_RDMA &&
        (limit = max_qp()))
        for (int left = length; NLMSG_OK(message, left); message = NLMSG_NEXT(message, left)) {
            char *name = memmem(message, message->nlmsg_len, "rxe", 3);
            char *entry = memmem(message, message->nlmsg_len, "qp\0", 4);
            if (!name || !entry)
                continue;
            int adapter = (name[3] - '0') % ADAPTERS;
            __u64 count = 0;
            pthread_mutex_lock(&accounts);
            for (int slot = 0; slot < limit; slot++)
                count += adapters[adapter].held[slot] || lock(adapter, F_GETLK, F_WRLCK, slot);
            pthread_mutex_unlock(&accounts);
            memcpy(entry + 4 + NLA_HDRLEN, &count, sizeof count);
        }
    errno = error;
    return length;
}
