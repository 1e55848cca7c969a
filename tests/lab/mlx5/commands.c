#include "commands.h"
#include "events.h"
#include "protocol.h"
#include <endian.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <limits.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/mlx5-abi.h>
#include <string.h>
#include <sys/param.h>

enum { FIRST_KERNEL_WITH_DYNAMIC_UARS = 507, SEND_BLOCK_BYTES = 64 };

#define TAKE_COMMON(call, command) take(call, UVERBS_ATTR_CORE_IN, &command, sizeof command)
#define TAKE_OWN(call, command) take(call, UVERBS_ATTR_UHW_IN, &command, sizeof command)
#define GIVE_COMMON(call, reply) give(call, UVERBS_ATTR_CORE_OUT, &reply, sizeof reply)
#define GIVE_OWN(call, reply) give(call, UVERBS_ATTR_UHW_OUT, &reply, sizeof reply)

static uint32_t next_power_of_two(uint32_t least)
{
    uint32_t power = 1;
    while (power < least)
        power *= 2;
    return power;
}

static int get_context(struct call *call)
{
    struct client *client = call->client;
    struct mlx5_ib_alloc_ucontext_req_v2 own;
    TAKE_OWN(call, own);
    bool wants_devx = own.flags & MLX5_IB_ALLOC_UCTX_DEVX;
    if (wants_devx && !call->settings->devx)
        return EINVAL;
    if (call->event_fd < 0)
        return NEEDS_EVENT_FD;

    /* An old kernel allocates all of a context's UARs at once, one for two doorbell registers. */
    int registers = call->settings->kernel < FIRST_KERNEL_WITH_DYNAMIC_UARS ? own.total_num_bfregs : 0;
    while (client->uar_count < registers / 2) {
        struct outcome outcome;
        if (!create_object(client, UAR, false, &outcome)) {
            destroy_all_objects(client);
            return errno_of(outcome);
        }
    }
    client->static_uars = client->uar_count;
    client->async_fd = call->event_fd;
    client->has_devx = wants_devx;
    client->has_context = true;
    count(client->adapter, OPENS, 1);

    struct mlx5_ib_alloc_ucontext_resp own_reply = {
        .qp_tab_size = call->settings->max_qp,
        .bf_reg_size = 512,
        .tot_bfregs = registers,
        .cache_line_size = 64,
        .max_sq_desc_sz = 1024,
        .max_rq_desc_sz = 512,
        .max_send_wqebb = 32768,
        .max_recv_wr = 32768,
        .max_srq_recv_wr = 32768,
        .num_ports = 1,
        .cqe_version = 1,
        .log_uar_size = 12,
        .num_uars_per_page = 1,
        .num_dyn_bfregs = registers ? 1024 : 0,
        .cmds_supp_uhw = MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE | MLX5_USER_CMDS_SUPP_UHW_CREATE_AH,
        .response_length = sizeof own_reply,
    };
    struct ib_uverbs_get_context_resp reply = {.async_fd = call->event_fd, .num_comp_vectors = 8};
    GIVE_OWN(call, own_reply);
    return GIVE_COMMON(call, reply);
}

/* A ConnectX-6. */
static int query_device(struct call *call)
{
    const struct settings *settings = call->settings;
    size_t room = attribute(call, UVERBS_ATTR_CORE_OUT)->len, own_room = attribute(call, UVERBS_ATTR_UHW_OUT)->len;
    if (room == 0)
        return ENOSPC; /* how libibverbs learns that it may send these commands by ioctl */

    uint64_t guid = htobe64(0x0200000000000000 + call->client->adapter->lid);
    struct mlx5_ib_query_device_resp own_reply = {
        .flags = MLX5_IB_QUERY_DEV_RESP_FLAGS_SCAT2CQE_DCT,
        .response_length = MIN(sizeof own_reply, own_room),
    };
    struct ib_uverbs_ex_query_device_resp reply = {.response_length = MIN(sizeof reply, room)};
    reply.base = (struct ib_uverbs_query_device_resp){
        .fw_ver = 20ull << 32 | 35 << 16 | 1012,
        .node_guid = guid,
        .sys_image_guid = guid,
        .max_mr_size = -1,
        .page_size_cap = -PAGE,
        .vendor_id = 0x2c9,
        .vendor_part_id = 4123,
        .max_qp = settings->max_qp,
        .max_qp_wr = 32768,
        .device_cap_flags = 0x21c36,
        .max_sge = 30,
        .max_sge_rd = 30,
        .max_cq = settings->cqs,
        .max_cqe = 4194303,
        .max_mr = settings->mkeys,
        .max_pd = 1 << 23,
        .max_qp_rd_atom = 16,
        .max_res_rd_atom = 16 * settings->max_qp,
        .max_qp_init_rd_atom = 16,
        .atomic_cap = IBV_ATOMIC_HCA,
        .max_ah = INT_MAX,
        .max_srq = settings->srqs,
        .max_srq_wr = 32767,
        .max_srq_sge = 31,
        .max_pkeys = 128,
        .local_ca_ack_delay = 16,
        .phys_port_cnt = 1,
    };
    GIVE_OWN(call, own_reply);
    return GIVE_COMMON(call, reply);
}

static int query_port(struct call *call)
{
    enum { WIDTH_4X = 2, SPEED_HDR = 64, SPEED_NDR = 128, LINK_UP = 5 };
    struct ib_uverbs_query_port command;
    TAKE_COMMON(call, command);
    if (command.port_num != 1)
        return EINVAL;
    struct ib_uverbs_query_port_resp reply = {
        .max_msg_sz = 1 << 30,
        .gid_tbl_len = 1,
        .pkey_tbl_len = 1,
        .lid = call->client->adapter->lid,
        .sm_lid = 1,
        .state = IBV_PORT_ACTIVE,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = IBV_MTU_4096,
        .max_vl_num = 3,
        .subnet_timeout = 18,
        .active_width = WIDTH_4X,
        .active_speed = call->settings->ndr ? SPEED_NDR : SPEED_HDR,
        .phys_state = LINK_UP,
        .link_layer = IBV_LINK_LAYER_INFINIBAND,
    };
    return GIVE_COMMON(call, reply);
}

static int alloc_pd(struct call *call)
{
    struct outcome outcome;
    struct object *pd = create_object(call->client, PD, false, &outcome);
    if (!pd)
        return errno_of(outcome);
    struct mlx5_ib_alloc_pd_resp own_reply = {.pdn = pd->id};
    struct ib_uverbs_alloc_pd_resp reply = {.pd_handle = pd->id};
    GIVE_OWN(call, own_reply);
    return GIVE_COMMON(call, reply);
}

static int reg_mr(struct call *call)
{
    struct ib_uverbs_reg_mr command;
    TAKE_COMMON(call, command);
    if (command.access_flags & IBV_ACCESS_ON_DEMAND)
        return EOPNOTSUPP;
    struct outcome outcome;
    struct object *key = create_object(call->client, MKEY, false, &outcome);
    if (!key)
        return errno_of(outcome);
    key->iova = command.hca_va;
    key->address = command.start;
    key->length = command.length;
    if (pin(key, command.start, command.length) != 0)
        return ENOMEM;
    struct ib_uverbs_reg_mr_resp reply = {.mr_handle = key->id, .lkey = key->id << 8, .rkey = key->id << 8};
    return GIVE_COMMON(call, reply);
}

static int create_comp_channel(struct call *call)
{
    if (call->event_fd < 0)
        return NEEDS_EVENT_FD;
    struct ib_uverbs_create_comp_channel_resp reply = {.fd = call->event_fd};
    return GIVE_COMMON(call, reply);
}

/* An extended command is its plain twin without the address of the reply at its start. */
static void take_extended(struct call *call, bool is_extended, void *command, size_t size)
{
    char bytes[256];
    take(call, UVERBS_ATTR_CORE_IN, bytes, sizeof bytes);
    memcpy(command, is_extended ? bytes : bytes + sizeof(uint64_t), size);
}

static int create_cq(struct call *call, bool is_extended)
{
    struct ib_uverbs_ex_create_cq command;
    struct mlx5_ib_create_cq own;
    take_extended(call, is_extended, &command, sizeof command);
    TAKE_OWN(call, own);
    bool has_uar = call->client->static_uars > 0 || own.flags & MLX5_IB_CREATE_CQ_FLAGS_UAR_PAGE_INDEX;
    if (!has_uar)
        return EINVAL;

    struct outcome outcome;
    struct object *cq = create_object(call->client, CQ, false, &outcome);
    if (!cq)
        return errno_of(outcome);
    cq->receives.start = own.buf_addr;
    cq->receives.entries = next_power_of_two(command.cqe + 1);
    cq->receives.stride = own.cqe_size;
    cq->doorbell_record = own.db_addr;
    cq->event_cookie = command.user_handle;
    cq->event_fd = command.comp_channel;
    if (pin(cq, own.buf_addr, (uint64_t)cq->receives.entries * cq->receives.stride) != 0)
        return ENOMEM;

    struct mlx5_ib_create_cq_resp own_reply = {.cqn = cq->id};
    struct ib_uverbs_ex_create_cq_resp reply = {.base = {.cq_handle = cq->id, .cqe = cq->receives.entries - 1},
                                                .response_length = sizeof reply};
    GIVE_OWN(call, own_reply);
    return GIVE_COMMON(call, reply);
}

static int create_srq(struct call *call)
{
    struct ib_uverbs_create_srq command;
    struct mlx5_ib_create_srq own;
    TAKE_COMMON(call, command);
    TAKE_OWN(call, own);
    struct outcome outcome;
    struct object *srq = create_object(call->client, SRQ, false, &outcome);
    if (!srq)
        return errno_of(outcome);
    srq->receives.start = own.buf_addr;
    srq->receives.entries = next_power_of_two(command.max_wr + 1);
    srq->receives.stride = MAX(32, next_power_of_two(16 + 16 * command.max_sge));
    srq->doorbell_record = own.db_addr;
    srq->is_linked_list = true;
    if (pin(srq, own.buf_addr, (uint64_t)srq->receives.entries * srq->receives.stride) != 0)
        return ENOMEM;

    struct mlx5_ib_create_srq_resp own_reply = {.srqn = srq->id};
    struct ib_uverbs_create_srq_resp reply = {
        .srq_handle = srq->id, .max_wr = srq->receives.entries - 1, .max_sge = command.max_sge, .srqn = srq->id};
    GIVE_OWN(call, own_reply);
    return GIVE_COMMON(call, reply);
}

/* -1 for a type that is not modelled. */
static int kind_of_qp(int qp_type, uint32_t own_flags)
{
    if (own_flags & MLX5_QP_FLAG_TYPE_DCT)
        return DCT;
    if (own_flags & MLX5_QP_FLAG_TYPE_DCI)
        return DCI;
    if (qp_type == IBV_QPT_UD)
        return UD;
    return qp_type == IBV_QPT_RC ? RC : -1;
}

static int create_qp(struct call *call, bool is_extended)
{
    struct ib_uverbs_ex_create_qp command;
    struct mlx5_ib_create_qp own;
    take_extended(call, is_extended, &command, sizeof command);
    TAKE_OWN(call, own);
    int kind = kind_of_qp(command.qp_type, own.flags);
    if (kind < 0 || ((kind == DCI || kind == DCT) && !call->settings->dc))
        return EOPNOTSUPP;
    bool has_uar = call->client->static_uars > 0 || own.flags & MLX5_QP_FLAG_UAR_PAGE_INDEX;
    if (kind != DCT && !has_uar)
        return EINVAL;

    struct outcome outcome;
    struct object *qp = create_object(call->client, kind, false, &outcome);
    if (!qp)
        return errno_of(outcome);
    uint32_t receive_bytes = own.rq_wqe_count << own.rq_wqe_shift;
    qp->receives = (struct ring){.start = own.buf_addr, .entries = own.rq_wqe_count, .stride = 1 << own.rq_wqe_shift};
    qp->sends = (struct ring){.start = own.buf_addr + receive_bytes, .entries = own.sq_wqe_count};
    qp->doorbell_record = own.db_addr;
    qp->user_index = own.uidx;
    qp->send_cq = command.send_cq_handle;
    qp->receive_cq = command.recv_cq_handle;
    qp->srq = command.is_srq ? command.srq_handle : 0;
    qp->event_cookie = command.user_handle;
    qp->event_fd = call->client->async_fd;
    if (pin(qp, own.buf_addr, receive_bytes + SEND_BLOCK_BYTES * own.sq_wqe_count) != 0)
        return ENOMEM;

    struct mlx5_ib_create_qp_resp own_reply = {.bfreg_index = 0};
    struct ib_uverbs_ex_create_qp_resp reply = {.response_length = sizeof reply};
    reply.base = (struct ib_uverbs_create_qp_resp){
        .qp_handle = qp->id,
        .qpn = qp->id,
        .max_send_wr = command.max_send_wr,
        .max_recv_wr = command.max_recv_wr,
        .max_send_sge = command.max_send_sge,
        .max_recv_sge = command.max_recv_sge,
        .max_inline_data = command.max_inline_data,
    };
    GIVE_OWN(call, own_reply);
    return GIVE_COMMON(call, reply);
}

static int modify_qp(struct call *call)
{
    struct ib_uverbs_modify_qp command;
    TAKE_COMMON(call, command);
    struct object *qp = find_owned(call->client, command.qp_handle);
    if (!qp)
        return EINVAL;
    if (command.attr_mask & IBV_QP_DEST_QPN)
        qp->peer = command.dest_qp_num;
    if (command.attr_mask & IBV_QP_STATE)
        set_state(qp, command.qp_state);
    struct mlx5_ib_modify_qp_resp own_reply = {.response_length = sizeof own_reply, .dctn = qp->id};
    struct ib_uverbs_ex_modify_qp_resp reply = {.response_length = sizeof reply};
    GIVE_OWN(call, own_reply);
    return GIVE_COMMON(call, reply);
}

static int query_qp(struct call *call)
{
    struct ib_uverbs_query_qp command;
    TAKE_COMMON(call, command);
    struct object *qp = find_owned(call->client, command.qp_handle);
    if (!qp)
        return EINVAL;
    struct ib_uverbs_query_qp_resp reply = {.qp_state = qp->state, .cur_qp_state = qp->state, .dest_qp_num = qp->peer};
    return GIVE_COMMON(call, reply);
}

/* The commands that destroy a QP, a CQ and an SRQ start alike, and so do their replies. */
static int destroy_queue(struct call *call)
{
    struct ib_uverbs_destroy_qp command;
    TAKE_COMMON(call, command);
    struct object *queue = find_owned(call->client, command.qp_handle);
    if (!queue)
        return ENOENT;
    struct ib_uverbs_destroy_qp_resp reply = {.events_reported = withdraw_events(queue)};
    destroy_object(queue);
    return GIVE_COMMON(call, reply);
}

static int destroy_pd_or_mr(struct call *call)
{
    uint32_t handle;
    TAKE_COMMON(call, handle);
    struct object *object = find_owned(call->client, handle);
    if (!object)
        return ENOENT;
    destroy_object(object);
    return 0;
}

int run_command(struct call *call, uint32_t number)
{
    bool is_extended = number & IB_USER_VERBS_CMD_FLAG_EXTENDED;
    switch (number & ~IB_USER_VERBS_CMD_FLAG_EXTENDED) {
    case IB_USER_VERBS_CMD_GET_CONTEXT:
        return get_context(call);
    case IB_USER_VERBS_CMD_QUERY_DEVICE:
        return query_device(call);
    case IB_USER_VERBS_CMD_QUERY_PORT:
        return query_port(call);
    case IB_USER_VERBS_CMD_ALLOC_PD:
        return alloc_pd(call);
    case IB_USER_VERBS_CMD_REG_MR:
        return reg_mr(call);
    case IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL:
        return create_comp_channel(call);
    case IB_USER_VERBS_CMD_CREATE_CQ:
        return create_cq(call, is_extended);
    case IB_USER_VERBS_CMD_CREATE_SRQ:
        return create_srq(call);
    case IB_USER_VERBS_CMD_CREATE_QP:
        return create_qp(call, is_extended);
    case IB_USER_VERBS_CMD_MODIFY_QP:
        return modify_qp(call);
    case IB_USER_VERBS_CMD_QUERY_QP:
        return query_qp(call);
    case IB_USER_VERBS_CMD_MODIFY_SRQ:
        return 0; /* its limit's event is not modelled */
    case IB_USER_VERBS_CMD_RESIZE_CQ:
        return EOPNOTSUPP;
    case IB_USER_VERBS_CMD_DESTROY_CQ:
    case IB_USER_VERBS_CMD_DESTROY_SRQ:
    case IB_USER_VERBS_CMD_DESTROY_QP:
        return destroy_queue(call);
    case IB_USER_VERBS_CMD_DEALLOC_PD:
    case IB_USER_VERBS_CMD_DEREG_MR:
        return destroy_pd_or_mr(call);
    default:
        fprintf(stderr, "mlx5-driver: verbs command %#x is not modelled\n", number);
        return EOPNOTSUPP;
    }
}
