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

static inline int move_to(struct ibv_qp *qp, enum ibv_qp_state state)
{
    struct ibv_qp_attr wanted = {.qp_state = state, .port_num = 1};
    int more = state == IBV_QPS_INIT ? IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS : 0;
    return ibv_modify_qp(qp, &wanted, IBV_QP_STATE | more);
}

/* From INIT to RTS, to another QP on the same adapter. A lost packet is resent after 4 us x 2^timeout. */
static inline void connect_to(struct ibv_qp *qp, struct ibv_qp *peer, int timeout)
{
    struct ibv_qp_attr wanted = {.qp_state = IBV_QPS_RTR, .path_mtu = IBV_MTU_1024, .dest_qp_num = peer->qp_num,
                                 .min_rnr_timer = 1, .timeout = timeout, .retry_cnt = 7, .rnr_retry = 7,
                                 .ah_attr = {.is_global = 1, .port_num = 1, .grh = {.sgid_index = 1, .hop_limit = 1}}};
    struct ibv_port_attr port;
    CHECK(ibv_query_port(qp->context, 1, &port) == 0);
    if (port.link_layer == IBV_LINK_LAYER_INFINIBAND)
        wanted.ah_attr = (struct ibv_ah_attr){.dlid = port.lid, .port_num = 1};
    else
        CHECK(ibv_query_gid(qp->context, 1, 1, &wanted.ah_attr.grh.dgid) == 0);
    CHECK(!ibv_modify_qp(qp, &wanted, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
    wanted.qp_state = IBV_QPS_RTS;
    CHECK(!ibv_modify_qp(qp, &wanted, IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                          IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
}

/* Posts the sending of the region's first word into its second. */
static inline void send_word(struct ibv_qp *from, struct ibv_qp *to, struct ibv_mr *region, uint64_t id)
{
    struct ibv_sge out = {(uintptr_t)region->addr, 8, region->lkey}, in = {out.addr + 8, 8, region->lkey};
    struct ibv_recv_wr receive = {.wr_id = id, .sg_list = &in, .num_sge = 1}, *bad_receive;
    struct ibv_send_wr send = {.wr_id = id, .sg_list = &out, .num_sge = 1, .opcode = IBV_WR_SEND,
                               .send_flags = IBV_SEND_SIGNALED}, *bad_send;
    CHECK(!(to->srq ? ibv_post_srq_recv(to->srq, &receive, &bad_receive) : ibv_post_recv(to, &receive, &bad_receive)));
    CHECK(!ibv_post_send(from, &send, &bad_send));
}
