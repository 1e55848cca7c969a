/* A plugin with a verb of its own, which loads libibverbs when it is first called. Some collective libraries do so. */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>

struct ibv_device **ibv_get_device_list(int *count)
{
    __typeof__(&ibv_get_device_list) real = dlsym(dlopen("libibverbs.so.1", RTLD_NOW), "ibv_get_device_list");
    return real(count);
}

__attribute__((constructor)) static void start(void)
{
    int count = 0;
    ibv_get_device_list(&count);
    printf("%d adapters\n", count);
    fflush(stdout);
}
