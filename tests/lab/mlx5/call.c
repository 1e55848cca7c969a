#include "call.h"
#include "memory.h"
#include <errno.h>
#include <string.h>
#include <sys/param.h>

struct ib_uverbs_attr *attribute(struct call *call, int id)
{
    for (int i = 0; i < call->attribute_count; i++)
        if (call->attributes[i].attr_id == id)
            return &call->attributes[i];
    memset(&call->absent, 0, sizeof call->absent);
    return &call->absent;
}

void take(struct call *call, int id, void *to, size_t size)
{
    struct ib_uverbs_attr *argument = attribute(call, id);
    memset(to, 0, size);
    /* A short argument lies in place of its address. */
    if (argument->len <= sizeof argument->data)
        memcpy(to, &argument->data, MIN(size, argument->len));
    else
        read_from(call->client->pid, argument->data, to, MIN(size, argument->len));
}

int give(struct call *call, int id, const void *from, size_t size)
{
    static char padded[1 << 16];
    struct ib_uverbs_attr *result = attribute(call, id);
    result->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
    memset(padded, 0, result->len);
    memcpy(padded, from, MIN(size, result->len));
    return write_to(call->client->pid, result->data, padded, result->len) ? 0 : EFAULT;
}
