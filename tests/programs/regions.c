/* Registers many regions, and then deregisters them, oldest first.
 *   usage: regions COUNT */
#include "client.h"

int main(int argc, char **argv)
{
    static char memory[64];
    int count = atoi(argv[argc - 1]);
    struct ibv_mr **regions = calloc(count, sizeof *regions);
    open_first_device();
    for (int i = 0; i < count; i++)
        CHECK(regions[i] = ibv_reg_mr(pd, memory, sizeof memory, 0));
    for (int i = 0; i < count; i++)
        CHECK(ibv_dereg_mr(regions[i]) == 0);
    printf("%d regions\n", count);
    return 0;
}
