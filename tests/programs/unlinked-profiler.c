/* A PMPI tool that is not linked to libmpi. Preloaded, it stops every program that is not linked to Open MPI. */
#include <mpi.h>
#include <stdio.h>

static MPI_Comm volatile world = MPI_COMM_WORLD;

int MPI_Finalize(void)
{
    puts(world ? "profiled" : "");
    return PMPI_Finalize();
}
