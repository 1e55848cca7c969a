/* Uses verbs only if their weak symbols exist, as a program with optional RDMA does. It does not link libibverbs.
 *   usage: weak-probe list|open [LIBRARY]     (the verb whose presence it goes by, and a plugin to load first) */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <string.h>

#pragma weak ibv_fork_init
#pragma weak ibv_get_device_list
#pragma weak ibv_get_device_name
#pragma weak ibv_free_device_list
#pragma weak ibv_open_device
#pragma weak ibv_query_device
#pragma weak ibv_close_device

static void describe(struct ibv_device *device)
{
    struct ibv_device_attr found;
    struct ibv_context *context = ibv_open_device(device);
    if (context && ibv_query_device(context, &found) == 0 && ibv_close_device(context) == 0)
        printf("%s has %d QPs\n", ibv_get_device_name(device), found.max_qp);
}

int main(int argc, char **argv)
{
    int has_verbs = strcmp(argv[1], "list") == 0 ? ibv_get_device_list != NULL : ibv_open_device != NULL;
    int count = 0;
    if (argc > 2 && !dlopen(argv[2], RTLD_NOW | RTLD_LOCAL))
        return 1;
    if (has_verbs) {
        if (ibv_fork_init() != 0)
            return 1;
        struct ibv_device **devices = ibv_get_device_list(&count);
        for (int i = 0; devices[i]; i++)
            describe(devices[i]);
        ibv_free_device_list(devices);
    }
    printf("%d adapters\n", count);
    return 0;
}
