/* Every rank sends to every rank and checks what it gets. Rank 0 runs COMMAND while all connections are up.
 *   usage: alltoall [INTS_PER_MESSAGE [COMMAND]] */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Sleeps between polls: a spinning rank would take the lab's few CPUs from the others. */
static void wait_for(int count, MPI_Request *requests)
{
    for (int done = 0; MPI_Testall(count, requests, &done, MPI_STATUSES_IGNORE), !done;)
        usleep(2000);
}

static void barrier(void)
{
    MPI_Request request;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    wait_for(1, &request);
}

int main(int argc, char **argv)
{
    int rank, size, wrong = 0, all_wrong;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    int each = argc > 1 ? atoi(argv[1]) : 1;
    int *sent = calloc(size * each, sizeof *sent), *received = calloc(size * each, sizeof *received);
    MPI_Request requests[2 * size];
    for (int i = 0; i < size * each; i++)
        sent[i] = (rank * size + i / each) * each + i % each;
    for (int peer = 0; peer < size; peer++)
        MPI_Irecv(received + peer * each, each, MPI_INT, peer, 0, MPI_COMM_WORLD, &requests[peer]);
    for (int peer = 0; peer < size; peer++)
        MPI_Isend(sent + peer * each, each, MPI_INT, peer, 0, MPI_COMM_WORLD, &requests[size + peer]);
    wait_for(2 * size, requests);
    for (int i = 0; i < size * each; i++)
        wrong += received[i] != (i / each * size + rank) * each + i % each;
    MPI_Iallreduce(&wrong, &all_wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, requests);
    wait_for(1, requests);

    if (rank == 0) {
        printf("alltoall %s ranks=%d\n", all_wrong ? "WRONG" : "ok", size);
        fflush(stdout);
        if (argc > 2)
            wrong += system(argv[2]) != 0;
    }
    barrier();
    MPI_Finalize();
    return wrong != 0;
}
