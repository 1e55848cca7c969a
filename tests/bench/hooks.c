/* Prints the nanoseconds that one create and destroy take while LIVE other QPs exist: the best of many batches.
 *   usage: hooks LIVE [CYCLES] */
#include "../programs/client.h"
#include <time.h>

int main(int argc, char **argv)
{
    enum { BATCHES = 40 };
    long cycles = argc > 2 ? atol(argv[2]) : 50000, best = -1;
    open_first_device();
    for (long live = atol(argv[1]); live--;)
        CHECK(create_rc());
    for (int batch = 0; batch < BATCHES; batch++) {
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        for (long cycle = 0; cycle < cycles; cycle++)
            ibv_destroy_qp(create_rc());
        clock_gettime(CLOCK_MONOTONIC, &end);
        long each = ((end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec) / cycles;
        best = best < 0 || each < best ? each : best;
    }
    printf("%ld\n", best);
}
