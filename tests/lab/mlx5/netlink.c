#include "netlink.h"
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <string.h>
#include <sys/socket.h>

struct message {
    struct nlmsghdr header;
    char attributes[256];
};

static struct nlattr *append(struct message *message, int type, const void *value, size_t size)
{
    struct nlattr *attribute = (struct nlattr *)((char *)message + message->header.nlmsg_len);
    attribute->nla_type = type;
    attribute->nla_len = NLA_HDRLEN + size;
    memcpy(attribute + 1, value, size);
    message->header.nlmsg_len += NLA_ALIGN(attribute->nla_len);
    return attribute;
}

/* Makes an attribute take in all that was appended after it. */
static void end_nest(struct message *message, struct nlattr *nest)
{
    nest->nla_len = (char *)message + message->header.nlmsg_len - (char *)nest;
}

static void append_count(struct message *message, const char *name, uint64_t count)
{
    struct nlattr *entry = append(message, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY, "", 0);
    append(message, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME, name, strlen(name) + 1);
    append(message, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR, &count, sizeof count);
    end_nest(message, entry);
}

void send_resource_summary(struct client *client)
{
    const struct settings *settings = &settings_of_node[client->netlink_node];
    for (int unit = 0; unit < settings->adapters; unit++) {
        const long *now = adapters[client->netlink_node][unit].now;
        struct message message = {.header = {.nlmsg_len = NLMSG_HDRLEN,
                                             .nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_RES_GET),
                                             .nlmsg_flags = NLM_F_MULTI}};
        char name[32];
        snprintf(name, sizeof name, "mlx5_%d", unit);
        append(&message, RDMA_NLDEV_ATTR_DEV_NAME, name, strlen(name) + 1);
        struct nlattr *summary = append(&message, RDMA_NLDEV_ATTR_RES_SUMMARY, "", 0);
        /* The kernel does not know of the QPs that were made through DEVX. */
        append_count(&message, "qp", now[QPS] - now[DEVX_QPS] + settings->reserved_qps);
        append_count(&message, "ctx", now[OPENS]);
        end_nest(&message, summary);
        send(client->socket, &message, message.header.nlmsg_len, 0);
    }
    struct nlmsghdr done = {.nlmsg_len = NLMSG_HDRLEN, .nlmsg_type = NLMSG_DONE};
    send(client->socket, &done, sizeof done, 0);
}
