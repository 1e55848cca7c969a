/* One work request: a send, an RDMA write or an RDMA read, on RC, UD or DC, as a copy between two processes. */
#pragma once
#include "objects.h"
#include <infiniband/mlx5dv.h>

/* In place of an error: the target is not ready, so try again. */
#define MUST_WAIT (-1)

/* Carries out the request that lies between `control` and `end`, and says in `size` how many bytes it moved.
 * Returns 0, MUST_WAIT or the syndrome for an error's completion. */
int transfer(struct object *qp, struct mlx5_wqe_ctrl_seg *control, char *end, size_t *size);
