/* Ranks post many sends before their target receives any. Checks every word, and prints the
 * most memory that any rank had registered.
 *   usage: gather MESSAGES BYTES_EACH [TARGETS]   (1 target is a gather; all ranks, a flood) */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static long pinned_kib(void)
{
    long kib = 0;
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status) && sscanf(line, "VmPin: %ld", &kib) != 1)
        ;
    fclose(status);
    return kib;
}

int main(int argc, char **argv)
{
    int rank, size, pending = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int messages = atoi(argv[1]), words = atoi(argv[2]) / sizeof(int), targets = argc > 3 ? atoi(argv[3]) : 1;

    int *sent = malloc((messages + words) * sizeof *sent), *received = malloc(words * sizeof *received);
    MPI_Request *requests = malloc(messages * targets * sizeof *requests);
    for (int i = 0; i < messages + words; i++)
        sent[i] = i * size + rank;
    MPI_Barrier(MPI_COMM_WORLD);
    for (int message = 0; message < messages; message++)
        for (int target = 0; target < targets; target++)
            if (target != rank)
                MPI_Isend(sent + message, words, MPI_INT, target, 0, MPI_COMM_WORLD, &requests[pending++]);

    long result[2] = {0, 0}, worst[2];
    if (rank < targets)
        sleep(1); /* as if still computing */
    for (int message = 0; rank < targets && message < messages; message++)
        for (int source = 0; source < size; source++) {
            if (source == rank)
                continue;
            MPI_Recv(received, words, MPI_INT, source, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            for (int i = 0; i < words; i++)
                result[0] += received[i] != (message + i) * size + source;
        }
    MPI_Waitall(pending, requests, MPI_STATUSES_IGNORE);
    result[1] = pinned_kib(); /* the library's free lists never shrink */
    MPI_Allreduce(result, worst, 2, MPI_LONG, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0)
        printf("gather %s ranks=%d pinned_kib=%ld\n", worst[0] ? "WRONG" : "ok", size, worst[1]);
    MPI_Finalize();
    return worst[0] != 0;
}
