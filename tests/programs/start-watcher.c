/* Watches for any trace of what happens inside MPI_Init, with threads that read the environment all the while.
 * MPI is a stand-in, built with -DLIBRARY, since a real one has children and descriptors of its own. */
#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#ifdef LIBRARY
int MPI_Init(int *argc, char ***argv)
{
    int seen_errno = errno;
    printf("MPI_Init(%d, %s) errno=%d UCX_NUM_EPS=%s\n", *argc, (*argv)[1], seen_errno, getenv("UCX_NUM_EPS") ?: "unset");
    return 7;
}
#else
int MPI_Init(int *argc, char ***argv);

static atomic_int is_done, signals, forks, misreadings, strangers_reaped;

static void count_signal(int number)
{
    signals += number > 0;
}

static void count_fork(void)
{
    forks++;
}

static int entries_in(const char *path)
{
    int count = 0;
    DIR *folder = opendir(path);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void *watch(void *unused)
{
    while (!is_done) {
        misreadings += strcmp(getenv("LAST_VARIABLE") ?: "", "here") != 0;
        strangers_reaped += waitpid(-1, NULL, WNOHANG) >= 0;
    }
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t watcher;
    sigset_t mask;
    setenv("LAST_VARIABLE", "here", 1);
    signal(SIGCHLD, count_signal);
    signal(SIGPIPE, count_signal);
    pthread_atfork(count_fork, NULL, NULL);
    int descriptors = entries_in("/proc/self/fd");
    pthread_create(&watcher, NULL, watch, NULL);

    errno = 33;
    int result = MPI_Init(&argc, &argv);
    is_done = 1;
    pthread_join(watcher, NULL);
    sigprocmask(SIG_BLOCK, NULL, &mask);
    printf("result=%d signals=%d blocked=%d forks=%d misreadings=%d reaped=%d children=%d descriptors=%d\n", result,
           signals, sigismember(&mask, SIGTERM), forks, misreadings, strangers_reaped,
           waitpid(-1, NULL, WNOHANG | __WALL) >= 0, entries_in("/proc/self/fd") - descriptors);
    return 0;
}
#endif
