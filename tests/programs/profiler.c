/* A PMPI tool, to be preloaded. It says when it is loaded, and when the program starts MPI. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>

int PMPI_Init(int *argc, char ***argv) __attribute__((weak));

__attribute__((constructor)) static void loaded(void)
{
    fprintf(stderr, "profiler loaded into %s\n", program_invocation_short_name);
}

int MPI_Init(int *argc, char ***argv)
{
    fputs("profiler saw MPI_Init\n", stderr);
    return PMPI_Init(argc, argv);
}
