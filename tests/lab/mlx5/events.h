/* Events: a completion on an armed CQ, and "last work request reached" on a QP. They go into a pipe of the owner's. */
#pragma once
#include "objects.h"

void send_event(struct object *queue);

/* Takes back a queue's unread events, and returns how many were read. */
uint32_t withdraw_events(struct object *queue);

/* Moves a QP to a state, with the event that this raises. */
void set_state(struct object *qp, enum qp_state state);
