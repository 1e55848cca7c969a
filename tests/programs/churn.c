/* Times cycles of create, init and destroy, or with TIMEOUT, of creating a pair, connecting, sending and destroying.
 *   usage: churn CYCLES [TIMEOUT] */
#include "client.h"
#include <time.h>

int main(int argc, char **argv)
{
    static uint64_t words[2];
    struct timespec start, end;
    int cycles = atoi(argv[1]);
    open_first_device();
    struct ibv_mr *region = ibv_reg_mr(pd, words, sizeof words, IBV_ACCESS_LOCAL_WRITE);
    for (int cycle = -cycles / 2; cycle < cycles; cycle++) { /* the first third warms the pool and the emulator */
        if (cycle == 0)
            clock_gettime(CLOCK_MONOTONIC, &start);
        struct ibv_qp *one = create_rc();
        CHECK(one && !move_to(one, IBV_QPS_INIT));
        if (argc > 2) {
            struct ibv_qp *other = create_rc();
            struct ibv_wc done[4];
            CHECK(other && !move_to(other, IBV_QPS_INIT));
            connect_to(one, other, atoi(argv[2]));
            connect_to(other, one, atoi(argv[2]));
            words[0] = cycle;
            send_word(one, other, region, cycle);
            for (int found = 0; found < 2;)
                found += ibv_poll_cq(cq, 4 - found, done + found);
            CHECK(!done[0].status && !done[1].status && words[1] == words[0] && !ibv_destroy_qp(other));
        }
        CHECK(!ibv_destroy_qp(one));
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("ns_a_cycle %ld\n", ((end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec) / cycles);
}
