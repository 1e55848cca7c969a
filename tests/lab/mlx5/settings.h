/* The hardware and kernel of a node. docs/testing.md says what each setting means. */
#pragma once
#include <stdbool.h>

enum { MAX_NODES = 257, MAX_UNITS = 8, PAGE = 4096 };

struct settings {
    long adapters, max_qp, qps, reserved_qps, qp_status, uars, cqs, srqs, mkeys, memlock;
    long dc, devx, ndr, netlink, kernel;
};

extern struct settings settings_of_node[MAX_NODES];

void restore_default_settings(void);

/* Returns whether there is such a setting. */
bool change_setting(struct settings *settings, const char *name, long value);
