/* One ioctl on a device file. Its arguments and results are a list of numbered attributes. */
#pragma once
#include "objects.h"
#include <rdma/rdma_user_ioctl_cmds.h>

enum { MAX_ATTRIBUTES = 32 };

struct call {
    struct client *client;
    const struct settings *settings;
    int event_fd; /* one that the client has made for this call, or -1 */
    int attribute_count;
    struct ib_uverbs_attr attributes[MAX_ATTRIBUTES];
    struct ib_uverbs_attr absent;
};

/* One that the call lacks reads as zeros. */
struct ib_uverbs_attr *attribute(struct call *call, int id);

/* Copies an argument, and fills the rest of `to` with zeros. */
void take(struct call *call, int id, void *to, size_t size);

/* Copies a result, cut or padded to the room that the client gave. Returns 0 or EFAULT. */
int give(struct call *call, int id, const void *from, size_t size);
