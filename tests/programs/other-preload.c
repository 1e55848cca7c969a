/* Someone else's tracer, which hooks the same verb as the shim. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *wanted)
{
    puts("traced");
    return ((__typeof__(&ibv_create_qp))dlsym(RTLD_NEXT, "ibv_create_qp"))(pd, wanted);
}
