#include "events.h"
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <string.h>
#include <unistd.h>

static int open_pipe(const struct object *queue)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", queue->owner->pid, queue->event_fd);
    return open(path, O_RDWR | O_NONBLOCK);
}

/* Every event starts with the queue's cookie. Only that of a QP made by verbs has more. */
static size_t event_size(const struct object *queue)
{
    if (is_qp(queue->kind) && !queue->is_devx)
        return sizeof(struct ib_uverbs_async_event_desc);
    return sizeof queue->event_cookie;
}

void send_event(struct object *queue)
{
    struct ib_uverbs_async_event_desc event = {.element = queue->event_cookie,
                                               .event_type = IBV_EVENT_QP_LAST_WQE_REACHED};
    int pipe = open_pipe(queue);
    if (pipe < 0)
        return;
    if (write(pipe, &event, event_size(queue)) > 0)
        queue->events_sent++;
    close(pipe);
}

uint32_t withdraw_events(struct object *queue)
{
    static char unread[1 << 16];
    int pipe = queue->events_sent > 0 ? open_pipe(queue) : -1;
    if (pipe < 0)
        return queue->events_sent;

    ssize_t length = read(pipe, unread, sizeof unread), size = event_size(queue);
    for (ssize_t at = 0; at < length; at += size) {
        bool is_own = memcmp(unread + at, &queue->event_cookie, sizeof queue->event_cookie) == 0;
        if (is_own)
            queue->events_sent--;
        else if (write(pipe, unread + at, size) < 0)
            break;
    }
    close(pipe);
    return queue->events_sent;
}

void set_state(struct object *qp, enum qp_state state)
{
    /* UCX destroys an RC QP only after this event. */
    if (state == ERROR && qp->state != ERROR && qp->srq && qp->event_fd >= 0)
        send_event(qp);
    if (state == ERROR)
        qp->owner->has_work = true; /* its sends are to be flushed */
    if (state == RESET) {
        qp->sends.taken = 0;
        qp->receives.taken = 0;
    }
    qp->state = state;
}
