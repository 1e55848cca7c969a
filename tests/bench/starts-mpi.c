/* Starts MPI, and ends. */
#include <mpi.h>
#include <stddef.h>

int main(void)
{
    return MPI_Init(NULL, NULL);
}
