/* QP numbers and keys are unique on the fabric, so addresses and access rights are not looked at. */
#include "transfers.h"
#include "completions.h"
#include "memory.h"
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { SEGMENT_BYTES = 16, ROUTING_HEADER_BYTES = 40, LONGEST_RECEIVE_ENTRY = 512 };
enum direction { FROM_REGION, TO_REGION };

/* The message in transit, with room for `size` bytes. */
static char *message(size_t size)
{
    static char *bytes;
    static size_t capacity;
    if (size > capacity) {
        capacity = 2 * size;
        bytes = realloc(bytes, capacity);
    }
    return bytes;
}

static bool copy(enum direction direction, uint32_t key, uint64_t iova, char *bytes, size_t size)
{
    if (size == 0)
        return true;
    struct object *region = find_object(key >> 8);
    if (!region || region->kind != MKEY || iova < region->iova || iova - region->iova + size > region->length)
        return false;
    uint64_t address = region->address + iova - region->iova;
    if (region->parent)
        return copy(direction, region->parent, address, bytes, size);
    if (direction == TO_REGION)
        return write_to(region->owner->pid, address, bytes, size);
    return read_from(region->owner->pid, address, bytes, size);
}

/* Appends to the message what the segments hold or point at. */
static bool gather(char *at, char *end, size_t *size)
{
    while (at < end) {
        struct mlx5_wqe_data_seg *segment = (struct mlx5_wqe_data_seg *)at;
        uint32_t bytes = be32toh(segment->byte_count) & ~MLX5_INLINE_SEG;
        char *to = message(*size + bytes) + *size;
        if (be32toh(segment->byte_count) & MLX5_INLINE_SEG) {
            char *data = at + sizeof segment->byte_count;
            if (data + bytes > end)
                return false;
            memcpy(to, data, bytes);
            at += roundup(sizeof segment->byte_count + bytes, SEGMENT_BYTES);
        } else {
            if (!copy(FROM_REGION, be32toh(segment->lkey), be64toh(segment->addr), to, bytes))
                return false;
            at += SEGMENT_BYTES;
        }
        *size += bytes;
    }
    return true;
}

/* Deals the message out to the buffers that the segments point at. */
static bool scatter(char *at, char *end, size_t size)
{
    char *from = message(size);
    for (; size > 0 && at < end; at += SEGMENT_BYTES) {
        struct mlx5_wqe_data_seg *segment = (struct mlx5_wqe_data_seg *)at;
        size_t bytes = MIN(size, be32toh(segment->byte_count));
        if (!copy(TO_REGION, be32toh(segment->lkey), be64toh(segment->addr), from, bytes))
            return false;
        from += bytes;
        size -= bytes;
    }
    return size == 0;
}

/* Uses up the target's next receive buffer. The data of an RDMA write is in place already. */
static int deliver(struct object *sender, struct object *target, int opcode, __be32 immediate, size_t size)
{
    struct object *queue = target->srq ? find_object(target->srq) : target;
    if (!queue || queue->receives.entries == 0 || queue->receives.stride > LONGEST_RECEIVE_ENTRY)
        return MLX5_CQE_SYNDROME_REMOTE_OP_ERR;
    struct ring *ring = &queue->receives;
    __be32 posted;
    if (!read_from(target->owner->pid, queue->doorbell_record, &posted, sizeof posted))
        return MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;
    if ((uint16_t)be32toh(posted) == (uint16_t)ring->taken)
        return MUST_WAIT;

    _Alignas(SEGMENT_BYTES) char entry[LONGEST_RECEIVE_ENTRY];
    uint32_t index = (queue->is_linked_list ? queue->list_head : ring->taken) % ring->entries;
    if (!read_from(target->owner->pid, ring->start + index * ring->stride, entry, ring->stride))
        return MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;
    char *segments = target->srq ? entry + sizeof(struct mlx5_wqe_srq_next_seg) : entry;
    if (opcode != MLX5_CQE_RESP_WR_IMM && !scatter(segments, entry + ring->stride, size))
        return MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR;

    struct mlx5_cqe64 completion = {
        .slid = htobe16(sender->owner->adapter->lid),
        .flags_rqpn = htobe32(sender->id),
        .imm_inval_pkey = immediate,
        .byte_cnt = htobe32(size),
        .wqe_counter = htobe16(queue->is_linked_list ? index : ring->taken),
    };
    queue->list_head = be16toh(((struct mlx5_wqe_srq_next_seg *)entry)->next_wqe_index);
    ring->taken++;
    complete(target, target->receive_cq, opcode, completion);
    return 0;
}

/* A request, with its target found. `at` is past the control segment and the address. */
struct work {
    struct object *qp, *target;
    int opcode;
    __be32 immediate;
    char *at, *end;
};

static int send_message(struct work work, size_t *size)
{
    if (work.qp->kind == UD) {
        *size = ROUTING_HEADER_BYTES;
        memset(message(*size), 0, *size);
    }
    if (!gather(work.at, work.end, size))
        return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
    int opcode = work.opcode == MLX5_OPCODE_SEND ? MLX5_CQE_RESP_SEND : MLX5_CQE_RESP_SEND_IMM;
    int error = deliver(work.qp, work.target, opcode, work.immediate, *size);
    /* A datagram that cannot be delivered is lost without a word. */
    return work.qp->kind == UD ? 0 : error;
}

static int rdma_write(struct work work, size_t *size)
{
    struct mlx5_wqe_raddr_seg *remote = (struct mlx5_wqe_raddr_seg *)work.at;
    if (!gather(work.at + sizeof *remote, work.end, size))
        return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
    if (!copy(TO_REGION, be32toh(remote->rkey), be64toh(remote->raddr), message(*size), *size))
        return MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR;
    if (work.opcode == MLX5_OPCODE_RDMA_WRITE)
        return 0;
    return deliver(work.qp, work.target, MLX5_CQE_RESP_WR_IMM, work.immediate, *size);
}

static int rdma_read(struct work work, size_t *size)
{
    struct mlx5_wqe_raddr_seg *remote = (struct mlx5_wqe_raddr_seg *)work.at;
    char *segments = work.at + sizeof *remote;
    for (char *at = segments; at < work.end; at += SEGMENT_BYTES)
        *size += be32toh(((struct mlx5_wqe_data_seg *)at)->byte_count) & ~MLX5_INLINE_SEG;
    if (!copy(FROM_REGION, be32toh(remote->rkey), be64toh(remote->raddr), message(*size), *size))
        return MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR;
    return scatter(segments, work.end, *size) ? 0 : MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
}

int transfer(struct object *qp, struct mlx5_wqe_ctrl_seg *control, char *end, size_t *size)
{
    struct work work = {.qp = qp,
                        .opcode = be32toh(control->opmod_idx_opcode) & 0xff,
                        .immediate = control->imm,
                        .at = (char *)(control + 1),
                        .end = end};
    if (work.opcode == MLX5_OPCODE_NOP)
        return 0;

    /* On UD and DC, each request names its target, in a short or a long address. */
    uint32_t peer = qp->peer;
    if (qp->kind != RC) {
        peer = be32toh(((struct mlx5_wqe_av *)work.at)->dqp_dct);
        work.at += peer & MLX5_EXTENDED_UD_AV ? sizeof(struct mlx5_wqe_av) : SEGMENT_BYTES;
    }
    work.target = find_object(peer & 0xffffff);
    enum counter kind_of_target = qp->kind == DCI ? DCT : qp->kind;
    if (!work.target || work.target->kind != kind_of_target || work.target->state == ERROR)
        return qp->kind == UD ? 0 : MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;
    if (work.target->state < RTR)
        return qp->kind == UD ? 0 : MUST_WAIT;

    switch (work.opcode) {
    case MLX5_OPCODE_SEND:
    case MLX5_OPCODE_SEND_IMM:
        return send_message(work, size);
    case MLX5_OPCODE_RDMA_WRITE:
    case MLX5_OPCODE_RDMA_WRITE_IMM:
        return rdma_write(work, size);
    case MLX5_OPCODE_RDMA_READ:
        return rdma_read(work, size);
    default:
        fprintf(stderr, "mlx5-driver: work request %#x is not modelled\n", work.opcode);
        return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
    }
}
