/* Every rank reaches every rank by each of Open MPI's ways, which may have a UCX worker of its own: sends, a collective,
 * and if built with ONE_SIDED, puts. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    int rank, size, wrong = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int sent[size], received[3][size], ways = 2;
    for (int peer = 0; peer < size; peer++)
        sent[peer] = rank;

    for (int step = 0; step < size; step++) {
        int to = (rank + step) % size, from = (rank + size - step) % size;
        MPI_Sendrecv(&rank, 1, MPI_INT, to, 0, &received[0][from], 1, MPI_INT, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Alltoall(sent, 1, MPI_INT, received[1], 1, MPI_INT, MPI_COMM_WORLD);
#ifdef ONE_SIDED
    MPI_Win window;
    MPI_Win_create(received[ways++], sizeof sent, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    for (int peer = 0; peer < size; peer++)
        MPI_Put(&rank, 1, MPI_INT, peer, rank, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
#endif

    for (int way = 0; way < ways; way++)
        for (int peer = 0; peer < size; peer++)
            wrong += received[way][peer] != peer;
    if (rank == 0)
        printf("workers %s\n", wrong ? "WRONG" : "ok");
    MPI_Finalize();
    return wrong != 0;
}
