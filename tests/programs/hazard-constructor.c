/* Linked to plugin.so, whose constructor runs before the shim's. */
#include <stdlib.h>

int main(int argc, char **argv)
{
    return system(argv[argc - 1]) != 0;
}
