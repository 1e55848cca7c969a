/* The adapters' main loop: watches the doorbells, and works through the send queues. */
#pragma once
#include <stdbool.h>

/* `bar` is the mapped BAR file. Returns whether anything moved. */
bool run_queues(char *bar);
