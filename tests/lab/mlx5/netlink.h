/* RDMA netlink, as far as the kernel's counts of resources. */
#pragma once
#include "objects.h"

/* Sends the answer to `rdma resource`, whatever was asked. */
void send_resource_summary(struct client *client);
