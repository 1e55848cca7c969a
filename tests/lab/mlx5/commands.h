/* The kernel's classic verbs commands. Each has a common part and mlx5's own part, in both directions. */
#pragma once
#include "call.h"

/* Runs one, and returns 0, an errno or NEEDS_EVENT_FD. */
int run_command(struct call *call, uint32_t number);
