/* What the small verbs programs share: the first device, with a PD and a CQ. */
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (printf("failed: %s (errno %d)\n", #condition, errno), exit(1)))

static struct ibv_device **devices;
static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_cq *cq;

static inline void open_first_device(void)
{
    CHECK((devices = ibv_get_device_list(NULL)) && *devices);
    CHECK(context = ibv_open_device(*devices));
    CHECK(pd = ibv_alloc_pd(context));
    CHECK(cq = ibv_create_cq(context, 256, NULL, NULL, 0));
}

static inline struct ibv_qp_init_attr small_qp(enum ibv_qp_type type)
{
    return (struct ibv_qp_init_attr){.send_cq = cq, .recv_cq = cq, .qp_type = type, .cap = {4, 4, 1, 1, 0}};
}

static inline struct ibv_qp *create_rc(void)
{
    struct ibv_qp_init_attr wanted = small_qp(IBV_QPT_RC);
    return ibv_create_qp(pd, &wanted);
}

/* Runs a command while our QPs exist. */
static inline void run(const char *command)
{
    fflush(stdout);
    CHECK(system(command) == 0);
}
