/* Does what its arguments say, in order, and prints the errno of each failure.
 *   usage: verbs STEP VALUE [STEP VALUE]...     (the steps are in `step` and `create`) */
#define _GNU_SOURCE
#include "client.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <infiniband/efadv.h>
#include <infiniband/mlx5dv.h>
#include <signal.h>
#include <sys/mman.h>

enum { MOST = 4096, UNTOUCHED = 4242 };
static struct ibv_qp *qps[MOST];
static struct ibv_mr *regions[MOST];
static void *maps[MOST];
static int qp_count, region_count, map_count;

#define IS(name) (strcmp(word, name) == 0)

static void *note(void *made)
{
    if (!made) {
        char line[32];
        (void)!write(1, line, sprintf(line, "errno %d\n", errno)); /* stdio may have no memory to be had */
    }
    return made;
}

#ifndef MOCK_VERBS
static struct mlx5dv_devx_obj *objects[MOST];
static int object_count;

static struct ibv_qp *create_dc_initiator(struct ibv_qp_init_attr_ex *wanted)
{
    struct mlx5dv_qp_init_attr own = {.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC, .dc_init_attr.dc_type = MLX5DV_DCTYPE_DCI};
    wanted->comp_mask = IBV_QP_INIT_ATTR_PD;
    wanted->cap.max_recv_wr = 0;
    return mlx5dv_create_qp(context, wanted, &own);
}

/* `code` is two bytes of opcode, then the service type. */
static void create_devx_object(long code)
{
    unsigned char command[512] = {code >> 16, code >> 8, [25] = code}, reply[16] = {0};
    if (note(objects[object_count] = mlx5dv_devx_obj_create(context, command, sizeof command, reply, sizeof reply)))
        object_count++;
}

static void destroy_devx_objects(void)
{
    while (object_count)
        CHECK(mlx5dv_devx_obj_destroy(objects[--object_count]) == 0);
}
#else
#define create_dc_initiator(wanted) NULL
#define create_devx_object(code) abort()
#define destroy_devx_objects()
#endif

/* Only rdma-core 59 and later have this verb, and the header here may be older. */
static struct ibv_mr *register_extended(size_t length)
{
    enum { HAS_ADDRESS = 2 };
    struct {
        size_t length;
        int access;
        uint64_t given, iova;
        void *address;
        uint64_t rest[8];
    } wanted = {.length = length, .access = IBV_ACCESS_LOCAL_WRITE, .given = HAS_ADDRESS, .address = calloc(1, length)};
    struct ibv_mr *(*verb)(struct ibv_pd *, void *) = dlsym(RTLD_DEFAULT, "ibv_reg_mr_ex");
    CHECK(verb);
    return verb(pd, &wanted);
}

static struct ibv_qp *create(const char *word)
{
    struct ibv_qp_init_attr plain = small_qp(IS("ud") ? IBV_QPT_UD : IBV_QPT_RC);
    struct ibv_qp_init_attr_ex extended = {.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                                           .pd = pd, .send_ops_flags = IBV_QP_EX_WITH_SEND};
    memcpy(&extended, &plain, sizeof plain - sizeof(int));
    if (IS("dlvsym")) /* as NCCL does */
        return ((__typeof__(&ibv_create_qp))dlvsym(dlopen("libibverbs.so.1", RTLD_NOW), "ibv_create_qp", "IBVERBS_1.1"))(pd, &plain);
    if (IS("opened"))
        return ibv_open_qp(context, &(struct ibv_qp_open_attr){.qp_type = IBV_QPT_XRC_RECV});
    if (IS("xrc") || IS("dc") || IS("efa"))
        extended.qp_type = IS("xrc") ? IBV_QPT_XRC_RECV : IBV_QPT_DRIVER;
    if (IS("dc"))
        return create_dc_initiator(&extended);
    if (IS("efa"))
        return efadv_create_qp_ex(context, &extended, NULL, 0);
    CHECK(IS("rc") || IS("ud") || IS("extended") || IS("xrc"));
    return IS("rc") || IS("ud") ? ibv_create_qp(pd, &plain) : ibv_create_qp_ex(context, &extended);
}

/* Pages with alternating protections, which the kernel cannot merge, until there can be no more. */
static void use_maps(void)
{
    for (; map_count < MOST; map_count++) {
        maps[map_count] = mmap(NULL, 1, map_count % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (maps[map_count] == MAP_FAILED)
            return;
    }
    CHECK(!"vm.max_map_count is low");
}

static void step(const char *word, const char *text)
{
    long value = strtol(text, NULL, 0);
    if (IS("run")) {
        run(text);
    } else if (IS("exec")) {
        execl("/bin/sh", "sh", "-c", text, NULL);
    } else if (IS("signal")) {
        raise(value);
    } else if (IS("destroy")) {
        while (value-- && qp_count)
            CHECK(ibv_destroy_qp(qps[--qp_count]) == 0);
        destroy_devx_objects();
        while (region_count)
            CHECK(ibv_dereg_mr(regions[--region_count]) == 0);
    } else if (IS("print")) {
        dprintf(1, "%s\n", getenv(text) ?: "unset"); /* in one write */
    } else if (IS("name")) {
        puts((*devices)->name);
    } else if (IS("close")) {
        CHECK(ibv_close_device(context) == 0);
    } else if (IS("open")) {
        while (value-- && note(ibv_open_device(*devices)))
            ;
    } else if (IS("register")) {
        if (note(regions[region_count] = ibv_reg_mr(pd, calloc(1, value), value, IBV_ACCESS_LOCAL_WRITE)))
            region_count++;
    } else if (IS("register_extended")) {
        if (note(regions[region_count] = register_extended(value)))
            region_count++;
    } else if (IS("cq")) {
        note(ibv_create_cq(context, value, NULL, NULL, 0));
    } else if (IS("srq")) {
        note(ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {value, 1, 0}}));
    } else if (IS("send_wr") || IS("inline")) {
        struct ibv_qp_init_attr wanted = small_qp(IBV_QPT_RC);
        *(IS("inline") ? &wanted.cap.max_inline_data : &wanted.cap.max_send_wr) = value;
        note(ibv_create_qp(pd, &wanted));
    } else if (IS("devx")) {
        create_devx_object(value);
    } else if (IS("use_maps")) {
        use_maps();
    } else if (IS("free_maps")) {
        while (map_count)
            munmap(maps[--map_count], 1);
    } else if (IS("use_heap")) {
        for (void *volatile block = &value; block;)
            block = malloc(value);
    } else if (IS("use_files")) {
        while (open("/dev/null", O_RDONLY) >= 0)
            ;
    } else {
        while (value--) {
            errno = UNTOUCHED;
            if (!note(qps[qp_count] = create(word)))
                continue;
            qp_count++;
            /* libibverbs itself leaves this one, after it has tried a newer command than the mock driver has. */
            if (errno != UNTOUCHED && errno != EPROTONOSUPPORT)
                printf("errno on success %d\n", errno);
        }
    }
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IONBF, 0);
    open_first_device();
    for (int i = 1; i + 1 < argc; i += 2)
        step(argv[i], argv[i + 1]);
    printf("made %d\n", qp_count);
    return 0;
}
