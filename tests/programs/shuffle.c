/* Threads take seeded random steps of create, connect, send, break, destroy and teardown. Each prints a digest of
 * all that it could see, apart from QP numbers and addresses. Then the command runs, with the device still open.
 *   usage: shuffle SEED COMMAND */
#include "client.h"
#include <fcntl.h>
#include <pthread.h>

enum { THREADS = 4, STEPS = 500, SLOTS = 6, TIMEOUT = 10 };

struct thread {
    unsigned seed;
    uint64_t digest, words[2];
    struct ibv_pd *pd;
    struct ibv_cq *cq;
    struct ibv_srq *srq;
    struct ibv_mr *region;
    struct ibv_qp *qps[SLOTS];
    int unread; /* whether a destroyed QP's completion is still in the CQ */
    uint32_t its_number;
};

static void see(struct thread *self, uint64_t value)
{
    self->digest = (self->digest ^ value) * 0x100000001b3;
}

static int pick(struct thread *self, int choices)
{
    return rand_r(&self->seed) % choices;
}

static void set_up(struct thread *self)
{
    CHECK((self->pd = ibv_alloc_pd(context)) && (self->cq = ibv_create_cq(context, 64, NULL, NULL, 0)));
    CHECK(self->srq = ibv_create_srq(self->pd, &(struct ibv_srq_init_attr){.attr = {16, 1, 0}}));
    CHECK(self->region = ibv_reg_mr(self->pd, self->words, sizeof self->words, IBV_ACCESS_LOCAL_WRITE));
}

static void destroy(struct thread *self, int slot)
{
    CHECK(!self->qps[slot] || !ibv_destroy_qp(self->qps[slot]));
    self->qps[slot] = NULL;
}

static void tear_down(struct thread *self)
{
    for (int slot = 0; slot < SLOTS; slot++)
        destroy(self, slot);
    CHECK(!ibv_dereg_mr(self->region));
    CHECK(pick(self, 2) ? !ibv_destroy_srq(self->srq) && !ibv_destroy_cq(self->cq) : !ibv_destroy_cq(self->cq) && !ibv_destroy_srq(self->srq));
    CHECK(!ibv_dealloc_pd(self->pd));
    self->unread = 0;
}

static struct ibv_qp *create(struct thread *self, int slot)
{
    uintptr_t mark = pick(self, 1000);
    struct ibv_qp_init_attr wanted = {.qp_context = (void *)mark, .send_cq = self->cq, .recv_cq = self->cq,
                                      .qp_type = IBV_QPT_RC, .cap = {3, 3, 1, 1, 0}}, found;
    struct ibv_qp_attr state;
    wanted.srq = pick(self, 4) ? NULL : self->srq;
    wanted.cap.max_send_wr += 9 * !pick(self, 4);
    wanted.sq_sig_all = !pick(self, 8);
    destroy(self, slot);
    struct ibv_qp *qp = self->qps[slot] = ibv_create_qp(self->pd, &wanted);
    CHECK(qp && qp->qp_context == (void *)mark && qp->srq == wanted.srq && qp->state == IBV_QPS_RESET);
    CHECK(!self->unread || qp->qp_num != self->its_number);
    CHECK(!ibv_query_qp(qp, &state, IBV_QP_STATE | IBV_QP_CAP, &found));
    uint64_t seen[] = {state.qp_state, found.sq_sig_all, state.cap.max_send_wr, wanted.cap.max_send_wr,
                       wanted.cap.max_recv_wr, wanted.cap.max_send_sge, wanted.cap.max_inline_data};
    for (size_t i = 0; i < sizeof seen / sizeof *seen; i++)
        see(self, seen[i]);
    return qp;
}

/* Reads exactly `count` completions, and then finds the CQ empty. Their order is the kernel's affair. */
static void drain(struct thread *self, int count)
{
    struct ibv_wc done;
    uint64_t sum = 0;
    for (count += self->unread; count; sched_yield())
        if (ibv_poll_cq(self->cq, 1, &done))
            count--, sum += done.wr_id * 64 + done.status;
    CHECK(ibv_poll_cq(self->cq, 1, &done) == 0);
    self->unread = 0;
    see(self, sum);
}

static void converse(struct thread *self, int slot, int step)
{
    drain(self, 0);
    struct ibv_qp *one = create(self, slot), *other = create(self, slot ^ 1);
    CHECK(!move_to(one, IBV_QPS_INIT) && !move_to(other, IBV_QPS_INIT));
    connect_to(one, other, TIMEOUT);
    connect_to(other, one, TIMEOUT);
    self->words[0] = step + 1;
    send_word(one, other, self->region, step);
    drain(self, 2);
    see(self, self->words[1]);
    if (pick(self, 3) == 0 && !other->srq) { /* leave a flushed receive behind */
        struct ibv_recv_wr receive = {.wr_id = step}, *bad;
        CHECK(!ibv_post_recv(other, &receive, &bad) && !move_to(other, IBV_QPS_ERR));
        usleep(pick(self, 4) ? 5000 : 70000);
        self->unread = 1;
        self->its_number = other->qp_num;
        destroy(self, slot ^ 1);
        usleep(pick(self, 4) ? 0 : 70000);
    }
}

static void *walk(void *argument)
{
    struct thread *self = argument;
    set_up(self);
    for (int step = 0; step < STEPS; step++) {
        int slot = pick(self, SLOTS), action = pick(self, 100);
        if (action < 35)
            create(self, slot);
        else if (action < 50 && self->qps[slot] && self->qps[slot]->state == IBV_QPS_RESET) {
            struct ibv_recv_wr receive = {.wr_id = 1000000}, *bad; /* must never complete */
            CHECK(!move_to(self->qps[slot], IBV_QPS_INIT));
            CHECK(self->qps[slot]->srq || !ibv_post_recv(self->qps[slot], &receive, &bad));
        } else if (action < 75)
            destroy(self, slot);
        else if (action < 98)
            converse(self, slot, step);
        else
            tear_down(self), set_up(self);
    }
    tear_down(self);
    return NULL;
}

int main(int argc, char **argv)
{
    static struct thread threads[THREADS];
    pthread_t handles[THREADS];
    struct ibv_async_event event;
    open_first_device();
    for (int i = 0; i < THREADS; i++) {
        threads[i].seed = atoi(argv[1]) * THREADS + i;
        pthread_create(&handles[i], NULL, walk, &threads[i]);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(handles[i], NULL);
        printf("digest %lx\n", threads[i].digest);
    }
    fcntl(context->async_fd, F_SETFL, O_NONBLOCK);
    CHECK(ibv_get_async_event(context, &event) != 0);
    run(argv[argc - 1]);
}
