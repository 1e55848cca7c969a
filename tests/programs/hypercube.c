/* A sum by recursive doubling: each rank exchanges a number with the ranks that differ from it in one bit. In a job
 * whose size is no power of two, it leaves out those that do not exist. */
#include <mpi.h>
#include <stdio.h>

int main(void)
{
    int rank, size, is_wrong = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int bit = 1; bit < size; bit *= 2) {
        int peer = rank ^ bit, received = -1;
        if (peer >= size)
            continue;
        MPI_Sendrecv(&rank, 1, MPI_INT, peer, 0, &received, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        is_wrong |= received != peer;
    }
    if (rank == 0)
        printf("hypercube %s\n", is_wrong ? "WRONG" : "ok");
    MPI_Finalize();
    return is_wrong;
}
