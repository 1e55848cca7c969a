/* Between two ranks: the median round trip of 8 bytes, and the bandwidth of 256 KiB messages. */
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 101, LARGE = 256 << 10 };

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Yields while it waits: the ranks share one CPU. */
static void pass(char *buffer, int size, int peer, int sends)
{
    MPI_Request request;
    if (sends)
        MPI_Isend(buffer, size, MPI_CHAR, peer, 0, MPI_COMM_WORLD, &request);
    else
        MPI_Irecv(buffer, size, MPI_CHAR, peer, 0, MPI_COMM_WORLD, &request);
    for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), !done;)
        sched_yield();
}

static double round_trip(int rank, int size)
{
    static char buffer[LARGE];
    double times[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        times[round] = -MPI_Wtime();
        pass(buffer, size, !rank, !rank);
        pass(buffer, size, !rank, rank);
        times[round] += MPI_Wtime();
    }
    qsort(times, ROUNDS, sizeof *times, ascending);
    return times[ROUNDS / 2];
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double small = round_trip(rank, 8), large = round_trip(rank, LARGE);
    if (rank == 0)
        printf("latency %.0f us, bandwidth %.0f MB/s\n", small / 2 * 1e6, 2 * LARGE / large / 1e6);
    MPI_Finalize();
}
