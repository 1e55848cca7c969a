/* Stands for the stubs that serial builds of solvers carry under MPI's names. It must not get another's call. */
#include <stdlib.h>

int MPI_Init(void)
{
    abort();
}

int MPI_Init_thread(void)
{
    abort();
}
