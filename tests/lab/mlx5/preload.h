/* What the two halves of the preloaded library share. */
#pragma once
#include "protocol.h"

struct reply ask(int connection, struct request request);

/* Node n7 is 7, and any other host is 0. */
int this_node(void);
