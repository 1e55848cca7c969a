/* A mock libibverbs, with the real one's layers and symbol versions and no adapter behind them. It stands for what
 * the lab's adapters lack: XRC, EFA and mlx4. It also builds for old C libraries, and costs next to nothing, so that
 * the shim's own work can be measured.
 *   MOCK_DEVICE     the adapter's name (mlx5_0)
 *   MOCK_PART       the driver whose vendor and part it reports (mlx5)
 *   MOCK_QPS        its max_qp
 *   MOCK_REGISTERS  the largest region that it can register */
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>
#undef ibv_reg_mr

static struct ibv_device device, *list[] = {&device, NULL};

static long setting(const char *name, long otherwise)
{
    return getenv(name) ? atol(getenv(name)) : otherwise;
}

static void *refuse(int error)
{
    errno = error;
    return NULL;
}

/* Every PD, CQ, MR and QP starts with its context. */
static void *object(struct ibv_context *context, size_t size)
{
    struct ibv_context **made = calloc(1, size);
    *made = context;
    return made;
}

int ibv_cmd_create_qp_ex(struct ibv_context *context, struct ibv_qp *qp, struct ibv_qp_init_attr *wanted)
{
    qp->context = context;
    qp->qp_type = wanted->qp_type;
    return 0;
}

int ibv_cmd_open_qp(struct ibv_context *context, struct ibv_qp *qp)
{
    qp->context = context;
    qp->qp_type = IBV_QPT_XRC_RECV;
    return 0;
}

int ibv_cmd_destroy_qp(struct ibv_qp *qp)
{
    return qp == NULL;
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *wanted)
{
    struct ibv_qp *qp = object(context, sizeof *qp);
    int error = ibv_cmd_create_qp_ex(context, qp, (void *)wanted);
    return error ? free(qp), refuse(error) : qp;
}

static struct ibv_qp *open_qp(struct ibv_context *context, struct ibv_qp_open_attr *wanted)
{
    struct ibv_qp *qp = object(context, sizeof *qp);
    return wanted && ibv_cmd_open_qp(context, qp) ? NULL : qp;
}

__asm__(".symver create_qp_1_0, ibv_create_qp@IBVERBS_1.0");
__asm__(".symver create_qp_1_1, ibv_create_qp@@IBVERBS_1.1");

void create_qp_1_0(void)
{
    abort(); /* the real one would misread its arguments */
}

struct ibv_qp *create_qp_1_1(struct ibv_pd *pd, struct ibv_qp_init_attr *wanted)
{
    return create_qp_ex(pd->context, (void *)wanted);
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    int error = ibv_cmd_destroy_qp(qp);
    free(qp);
    return error;
}

struct ibv_device **ibv_get_device_list(int *count)
{
    strcpy(device.name, getenv("MOCK_DEVICE") ?: "mlx5_0");
    if (count)
        *count = 1;
    return list;
}

struct ibv_context *ibv_open_device(struct ibv_device *opened)
{
    struct verbs_context *extended = calloc(1, sizeof *extended);
    *extended = (struct verbs_context){.sz = sizeof *extended, .create_qp_ex = create_qp_ex, .open_qp = open_qp,
                                       .context = {.device = opened, .abi_compat = __VERBS_ABI_IS_EXTENDED}};
    return &extended->context;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *found)
{
    *found = (struct ibv_device_attr){.max_qp = setting("MOCK_QPS", 1 << 24), .vendor_id = 0x2c9, .vendor_part_id = 4123};
    const char *driver = getenv("MOCK_PART") ?: "mlx5";
    if (strcmp(driver, "mlx4") == 0)
        found->vendor_part_id = 4099;
    else if (strcmp(driver, "mlx5") != 0)
        found->vendor_id = strcmp(driver, "efa") == 0 ? 0x1d0f : 0x8086;
    return context == NULL;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t length, int access)
{
    (void)address, (void)access;
    return (long)length > setting("MOCK_REGISTERS", 1L << 40) ? refuse(ENOMEM) : object(pd->context, sizeof(struct ibv_mr));
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) { return object(context, sizeof(struct ibv_pd)); }
int ibv_close_device(struct ibv_context *context) { return context == NULL; }
int ibv_dereg_mr(struct ibv_mr *region) { return free(region), 0; }
void *efadv_create_qp_ex(struct ibv_context *context, void *wanted) { return create_qp_ex(context, wanted); }

#pragma GCC diagnostic ignored "-Wunused-parameter"
struct ibv_cq *ibv_create_cq(struct ibv_context *context, int size, void *own, struct ibv_comp_channel *channel, int vector)
{
    return object(context, sizeof(struct ibv_cq));
}
struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *wanted) { return refuse(EOPNOTSUPP); }
struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t length, uint64_t iova, unsigned access)
{
    return ibv_reg_mr(pd, address, length, access);
}
