#include "doorbells.h"
#include "completions.h"
#include "events.h"
#include "memory.h"
#include "transfers.h"

/* A send queue is made of blocks, and a request takes up to sixteen. */
enum { BLOCK_BYTES = 64, LONGEST_REQUEST = 16 * BLOCK_BYTES };
/* Places in a doorbell page. */
enum { CQ_BELL = 0x20, FIRST_SEND_BELL = 0x800, SEND_BELLS = 4, BELL_SPACING = 0x100 };

/* Copies a QP's next request, which may wrap around the ring. Returns its length, or 0 if the owner has gone. */
static size_t fetch_request(struct object *qp, char *request)
{
    const struct ring *ring = &qp->sends;
    size_t length = BLOCK_BYTES;
    for (size_t block = 0; block * BLOCK_BYTES < length; block++) {
        uint64_t address = ring->start + (ring->taken + block) % ring->entries * BLOCK_BYTES;
        if (!read_from(qp->owner->pid, address, request + block * BLOCK_BYTES, BLOCK_BYTES))
            return 0;
        length = (be32toh(((struct mlx5_wqe_ctrl_seg *)request)->qpn_ds) & 0x3f) * 16;
    }
    return length;
}

static void complete_request(struct object *qp, const struct mlx5_wqe_ctrl_seg *control, size_t size, int error)
{
    struct mlx5_cqe64 entry = {.byte_cnt = htobe32(size),
                               .wqe_counter = htobe16(qp->sends.taken),
                               .sop_drop_qpn = htobe32(be32toh(control->opmod_idx_opcode) << 24)};
    ((uint8_t *)&entry)[offsetof(struct mlx5_err_cqe, syndrome)] = error;
    complete(qp, qp->send_cq, error ? MLX5_CQE_REQ_ERR : MLX5_CQE_REQ, entry);
}

static enum counter counter_of_bytes_sent(const struct object *qp)
{
    if (qp->kind == RC)
        return SENT_ON_RC;
    return qp->kind == UD ? SENT_ON_UD : SENT_ON_DC;
}

/* Returns whether anything moved. */
static bool run_send_queue(struct object *qp, uint16_t posted)
{
    uint32_t taken_before = qp->sends.taken;
    while ((uint16_t)qp->sends.taken != posted) {
        _Alignas(16) char request[LONGEST_REQUEST];
        struct mlx5_wqe_ctrl_seg *control = (struct mlx5_wqe_ctrl_seg *)request;
        size_t length = fetch_request(qp, request), size = 0;
        if (length == 0)
            break;
        int error = MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
        if (qp->state != ERROR)
            error = transfer(qp, control, request + length, &size);
        if (error == MUST_WAIT) {
            qp->owner->has_work = true;
            break;
        }
        if (error || control->fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE)
            complete_request(qp, control, size, error);
        if (error)
            set_state(qp, ERROR);
        else
            count(qp->owner->adapter, counter_of_bytes_sent(qp), size);
        qp->sends.taken += (length + BLOCK_BYTES - 1) / BLOCK_BYTES;
    }
    return qp->sends.taken != taken_before;
}

/* How far each QP has posted is in its doorbell record. A rank has many, so they are read in batches. */
static bool run_send_queues(struct client *client)
{
    enum { BATCH = 1024 };
    bool has_moved = false;
    struct object *next = client->objects;
    while (next) {
        struct object *qps[BATCH];
        struct iovec records[BATCH];
        __be32 posted[BATCH];
        int found = 0;
        for (; next && found < BATCH; next = next->next) {
            if (next->sends.entries == 0 || next->state < RTS)
                continue;
            qps[found] = next;
            records[found] = (struct iovec){(__be32 *)next->doorbell_record + MLX5_SND_DBR, sizeof *posted};
            found++;
        }
        struct iovec ours = {posted, found * sizeof *posted};
        ssize_t bytes_read = process_vm_readv(client->pid, &ours, 1, records, found, 0);
        for (int i = 0; i < bytes_read / (ssize_t)sizeof *posted; i++)
            has_moved |= run_send_queue(qps[i], be32toh(posted[i]));
    }
    return has_moved;
}

/* Clears the bells. One ring can overwrite another, so it says only that some queue of the client has work. */
static bool has_rung(char *bar, const struct client *client, int first_bell, int bells)
{
    bool has_any = false;
    for (int uar = 0; uar < client->uar_count; uar++) {
        for (int i = 0; i < bells; i++) {
            uint64_t *bell = (uint64_t *)(bar + client->uars[uar] * PAGE + first_bell + i * BELL_SPACING);
            if (__atomic_load_n(bell, __ATOMIC_RELAXED) != 0)
                has_any |= __atomic_exchange_n(bell, 0, __ATOMIC_SEQ_CST) != 0;
        }
    }
    return has_any;
}

bool run_queues(char *bar)
{
    bool has_moved = false;
    for (struct client *client = clients; client; client = client->next) {
        if (has_rung(bar, client, CQ_BELL, 1)) {
            for (struct object *object = client->objects; object; object = object->next)
                if (object->kind == CQ)
                    notify_if_armed(object);
        }
        if (has_rung(bar, client, FIRST_SEND_BELL, SEND_BELLS) || client->has_work) {
            client->has_work = false;
            has_moved |= run_send_queues(client);
        }
    }
    return has_moved;
}
