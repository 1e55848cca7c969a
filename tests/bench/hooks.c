/* Prints the nanoseconds of CPU time that one cycle takes while LIVE other objects exist: the best of many batches. A
 * cycle is a create and destroy of a QP, or a register and deregister of a region.
 *   usage: hooks qp|region LIVE [THREADS [CYCLES]] */
#include "../programs/client.h"
#include <pthread.h>
#include <time.h>

static int is_qp;
static long cycles;

static void *make(void)
{
    static char memory[64];
    return is_qp ? (void *)create_rc() : ibv_reg_mr(pd, memory, sizeof memory, 0);
}

static void *churn(void *unused)
{
    for (long cycle = 0; cycle < cycles; cycle++)
        is_qp ? ibv_destroy_qp(make()) : ibv_dereg_mr(make());
    return unused;
}

static long nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

int main(int argc, char **argv)
{
    enum { BATCHES = 15 };
    long count = argc > 3 ? atol(argv[3]) : 1, best = -1;
    pthread_t threads[count];
    is_qp = strcmp(argv[1], "qp") == 0;
    cycles = argc > 4 ? atol(argv[4]) : 50000;
    open_first_device();
    for (long live = atol(argv[2]); live--;)
        CHECK(make());
    for (int batch = 0; batch < BATCHES; batch++) {
        long start = nanoseconds();
        for (int thread = 0; thread < count; thread++)
            CHECK(pthread_create(&threads[thread], NULL, churn, NULL) == 0);
        for (int thread = 0; thread < count; thread++)
            pthread_join(threads[thread], NULL);
        long each = (nanoseconds() - start) / cycles / count;
        best = best < 0 || each < best ? each : best;
    }
    printf("%ld\n", best);
}
