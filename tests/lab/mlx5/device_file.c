/* The standard ioctl methods are declined, so libibverbs sends the classic commands in their place. mlx5's own
 * methods, which are DEVX and the UARs, are answered here. */
#include "device_file.h"
#include "call.h"
#include "commands.h"
#include "firmware.h"
#include "memory.h"
#include "protocol.h"
#include <errno.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <string.h>

enum { FIRST_KERNEL_WITH_SYNDROMES = 518 };

/* Our own mmap offsets start past all that encode a command. */
#define FIRST_UAR_OFFSET (1ull << 40)

/* Where a method of mlx5's has a handle, it is the first attribute. */
static struct ib_uverbs_attr *handle_of(struct call *call)
{
    return attribute(call, 1 << UVERBS_ID_NS_SHIFT);
}

static int give_number(struct call *call, int id, uint32_t number)
{
    return give(call, id, &number, sizeof number);
}

/* The attribute of the reply follows that of the command. */
static int pass_to_firmware(struct call *call, int command_id, struct object **object)
{
    static uint8_t command[512], reply[8192];
    if (!call->client->has_devx)
        return EINVAL;
    take(call, command_id, command, sizeof command);
    memset(reply, 0, sizeof reply);
    struct outcome outcome = execute(call->client, object, command, reply);
    /* An old kernel turns the status into an errno, and leaves the reply unwritten. */
    if (outcome.status != OK && call->settings->kernel < FIRST_KERNEL_WITH_SYNDROMES)
        return errno_of(outcome);
    if (give(call, command_id + 1, reply, sizeof reply) != 0)
        return EFAULT;
    return outcome.status == OK ? 0 : EREMOTEIO;
}

static int run_general_command(struct call *call)
{
    struct object *none = NULL;
    return pass_to_firmware(call, MLX5_IB_ATTR_DEVX_OTHER_CMD_IN, &none);
}

static int create_devx_object(struct call *call)
{
    struct object *created = NULL;
    int error = pass_to_firmware(call, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN, &created);
    if (error)
        return error;
    if (!created)
        return EINVAL;
    handle_of(call)->data = created->id;
    return 0;
}

static int modify_or_query(struct call *call)
{
    struct object *object = find_owned(call->client, handle_of(call)->data);
    if (!object)
        return ENOENT;
    return pass_to_firmware(call, MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_IN, &object);
}

static int destroy(struct call *call)
{
    struct object *object = find_owned(call->client, handle_of(call)->data);
    if (!object)
        return ENOENT;
    destroy_object(object);
    return 0;
}

static int register_umem(struct call *call)
{
    struct outcome outcome;
    struct object *umem = create_object(call->client, UMEM, false, &outcome);
    if (!umem)
        return errno_of(outcome);
    umem->address = attribute(call, MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR)->data;
    if (pin(umem, umem->address, attribute(call, MLX5_IB_ATTR_DEVX_UMEM_REG_LEN)->data) != 0)
        return ENOMEM;
    handle_of(call)->data = umem->id;
    return give_number(call, MLX5_IB_ATTR_DEVX_UMEM_REG_OUT_ID, umem->id);
}

static int alloc_uar(struct call *call)
{
    struct outcome outcome;
    struct object *uar = create_object(call->client, UAR, false, &outcome);
    if (!uar)
        return errno_of(outcome);
    uint64_t offset = FIRST_UAR_OFFSET + (uint64_t)uar->page * PAGE;
    handle_of(call)->data = uar->id;
    give(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, &offset, sizeof offset);
    give_number(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, PAGE);
    return give_number(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, uar->page);
}

static int alloc_event_channel(struct call *call)
{
    if (call->event_fd < 0)
        return NEEDS_EVENT_FD;
    handle_of(call)->data = call->event_fd;
    return 0;
}

static int subscribe_to_events(struct call *call)
{
    uint32_t id = attribute(call, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE)->data;
    struct object *object = find_owned(call->client, id);
    if (object) {
        object->event_fd = handle_of(call)->data;
        object->event_cookie = attribute(call, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_COOKIE)->data;
    }
    return 0;
}

#define METHOD(object, method) ((object) << 16 | (method))

static int run_method(struct call *call, uint32_t method)
{
    switch (method) {
    case METHOD(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE):
        return run_command(call, attribute(call, UVERBS_ATTR_WRITE_CMD)->data);
    case METHOD(MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC):
        return alloc_uar(call);
    case METHOD(MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_REG):
        return register_umem(call);
    case METHOD(MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_OTHER):
        return run_general_command(call);
    case METHOD(MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_CREATE):
        return create_devx_object(call);
    case METHOD(MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_MODIFY):
    case METHOD(MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_QUERY):
        return modify_or_query(call);
    case METHOD(MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_DESTROY):
    case METHOD(MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_DEREG):
    case METHOD(MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_DESTROY):
        return destroy(call);
    case METHOD(MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_QUERY_EQN):
        return give_number(call, MLX5_IB_ATTR_DEVX_QUERY_EQN_DEV_EQN, 1);
    case METHOD(MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_QUERY_UAR):
        return give_number(call, MLX5_IB_ATTR_DEVX_QUERY_UAR_DEV_IDX, call->client->uars[0]);
    case METHOD(MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD, MLX5_IB_METHOD_DEVX_ASYNC_EVENT_FD_ALLOC):
        return alloc_event_channel(call);
    case METHOD(MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_SUBSCRIBE_EVENT):
        return subscribe_to_events(call);
    default:
        return EPROTONOSUPPORT;
    }
}

int answer_ioctl(struct client *client, uint64_t header_address, int event_fd)
{
    struct ib_uverbs_ioctl_hdr header;
    if (!read_from(client->pid, header_address, &header, sizeof header))
        return EFAULT;
    if (header.num_attrs > MAX_ATTRIBUTES)
        return EINVAL;

    struct call call = {.client = client,
                        .settings = client->adapter->settings,
                        .event_fd = event_fd,
                        .attribute_count = header.num_attrs};
    uint64_t attributes_address = header_address + sizeof header;
    size_t size = header.num_attrs * sizeof *call.attributes;
    if (!read_from(client->pid, attributes_address, call.attributes, size))
        return EFAULT;
    int error = run_method(&call, METHOD((uint32_t)header.object_id, header.method_id));
    if (error)
        return error;
    return write_to(client->pid, attributes_address, call.attributes, size) ? 0 : EFAULT;
}

int answer_mmap(struct client *client, uint64_t offset, uint64_t *offset_in_bar)
{
    if (offset >= FIRST_UAR_OFFSET) {
        *offset_in_bar = offset - FIRST_UAR_OFFSET;
        return 0;
    }
    /* Under an old kernel, the offset holds a command and the index of a UAR. */
    int command = (offset / PAGE >> 8) & 0xff, index = (offset / PAGE) & 0xff;
    if (command == MLX5_IB_MMAP_ALLOC_WC) {
        struct outcome outcome;
        struct object *uar = create_object(client, UAR, false, &outcome);
        if (!uar)
            return errno_of(outcome);
        *offset_in_bar = uar->page * PAGE;
        return 0;
    }
    if (command > MLX5_IB_MMAP_NC_PAGE || index >= client->static_uars)
        return EINVAL;
    *offset_in_bar = client->uars[index] * PAGE;
    return 0;
}
