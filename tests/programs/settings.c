/* Linked to an MPI library, it prints the named variables on one line without starting MPI.
 *   usage: settings NAME... */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    int started;
    MPI_Initialized(&started);
#ifdef SPAWNS
    if (started)
        MPI_Comm_spawn("child", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, NULL, NULL);
#endif
    for (int i = 1; i < argc; i++)
        printf("%s=%s%c", argv[i], getenv(argv[i]) ? getenv(argv[i]) : "unset", i + 1 < argc ? ' ' : '\n');
    return 0;
}
