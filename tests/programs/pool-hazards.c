/* Makes a QP on mlx5, uses it in one way, and destroys it. It runs a command, makes another QP, and prints whether
 * that has the same number and in which state the adapter has it.
 *   usage: pool-hazards plain|devx|devx-and-back|devx-by-dlvsym|single-threaded-cq COMMAND */
#define _GNU_SOURCE
#include "client.h"
#include <dlfcn.h>
#include <infiniband/mlx5dv.h>

enum { RST2INIT = 0x502, INIT2RTR = 0x503, RTR2RTS = 0x504, TO_RESET = 0x50a };

static __typeof__(&mlx5dv_devx_qp_modify) modify = mlx5dv_devx_qp_modify;

static void tell_firmware(struct ibv_qp *qp, int opcode)
{
    unsigned char command[272] = {opcode >> 8, opcode & 0xff}, reply[16];
    CHECK(modify(qp, command, sizeof command, reply, sizeof reply) == 0);
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    const char *way = argv[1];
    open_first_device();
    if (strcmp(way, "single-threaded-cq") == 0) {
        struct ibv_cq_init_attr_ex wanted = {
            .cqe = 16, .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS, .flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED};
        CHECK(cq = ibv_cq_ex_to_cq(ibv_create_cq_ex(context, &wanted)));
    }
    if (strcmp(way, "devx-by-dlvsym") == 0)
        CHECK(modify = dlsym(dlopen("libmlx5.so.1", RTLD_NOW), "mlx5dv_devx_qp_modify"));

    struct ibv_qp *first = create_rc();
    CHECK(first);
    if (strncmp(way, "devx", 4) == 0) {
        tell_firmware(first, RST2INIT);
        tell_firmware(first, INIT2RTR);
        tell_firmware(first, RTR2RTS);
    }
    if (strcmp(way, "devx-and-back") == 0)
        tell_firmware(first, TO_RESET);
    uint32_t number = first->qp_num;
    CHECK(ibv_destroy_qp(first) == 0);
    run(argv[2]);

    struct ibv_qp *second = create_rc();
    struct ibv_qp_attr found;
    CHECK(second && ibv_query_qp(second, &found, IBV_QP_STATE, &(struct ibv_qp_init_attr){0}) == 0);
    printf("%s QP, in state %d\n", second->qp_num == number ? "the same" : "another", found.qp_state);
    return 0;
}
