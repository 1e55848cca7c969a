#include "completions.h"
#include "events.h"
#include "memory.h"

void notify_if_armed(struct object *cq)
{
    __be32 record;
    if (cq->is_devx || cq->event_fd < 0)
        return;
    if (!read_from(cq->owner->pid, cq->doorbell_record + sizeof record, &record, sizeof record))
        return;
    /* The record holds the two-bit number of the event that is awaited. A new CQ looks armed, which does no harm. */
    uint32_t awaited = (be32toh(record) >> 28) & 3, seen = be32toh(record) & 0xffffff;
    if (awaited == (cq->events_sent & 3) && seen != (cq->receives.taken & 0xffffff))
        send_event(cq);
}

void complete(struct object *qp, uint32_t cq_id, int opcode, struct mlx5_cqe64 entry)
{
    struct object *cq = find_object(cq_id);
    if (!cq || cq->kind != CQ)
        return;
    struct ring *ring = &cq->receives;
    /* In a ring of 128-byte places, the entry is the second half. */
    char *place = (char *)ring->start + (ring->taken % ring->entries + 1) * ring->stride - sizeof entry;
    int lap = ring->taken / ring->entries;
    ring->taken++;
    entry.srqn_uidx = htobe32(qp->user_index);
    entry.sop_drop_qpn |= htobe32(qp->id);
    entry.op_own = (opcode << 4) | (lap & 1);

    /* The last byte hands the entry over, so it is a separate copy. */
    size_t last = sizeof entry - 1;
    struct iovec ours[] = {{&entry, last}, {&entry.op_own, 1}}, theirs[] = {{place, last}, {place + last, 1}};
    process_vm_writev(cq->owner->pid, ours, 2, theirs, 2, 0);
    notify_if_armed(cq);
}
