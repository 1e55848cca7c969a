/* The objects that clients hold on the adapters, and the limits on them. One thread owns all of this. */
#pragma once
#include "accounts.h"
#include <stdint.h>

enum { MAX_UARS = 65536, MAX_UARS_OF_CLIENT = 1024 };

/* One connection to the driver: an open device file, a netlink socket or a passing question. */
struct client {
    struct client *next;
    int socket, pid;
    int netlink_node;        /* -1 unless it is a netlink socket */
    struct adapter *adapter; /* null unless it is a device file */
    bool has_context, has_devx;
    int async_fd;
    struct object *objects;
    long pinned_bytes;
    bool has_work; /* whether its queues need a look although no doorbell has rung */
    /* Its pages in the BAR. An old kernel gives it the first `static_uars` at the open. */
    int uar_count, static_uars;
    uint16_t uars[MAX_UARS_OF_CLIENT];
};

extern struct client *clients;

/* A ring of entries in the owner's memory. */
struct ring {
    uint64_t start;
    uint32_t entries, stride;
    uint32_t taken; /* how many the adapter has consumed, or for a CQ written */
};

enum qp_state { RESET, INIT, RTR, RTS, ERROR = 6 };

struct object {
    struct object *next, **link_to_this;
    struct client *owner;
    enum counter kind;
    uint32_t id; /* the handle, the number on the wire, and a key's index; unique on the fabric */
    bool is_devx;
    long pinned_bytes;

    /* A queue. A CQ and an SRQ use `receives`. */
    struct ring sends, receives;
    uint64_t doorbell_record;
    uint32_t send_cq, receive_cq, srq, user_index, peer;
    enum qp_state state;
    bool is_linked_list; /* an SRQ whose entries each name the next */
    uint32_t list_head;
    int event_fd; /* in the owner, or -1 */
    uint64_t event_cookie;
    uint32_t events_sent;

    /* Memory: `length` bytes known as `iova`, at `address` in the owner or else under the key `parent`. */
    uint64_t iova, address, length;
    uint32_t parent;

    /* A UAR: its page in the BAR. */
    int page;
};

/* The firmware's answer. */
enum status { OK = 0, BAD_OPERATION = 2, BAD_PARAMETER = 3, BAD_RESOURCE = 5, LIMITS_EXCEEDED = 8 };
enum { MADE_UP_SYNDROME = 0xffffff };

struct outcome {
    enum status status;
    uint32_t syndrome;
};

/* What the kernel makes of a refusal. */
int errno_of(struct outcome outcome);

struct object *find_object(uint32_t id);
struct object *find_owned(struct client *client, uint32_t id);

/* Returns null if a limit refuses, and says why in `outcome`. */
struct object *create_object(struct client *client, enum counter kind, bool is_devx, struct outcome *outcome);
void destroy_object(struct object *object);
void destroy_all_objects(struct client *client);

/* Charges memory to an object. Over the memlock limit, it destroys the object and returns ENOMEM. */
int pin(struct object *object, uint64_t address, uint64_t length);
long pinned_by_process(int pid);
