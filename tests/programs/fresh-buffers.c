/* Each rank passes messages of 1 MiB to the next, each between buffers that it has not used before. A library that
 * keeps them registered pins 2 MiB more with every message.
 *   usage: fresh-buffers MESSAGES */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MESSAGE = 1 << 20 };

/* With a gap after it, or a cache would merge it with its neighbour. */
static char *new_buffer(int content)
{
    return memset(malloc(2 * MESSAGE), content, MESSAGE);
}

int main(int argc, char **argv)
{
    int rank, size, wrong = 0, messages = argc > 1 ? atoi(argv[1]) : 1;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int number = 0; number < messages; number++) {
        char *sent = new_buffer(number), *received = new_buffer(~number);
        MPI_Sendrecv(sent, MESSAGE, MPI_CHAR, (rank + 1) % size, 0, received, MESSAGE, MPI_CHAR,
                     (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        wrong += memcmp(sent, received, MESSAGE) != 0;
    }
    if (rank == 0)
        printf("fresh-buffers %s\n", wrong ? "WRONG" : "ok");
    MPI_Finalize();
    return wrong != 0;
}
