/* A SPANK plugin that stands in for pyxis. Like that, it moves a task to other mounts in its task_init.
 * The task's $CONTAINER is the shell command that arranges them. */
#define _GNU_SOURCE
#include <sched.h>
#include <stdlib.h>

int spank_getenv(void *spank, const char *name, char *value, int size);

const char plugin_name[] = "container", plugin_type[] = "spank";
const unsigned plugin_version = SLURM_RELEASE;

int slurm_spank_task_init(void *spank)
{
    char command[1024];
    if (spank_getenv(spank, "CONTAINER", command, sizeof command) != 0)
        return 0;
    return unshare(CLONE_NEWNS) || system("mount --make-rprivate /") || system(command) ? -1 : 0;
}
