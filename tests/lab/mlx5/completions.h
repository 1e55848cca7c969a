/* Entries on completion queues. */
#pragma once
#include "objects.h"
#include <infiniband/mlx5dv.h>

/* Writes `entry` for a QP on one of its CQs, after filling in what names the QP. */
void complete(struct object *qp, uint32_t cq_id, int opcode, struct mlx5_cqe64 entry);

/* Sends a CQ's event if it is armed and has an entry that its owner has not seen. */
void notify_if_armed(struct object *cq);
