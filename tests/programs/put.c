/* Rank 0 puts a number into the last rank, which waits for it outside MPI for up to five seconds. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(void)
{
    int rank, size, sent = 42;
    volatile int *cell;
    MPI_Win window;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Win_allocate(sizeof *cell, sizeof *cell, MPI_INFO_NULL, MPI_COMM_WORLD, &cell, &window);
    *cell = 0;
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    /* Connects the two while both are inside MPI. */
    if (rank == 0) {
        MPI_Put((void *)cell, 1, MPI_INT, size - 1, 0, 1, MPI_INT, window);
        MPI_Win_flush(size - 1, window);
    }
    MPI_Barrier(MPI_COMM_WORLD);

    if (rank == 0) {
        usleep(200000);
        MPI_Put(&sent, 1, MPI_INT, size - 1, 0, 1, MPI_INT, window);
        MPI_Win_flush(size - 1, window);
    } else if (rank == size - 1) {
        for (int tries = 0; tries < 500 && *cell != sent; tries++)
            usleep(10000);
        printf("the put %s\n", *cell == sent ? "arrived" : "stalled");
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    MPI_Finalize();
    return 0;
}
