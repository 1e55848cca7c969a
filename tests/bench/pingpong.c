/* Between two ranks: the median round trip of 8 bytes, the bandwidth of 256 KiB messages, and the rate of a burst of
 * 1 KiB messages. */
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 101, LARGE = 256 << 10, BURST = 2000, SMALL = 1 << 10 };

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

/* Returns the time from the first send until the receiver has answered the last. */
static double burst(int rank)
{
    static char buffers[BURST][SMALL];
    static MPI_Request requests[BURST];
    for (int i = 0; i < BURST && rank == 1; i++)
        MPI_Irecv(buffers[i], SMALL, MPI_CHAR, 0, 1, MPI_COMM_WORLD, &requests[i]);
    char signal = 0;
    pass(&signal, 1, !rank, rank);
    double start = MPI_Wtime();
    for (int i = 0; i < BURST && rank == 0; i++)
        MPI_Isend(buffers[i], SMALL, MPI_CHAR, 1, 1, MPI_COMM_WORLD, &requests[i]);
    for (int i = 0; i < BURST; i++)
        for (int done = 0; MPI_Test(&requests[i], &done, MPI_STATUS_IGNORE), !done;)
            sched_yield();
    pass(&signal, 1, !rank, rank);
    return MPI_Wtime() - start;
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double small = round_trip(rank, 8), large = round_trip(rank, LARGE), all = burst(rank);
    if (rank == 0)
        printf("latency %.0f us, bandwidth %.0f MB/s, %.0f messages a ms\n", small / 2 * 1e6,
               2 * LARGE / large / 1e6, BURST / all / 1e3);
    MPI_Finalize();
}
