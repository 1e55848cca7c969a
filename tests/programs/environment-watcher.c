/* Tells whether the environment's entries moved between its library's constructor, which runs before a preload's,
 * and main. A thread that such a constructor starts would miss variables. Then it runs a command, if there is one.
 *   usage: environment-watcher [COMMAND] */
#include <stdio.h>
#include <stdlib.h>

int has_environment_moved(void);

#ifdef LIBRARY
enum { MOST = 4096 };
extern char **environ;
static char *entries[MOST];

__attribute__((constructor)) static void remember(void)
{
    for (int i = 0; i < MOST && environ[i]; i++)
        entries[i] = environ[i];
}

int has_environment_moved(void)
{
    for (int i = 0; i < MOST && entries[i]; i++)
        if (environ[i] != entries[i])
            return 1;
    return 0;
}
#else
int main(int argc, char **argv)
{
    puts(has_environment_moved() ? "moved" : "in place");
    fflush(stdout);
    return argc > 1 && system(argv[1]) != 0;
}
#endif
