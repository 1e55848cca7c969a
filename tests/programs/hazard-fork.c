/* Forks while a thread is busy in the hooks. Each child uses verbs and exits; the parent leaves one QP. */
#include "client.h"
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>

static atomic_int stop;

static void *churn(void *unused)
{
    static char memory[64];
    while (!stop) {
        CHECK(ibv_destroy_qp(create_rc()) == 0);
        CHECK(ibv_dereg_mr(ibv_reg_mr(pd, memory, sizeof memory, 0)) == 0);
    }
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    open_first_device();
    CHECK(create_rc());
    pthread_create(&thread, NULL, churn, NULL);
    for (int round = 0, status; round < 20; round++) {
        if (fork() == 0) {
            alarm(20);
            CHECK((context = ibv_open_device(*devices)) && (pd = ibv_alloc_pd(context)));
            CHECK((cq = ibv_create_cq(context, 16, NULL, NULL, 0)) && create_rc());
            round % 2 ? exit(0) : _exit(0);
        }
        CHECK(wait(&status) > 0 && status == 0);
    }
    stop = 1;
    pthread_join(thread, NULL);
    run(argv[argc - 1]);
}
