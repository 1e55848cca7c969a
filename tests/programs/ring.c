/* Each rank passes a number to the next, which takes few QPs, and then prints the named variables on one line.
 *   usage: ring [STEP]... [NAME]...
 * A step is done before MPI starts, and is one of:
 *   NAME=VALUE  sets a variable
 *   tools       starts MPI's tools interface, in rank 0 alone
 *   thread      has MPI started by MPI_Init_thread
 *   session     starts a session, where the library has them
 *   _exit, exec ends the rank without MPI */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int is_rank_0(void)
{
    const char *rank = getenv("OMPI_COMM_WORLD_RANK") ?: getenv("PMI_RANK");
    return strcmp(rank, "0") == 0;
}

/* Returns whether the word was a step. */
static int take_step(char *word, int *wants_threads)
{
    int provided;
    if (strchr(word, '=')) {
        putenv(word);
    } else if (strcmp(word, "tools") == 0) {
        if (is_rank_0())
            MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    } else if (strcmp(word, "thread") == 0) {
        *wants_threads = 1;
#if MPI_VERSION >= 4
    } else if (strcmp(word, "session") == 0) {
        static MPI_Session session;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        printf("at the session: %s\n", getenv("UCX_NUM_EPS") ?: "unset");
#endif
    } else if (strcmp(word, "_exit") == 0 || strcmp(word, "exec") == 0) {
        /* The later ranks would be killed by now, if the launcher took the first one's end for a failure. */
        usleep(is_rank_0() ? 0 : 300000);
        if (strcmp(word, "exec") == 0)
            execlp("echo", "echo", "result", NULL);
        _exit(write(1, "result\n", 7) != 7);
    } else {
        return 0;
    }
    return 1;
}

int main(int argc, char **argv)
{
    int first_name = 1, wants_threads = 0, provided, rank, size, received = -1;
    while (first_name < argc && take_step(argv[first_name], &wants_threads))
        first_name++;
    if (wants_threads)
        MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    else
        MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    int previous = (rank + size - 1) % size;
    MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % size, 0, &received, 1, MPI_INT, previous, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
#ifdef SPAWNS
    if (received < 0)
        MPI_Comm_spawn("child", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, NULL, NULL);
#endif
    char line[4096];
    int length = sprintf(line, "ring %s", received == previous ? "ok" : "WRONG");
    for (int i = first_name; i < argc; i++)
        length += sprintf(line + length, " %s=%.900s", argv[i], getenv(argv[i]) ?: "unset");
    /* In one write, so that the ranks' lines do not mix. */
    line[length++] = '\n';
    int has_failed = write(1, line, length) != length;
    MPI_Finalize();
    return has_failed;
}
