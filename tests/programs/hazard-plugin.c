/* Does not link libibverbs. Loads a plugin that does with RTLD_LOCAL, as Open MPI and UCX do, and unloads it.
 *   usage: hazard-plugin PLUGIN COMMAND */
#include <dlfcn.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    for (int round = 0; round < 2; round++) {
        void *plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
        if (!plugin || dlerror() || system(argv[argc - 1]) || dlclose(plugin))
            return 1;
    }
    return 0;
}
