/* Times commands against each other, interleaved so that noise hits them alike, and prints each one's median.
 *   usage: race ROUNDS COPIES [LD_PRELOAD=LIBRARY] COMMAND [ARG...] [::: ...]...
 * A round starts COPIES at once. $BEFORE_ROUND, if set, runs untimed before each.
 * Under $COUNT_CPU, the time is that of the CPUs, for a command and all its children. */
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

extern char **environ;

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double microseconds(void)
{
    struct rusage used;
    if (getenv("COUNT_CPU") && getrusage(RUSAGE_CHILDREN, &used) == 0)
        return (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1e6 + used.ru_utime.tv_usec + used.ru_stime.tv_usec;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

int main(int argc, char **argv)
{
    int rounds = atoi(argv[1]), copies = atoi(argv[2]), count = 1, status;
    char **commands[argc];
    commands[0] = argv + 3;
    for (int i = 3; i < argc; i++)
        if (strcmp(argv[i], ":::") == 0)
            argv[i] = NULL, commands[count++] = argv + i + 1;

    double (*times)[rounds] = malloc(count * sizeof *times);
    for (int round = 0; round < rounds; round++)
        for (int which = 0; which < count; which++) {
            if (getenv("BEFORE_ROUND") && system(getenv("BEFORE_ROUND")))
                return 1;
            char **command = commands[which];
            int has_preload = strncmp(*command, "LD_PRELOAD=", 11) == 0;
            if (has_preload)
                putenv(*command++);
            double start = microseconds();
            for (int copy = 0; copy < copies; copy++)
                if (posix_spawnp(&(pid_t){0}, *command, NULL, NULL, command, environ))
                    return 1;
            while (wait(&status) > 0)
                if (status)
                    return fprintf(stderr, "race: %s failed\n", *commands[which]), 1;
            times[which][round] = microseconds() - start;
            if (has_preload)
                unsetenv("LD_PRELOAD");
        }
    for (int which = 0; which < count; which++) {
        qsort(times[which], rounds, sizeof(double), ascending);
        fprintf(stderr, "%.0f%c", times[which][rounds / 2], which + 1 < count ? ' ' : '\n');
    }
}
