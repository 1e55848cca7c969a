/* Starts jobs of eight ranks and kills some ranks at seeded random moments. Fails unless the others all succeed.
 * Every fourth job finds the caches gone, so that a rank holds their lock when the killing starts.
 * A kill follows one start in $ONE_KILL_IN, or else in three. Under $WHOLE_JOBS the eight are all of a job's ranks.
 *   usage: killer SEED LAUNCHES COMMAND [ARG...] */
#include <glob.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RANKS = 8, PATIENCE_SECONDS = 30 };
extern char **environ;

static void set(const char *name, int value)
{
    char text[16];
    sprintf(text, "%d", value);
    setenv(name, text, 1);
}

int main(int argc, char **argv)
{
    int killed = 0, finished = 0, status;
    int one_in = atoi(getenv("ONE_KILL_IN") ?: "3");
    srand(argc > 3 ? atoi(argv[1]) : 0);
    for (int job = 0; job < atoi(argv[2]) / RANKS; job++) {
        pid_t ranks[RANKS];
        glob_t caches;
        alarm(PATIENCE_SECONDS);
        if (job % 4 == 0 && !glob("/dev/shm/qpguard-*/*.cache", 0, NULL, &caches))
            for (size_t i = 0; i < caches.gl_pathc; i++)
                unlink(caches.gl_pathv[i]);
        set("PMIX_NAMESPACE", job);
        for (int rank = 0; rank < RANKS; rank++) {
            set("OMPI_COMM_WORLD_LOCAL_RANK", rank);
            if (getenv("WHOLE_JOBS"))
                set("OMPI_COMM_WORLD_RANK", rank);
            if (posix_spawnp(&ranks[rank], argv[3], NULL, NULL, argv + 3, environ))
                return 1;
            if (rand() % one_in == 0) {
                usleep(rand() % 4000);
                kill(ranks[rand() % (rank + 1)], SIGKILL);
            }
        }
        while (wait(&status) > 0) {
            if (status != 0 && status != SIGKILL)
                return printf("job %d: status %d\n", job, status), 1;
            status ? killed++ : finished++;
        }
    }
    printf("killed %d finished %d\n", killed, finished);
}
