#include "objects.h"
#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { FIRST_ID = 0x100, MAX_OBJECTS = 1 << 22 };

/* These are from published logs. */
enum { QP_BAD_RESOURCE_SYNDROME = 0x65b500, QP_LIMIT_SYNDROME = 0x19c6d6, UAR_LIMIT_SYNDROME = 0x5a7939 };

struct client *clients;
static struct object *objects[MAX_OBJECTS];
/* libmlx5 takes page 0 to mean none. */
static bool is_page_taken[MAX_UARS] = {true};

int errno_of(struct outcome outcome)
{
    return outcome.status == LIMITS_EXCEEDED ? ENOMEM : EINVAL;
}

struct object *find_object(uint32_t id)
{
    return id < MAX_OBJECTS ? objects[id] : NULL;
}

struct object *find_owned(struct client *client, uint32_t id)
{
    struct object *object = find_object(id);
    return object && object->owner == client ? object : NULL;
}

static void count_object(struct object *object, long change)
{
    struct adapter *adapter = object->owner->adapter;
    count(adapter, object->kind, change);
    if (is_qp(object->kind))
        count(adapter, QPS, change);
    if (is_qp(object->kind) && object->is_devx)
        count(adapter, DEVX_QPS, change);
}

/* -1 if there is none. */
static int free_page(void)
{
    bool *found = memchr(is_page_taken, false, MAX_UARS);
    return found ? found - is_page_taken : -1;
}

static struct outcome check_limits(const struct client *client, enum counter kind)
{
    const struct settings *settings = client->adapter->settings;
    const long *now = client->adapter->now;
    if (is_qp(kind)) {
        long limit = settings->qps > 0 ? settings->qps : settings->max_qp;
        if (now[QPS] + settings->reserved_qps < limit)
            return (struct outcome){OK, 0};
        if (settings->qp_status == BAD_RESOURCE)
            return (struct outcome){BAD_RESOURCE, QP_BAD_RESOURCE_SYNDROME};
        return (struct outcome){settings->qp_status, QP_LIMIT_SYNDROME};
    }
    if (kind == UAR && (now[UAR] >= settings->uars || client->uar_count == MAX_UARS_OF_CLIENT || free_page() < 0))
        return (struct outcome){LIMITS_EXCEEDED, UAR_LIMIT_SYNDROME};
    if ((kind == CQ && now[CQ] >= settings->cqs) || (kind == SRQ && now[SRQ] >= settings->srqs) ||
        (kind == MKEY && now[MKEY] >= settings->mkeys))
        return (struct outcome){LIMITS_EXCEEDED, MADE_UP_SYNDROME};
    return (struct outcome){OK, 0};
}

/* Numbers are handed out in turn, so that a stale one names nothing for a long while. */
static uint32_t free_id(void)
{
    static uint32_t id = FIRST_ID;
    for (int tried = FIRST_ID; tried < MAX_OBJECTS; tried++) {
        id = id + 1 < MAX_OBJECTS ? id + 1 : FIRST_ID;
        if (!objects[id])
            return id;
    }
    errx(1, "the mock fabric holds at most %d objects", MAX_OBJECTS);
}

struct object *create_object(struct client *client, enum counter kind, bool is_devx, struct outcome *outcome)
{
    *outcome = check_limits(client, kind);
    if (outcome->status != OK) {
        count(client->adapter, REFUSALS, 1);
        return NULL;
    }
    struct object *object = malloc(sizeof *object);
    *object = (struct object){.owner = client, .kind = kind, .id = free_id(), .is_devx = is_devx, .event_fd = -1};
    objects[object->id] = object;

    object->next = client->objects;
    if (object->next)
        object->next->link_to_this = &object->next;
    object->link_to_this = &client->objects;
    client->objects = object;

    if (kind == UAR) {
        object->page = free_page();
        is_page_taken[object->page] = true;
        client->uars[client->uar_count++] = object->page;
    }
    count_object(object, 1);
    return object;
}

static void release_page(struct client *client, int page)
{
    is_page_taken[page] = false;
    for (int i = 0; i < client->uar_count; i++) {
        if (client->uars[i] == page) {
            client->uar_count--;
            client->uars[i] = client->uars[client->uar_count];
            return;
        }
    }
}

void destroy_object(struct object *object)
{
    struct client *owner = object->owner;
    if (object->kind == UAR)
        release_page(owner, object->page);
    owner->pinned_bytes -= object->pinned_bytes;
    count(owner->adapter, PINNED_BYTES, -object->pinned_bytes);
    count_object(object, -1);

    *object->link_to_this = object->next;
    if (object->next)
        object->next->link_to_this = object->link_to_this;
    objects[object->id] = NULL;
    free(object);
}

void destroy_all_objects(struct client *client)
{
    while (client->objects)
        destroy_object(client->objects);
}

long pinned_by_process(int pid)
{
    long bytes = 0;
    for (struct client *client = clients; client; client = client->next)
        if (client->pid == pid)
            bytes += client->pinned_bytes;
    return bytes;
}

/* It charges whole pages, as the kernel does, but touches none: a 64-rank job would pin 15 GiB. */
int pin(struct object *object, uint64_t address, uint64_t length)
{
    struct client *owner = object->owner;
    long bytes = roundup(address + length, PAGE) - address / PAGE * PAGE;
    long limit = owner->adapter->settings->memlock;
    if (limit > 0 && pinned_by_process(owner->pid) + bytes > limit) {
        count(owner->adapter, REFUSALS, 1);
        destroy_object(object);
        return ENOMEM;
    }
    object->pinned_bytes = bytes;
    owner->pinned_bytes += bytes;
    count(owner->adapter, PINNED_BYTES, bytes);
    return 0;
}
