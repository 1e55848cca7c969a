/* The kernel's side of /dev/infiniband/uverbsN. Each call returns 0, an errno or NEEDS_EVENT_FD. */
#pragma once
#include "objects.h"

int answer_ioctl(struct client *client, uint64_t header_address, int event_fd);
int answer_mmap(struct client *client, uint64_t offset, uint64_t *offset_in_bar);
