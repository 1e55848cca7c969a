#include "settings.h"
#include <string.h>

struct settings settings_of_node[MAX_NODES];

void restore_default_settings(void)
{
    const struct settings defaults = {
        .adapters = 1,
        .max_qp = 131072,
        .qp_status = 8,
        .uars = 8192,
        .cqs = 1 << 24,
        .srqs = 1 << 23,
        .mkeys = 1 << 24,
        .dc = 1,
        .devx = 1,
        .netlink = 1,
        .kernel = 601,
    };
    for (int node = 0; node < MAX_NODES; node++)
        settings_of_node[node] = defaults;
}

bool change_setting(struct settings *settings, const char *name, long value)
{
    const struct {
        const char *name;
        long *value;
    } all[] = {
        {"adapters", &settings->adapters},
        {"max_qp", &settings->max_qp},
        {"qps", &settings->qps},
        {"reserved_qps", &settings->reserved_qps},
        {"qp_status", &settings->qp_status},
        {"uars", &settings->uars},
        {"cqs", &settings->cqs},
        {"srqs", &settings->srqs},
        {"mkeys", &settings->mkeys},
        {"memlock", &settings->memlock},
        {"dc", &settings->dc},
        {"devx", &settings->devx},
        {"ndr", &settings->ndr},
        {"netlink", &settings->netlink},
        {"kernel", &settings->kernel},
    };
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
        if (strcmp(all[i].name, name) == 0) {
            *all[i].value = value;
            return true;
        }
    }
    return false;
}
