/* A command is a big-endian string of bits. The offsets and widths here are those of rdma-core's mlx5_ifc.h. */
#include "firmware.h"
#include "events.h"

enum opcode {
    QUERY_HCA_CAP = 0x100,
    CREATE_MKEY = 0x200,
    CREATE_CQ = 0x400,
    CREATE_QP = 0x500,
    RST2INIT = 0x502,
    INIT2RTR = 0x503,
    RTR2RTS = 0x504,
    RTS2RTS = 0x505,
    TO_ERROR = 0x507,
    TO_RESET = 0x50a,
    QUERY_QP = 0x50b,
    INIT2INIT = 0x50e,
    CREATE_DCT = 0x710,
    DRAIN_DCT = 0x712,
    QUERY_HCA_VPORT_CONTEXT = 0x762,
    QUERY_LAG = 0x842,
    CREATE_RMP = 0x90c, /* a receive memory pool, which is an SRQ */
};

/* Where each command's description of its object starts. */
enum { QPC = 0xc0, CQC = 0x80, DCTC = 0x80, MKC = 0x80, FIRST_KLM = 0x880, WQ = 0x280 };

static const struct outcome SUCCESS = {OK, 0};

static uint64_t get(const uint8_t *bytes, int offset, int width)
{
    uint64_t value = 0;
    for (int bit = offset; bit < offset + width; bit++)
        value = (value << 1) | ((bytes[bit / 8] >> (7 - bit % 8)) & 1);
    return value;
}

static void put(uint8_t *bytes, int offset, int width, uint64_t value)
{
    for (int bit = offset + width - 1; bit >= offset; bit--) {
        bytes[bit / 8] |= (value & 1) << (7 - bit % 8);
        value >>= 1;
    }
}

static void describe_capabilities(const struct settings *settings, int page, uint8_t *capabilities)
{
    enum { GENERAL = 0, ATOMICS = 3 };
    const struct {
        int page, offset, width;
        long value;
    } fields[] = {
        {GENERAL, 0x09b, 5, 63 - __builtin_clzl(settings->max_qp)}, /* log_max_qp */
        {GENERAL, 0x108, 1, 1},                                     /* fixed_buffer_size */
        {GENERAL, 0x118, 2, 3},                                     /* umr_extended_translation_offset, null_mkey */
        {GENERAL, 0x12a, 6, 4},                                     /* log_max_ra_req_dc */
        {GENERAL, 0x1b8, 8, 1},                                     /* num_ports */
        {GENERAL, 0x1c3, 5, 30},                                    /* log_max_msg */
        {GENERAL, 0x1fc, 4, 1},                                     /* cqe_version */
        {GENERAL, 0x200, 1, 1},                                     /* compact_address_vector */
        {GENERAL, 0x21a, 1, settings->dc},                          /* dct */
        {GENERAL, 0x21e, 1, 1},                                     /* atomic */
        {GENERAL, 0x23c, 4, 15},                                    /* xrc, ud, uc, rc */
        {GENERAL, 0x260, 1, 1},                                     /* bf */
        {GENERAL, 0x26b, 5, 9},                                     /* log_bf_reg_size */
        {GENERAL, 0x383, 5, 23},                                    /* log_max_rmp */
        {ATOMICS, 0x040, 2, 1},                                     /* replies in the host's byte order */
        {ATOMICS, 0x090, 16, 15},                                   /* operations */
        {ATOMICS, 0x0b0, 16, 0x3c},                                 /* sizes on RC */
        {ATOMICS, 0x0d0, 16, 0x3c},                                 /* sizes on DC */
    };
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        if (fields[i].page == page)
            put(capabilities, fields[i].offset, fields[i].width, fields[i].value);
}

/* A command names a place in memory by a registered buffer (a umem) and an offset in it. */
static uint64_t address_in_umem(struct object *object, uint32_t umem_id, uint64_t offset)
{
    struct object *umem = find_owned(object->owner, umem_id);
    return umem ? umem->address + offset : 0;
}

static void set_up_cq(struct object *cq, const uint8_t *command)
{
    cq->receives.start = address_in_umem(cq, get(command, 0x2c0, 32), get(command, 0x280, 64));
    cq->receives.entries = 1 << get(command, CQC + 0x63, 5);
    cq->receives.stride = get(command, CQC + 8, 3) ? 128 : 64;
}

static void set_up_srq(struct object *srq, const uint8_t *command)
{
    srq->receives.start = address_in_umem(srq, get(command, WQ + 0x160, 32), 0);
    srq->receives.entries = 1 << get(command, WQ + 0x11b, 5);
    srq->receives.stride = 1 << get(command, WQ + 0x10c, 4);
    srq->doorbell_record = address_in_umem(srq, get(command, WQ + 0x140, 32), get(command, WQ + 0x80, 64));
    srq->is_linked_list = get(command, WQ, 4) == 0;
}

/* An indirect key is taken to be one run of its first entry's key. */
static void set_up_key(struct object *key, const uint8_t *command)
{
    key->iova = get(command, MKC + 0x80, 64);
    key->length = get(command, MKC + 0xc0, 64);
    key->parent = get(command, FIRST_KLM + 0x20, 32);
    key->address = get(command, FIRST_KLM + 0x40, 64);
}

static void set_up_dct(struct object *dct, const uint8_t *command)
{
    dct->user_index = get(command, DCTC + 0x28, 24);
    dct->receive_cq = get(command, DCTC + 0x48, 24);
    dct->srq = get(command, DCTC + 0xa8, 24);
    dct->state = RTR;
}

static void set_up_qp(struct object *qp, const uint8_t *command)
{
    enum { OWN_RECEIVE_QUEUE = 0, SHARED_RECEIVE_QUEUE = 1 };
    int receives_into = get(command, QPC + 0x565, 3);
    bool has_send_queue = !get(command, QPC + 0x50, 1);

    qp->receives.start = address_in_umem(qp, get(command, 0x840, 32), get(command, 0x800, 64));
    qp->receives.entries = receives_into == OWN_RECEIVE_QUEUE ? 1 << get(command, QPC + 0x49, 4) : 0;
    qp->receives.stride = 16 << get(command, QPC + 0x4d, 3);
    qp->sends.start = qp->receives.start + qp->receives.entries * qp->receives.stride;
    qp->sends.entries = has_send_queue ? 1 << get(command, QPC + 0x51, 4) : 0;
    qp->doorbell_record = address_in_umem(qp, get(command, QPC + 0x720, 32), get(command, QPC + 0x500, 64));
    qp->user_index = get(command, QPC + 0x88, 24);
    qp->send_cq = get(command, QPC + 0x3e8, 24);
    qp->receive_cq = get(command, QPC + 0x4e8, 24);
    qp->srq = receives_into == SHARED_RECEIVE_QUEUE ? get(command, QPC + 0x568, 24) : 0;
}

static enum counter kind_of_qp(const uint8_t *command)
{
    enum { SERVICE_UD = 2, SERVICE_DC = 5 };
    switch (get(command, QPC + 8, 8)) {
    case SERVICE_UD:
        return UD;
    case SERVICE_DC:
        return DCI;
    default:
        return RC;
    }
}

static struct outcome not_modelled(int opcode)
{
    fprintf(stderr, "mlx5-driver: firmware command %#x is not modelled\n", opcode);
    return (struct outcome){BAD_OPERATION, MADE_UP_SYNDROME};
}

static struct outcome create(struct client *client, struct object **created, const uint8_t *command, uint8_t *reply)
{
    const struct {
        enum opcode opcode;
        enum counter kind;
        void (*set_up)(struct object *, const uint8_t *);
    } creates[] = {
        {CREATE_QP, kind_of_qp(command), set_up_qp},
        {CREATE_DCT, DCT, set_up_dct},
        {CREATE_CQ, CQ, set_up_cq},
        {CREATE_RMP, SRQ, set_up_srq},
        {CREATE_MKEY, MKEY, set_up_key},
    };
    enum opcode opcode = get(command, 0, 16);
    for (size_t i = 0; i < sizeof creates / sizeof *creates; i++) {
        if (creates[i].opcode != opcode)
            continue;
        enum counter kind = creates[i].kind;
        if ((kind == DCI || kind == DCT) && !client->adapter->settings->dc)
            return (struct outcome){BAD_PARAMETER, MADE_UP_SYNDROME};
        struct outcome outcome;
        *created = create_object(client, kind, true, &outcome);
        if (*created) {
            creates[i].set_up(*created, command);
            put(reply, 0x48, 24, (*created)->id);
        }
        return outcome;
    }
    return not_modelled(opcode);
}

static struct outcome modify_or_query(struct object *qp, const uint8_t *command, uint8_t *reply)
{
    enum opcode opcode = get(command, 0, 16);
    switch (opcode) {
    case RST2INIT:
    case INIT2INIT:
        set_state(qp, INIT);
        return SUCCESS;
    case INIT2RTR:
        qp->peer = get(command, QPC + 0xa8, 24);
        set_state(qp, RTR);
        return SUCCESS;
    case RTR2RTS:
    case RTS2RTS:
        set_state(qp, RTS);
        return SUCCESS;
    case TO_ERROR:
    case DRAIN_DCT:
        set_state(qp, ERROR);
        return SUCCESS;
    case TO_RESET:
        set_state(qp, RESET);
        return SUCCESS;
    case QUERY_QP:
        put(reply, QPC, 4, qp->state);
        return SUCCESS;
    default:
        return not_modelled(opcode);
    }
}

struct outcome execute(struct client *client, struct object **object, const uint8_t *command, uint8_t *reply)
{
    enum { REPLY_HEADER_BYTES = 16 };
    enum opcode opcode = get(command, 0, 16);
    struct outcome outcome = SUCCESS;
    if (*object)
        outcome = modify_or_query(*object, command, reply);
    else if (opcode == QUERY_HCA_CAP)
        describe_capabilities(client->adapter->settings, get(command, 0x30, 16) >> 1, reply + REPLY_HEADER_BYTES);
    else if (opcode != QUERY_HCA_VPORT_CONTEXT && opcode != QUERY_LAG) /* for those, zeros are a good answer */
        outcome = create(client, object, command, reply);
    put(reply, 0, 8, outcome.status);
    put(reply, 0x20, 32, outcome.syndrome);
    return outcome;
}
