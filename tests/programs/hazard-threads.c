/* 16 threads make their first verb at once, then create and destroy. Each leaves one QP. */
#include "client.h"
#include <pthread.h>

enum { THREADS = 16, ROUNDS = 40 };
static pthread_barrier_t start;

static void *churn(void *unused)
{
    pthread_barrier_wait(&start);
    struct ibv_context *own = ibv_open_device(*devices);
    struct ibv_pd *own_pd = ibv_alloc_pd(own);
    struct ibv_qp_init_attr wanted = small_qp(IBV_QPT_RC);
    CHECK(wanted.send_cq = wanted.recv_cq = ibv_create_cq(own, 16, NULL, NULL, 0));
    for (int round = 0; round <= ROUNDS; round++) {
        struct ibv_qp *qp = ibv_create_qp(own_pd, &wanted);
        CHECK(qp && (round == ROUNDS || ibv_destroy_qp(qp) == 0));
    }
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t threads[THREADS];
    CHECK((devices = ibv_get_device_list(NULL)) && *devices);
    pthread_barrier_init(&start, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, churn, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    run(argv[argc - 1]);
}
