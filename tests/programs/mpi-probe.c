/* Uses MPI only if a library has brought it, as libraries with optional MPI do. */
#include <stdio.h>

int MPI_Init(int *argc, char ***argv) __attribute__((weak));
int MPI_Finalize(void) __attribute__((weak));

/* A reference from data is relocated in another way than one from code. */
int (*volatile start)(int *, char ***) = MPI_Init;

int main(void)
{
    if (!MPI_Init && !start) {
        puts("serial");
        return 0;
    }
    MPI_Init(NULL, NULL);
    MPI_Finalize();
    puts("parallel");
    return 0;
}
