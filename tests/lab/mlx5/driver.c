/* The one process that stands for the kernel driver and the adapters of every node. It returns once it is
 * listening, and serves in the background until the sandbox ends.
 *   usage: mlx5-driver */
#include "device_file.h"
#include "doorbells.h"
#include "netlink.h"
#include "protocol.h"
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>

static void admit(int listener, int epoll)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    int connection = accept(listener, NULL, NULL);
    if (connection < 0 || getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
        err(1, "accept");
    struct client *client = malloc(sizeof *client);
    *client = (struct client){.next = clients, .socket = connection, .pid = peer.pid, .netlink_node = -1};
    clients = client;
    epoll_ctl(epoll, EPOLL_CTL_ADD, connection, &(struct epoll_event){.events = EPOLLIN, .data.ptr = client});
}

/* As the kernel does at a close or an exit, this frees all that the client held. */
static void dismiss(struct client *client)
{
    struct client **link = &clients;
    while (*link != client)
        link = &(*link)->next;
    *link = client->next;
    destroy_all_objects(client);
    if (client->has_context)
        count(client->adapter, OPENS, -1);
    close(client->socket);
    free(client);
}

/* A launcher that has hung may leave its ranks behind. Returns whether there were any. */
static bool kill_users_of_devices(void)
{
    bool found = false;
    for (struct client *client = clients; client; client = client->next) {
        if (client->adapter) {
            kill(client->pid, SIGKILL);
            found = true;
        }
    }
    return found;
}

static int open_device(struct client *client, int node, int unit)
{
    if (unit < 0 || unit >= MIN(MAX_UNITS, settings_of_node[node].adapters))
        return ENODEV;
    client->adapter = &adapters[node][unit];
    client->adapter->lid = 1 + node * MAX_UNITS + unit;
    client->adapter->settings = &settings_of_node[node];
    return 0;
}

static int set(struct request request)
{
    request.name[sizeof request.name - 1] = '\0';
    for (int node = 0; node < MAX_NODES; node++) {
        bool is_meant = request.node == node || request.node == EVERY_NODE;
        if (is_meant && !change_setting(&settings_of_node[node], request.name, request.value))
            return EINVAL;
    }
    return 0;
}

/* Returns an errno, and may set the reply's value. */
static int answer(struct client *client, struct request request, uint64_t *value)
{
    bool is_for_all = request.operation == SET && request.node == EVERY_NODE;
    if (!is_for_all && (request.node < 0 || request.node >= MAX_NODES))
        return ENODEV;
    switch (request.operation) {
    case OPEN_DEVICE:
        return open_device(client, request.node, request.unit);
    case IOCTL:
        return client->adapter ? answer_ioctl(client, request.value, request.event_fd) : ENODEV;
    case MMAP:
        return client->adapter ? answer_mmap(client, request.value, value) : ENODEV;
    case OPEN_NETLINK:
        if (!settings_of_node[request.node].netlink)
            return EPROTONOSUPPORT;
        client->netlink_node = request.node;
        return 0;
    case GET_PINNED:
        *value = pinned_by_process(request.value);
        return 0;
    case GET_MEMLOCK:
        *value = settings_of_node[request.node].memlock;
        return 0;
    case REBOOT:
        if (kill_users_of_devices())
            return EBUSY;
        restore_default_settings();
        clear_accounts();
        return 0;
    case SET:
        return set(request);
    default:
        return EINVAL;
    }
}

static void send_accounts(struct client *client)
{
    FILE *connection = fdopen(dup(client->socket), "w");
    setlinebuf(connection);
    print_accounts(connection);
    fclose(connection);
}

static void serve(struct client *client)
{
    struct request request;
    ssize_t size = recv(client->socket, &request, sizeof request, 0);
    if (size > 0 && client->netlink_node >= 0) {
        send_resource_summary(client);
    } else if (size != sizeof request) {
        dismiss(client);
    } else if (request.operation == GET_ACCOUNTS) {
        send_accounts(client);
        dismiss(client);
    } else {
        struct reply reply = {0};
        reply.error = answer(client, request, &reply.value);
        send(client->socket, &reply, sizeof reply, 0);
    }
}

/* A doorbell is a plain store, which wakes nobody. So it looks again at once after work, and less often when idle. */
static void serve_for_ever(int listener, char *bar)
{
    enum { MOST_READY = 256, PAUSE_STEP_NS = 20000, LONGEST_PAUSE_NS = 1000000 };
    int epoll = epoll_create1(0);
    epoll_ctl(epoll, EPOLL_CTL_ADD, listener, &(struct epoll_event){.events = EPOLLIN, .data.ptr = NULL});
    struct timespec pause = {0};
    for (;;) {
        struct epoll_event ready[MOST_READY];
        int ready_count = epoll_pwait2(epoll, ready, MOST_READY, clients ? &pause : NULL, NULL);
        if (ready_count < 0 && errno != EINTR)
            err(1, "epoll_pwait2");
        /* Exits come first, so that what they free is there for the next request. */
        for (int i = 0; i < ready_count; i++)
            if (ready[i].events & EPOLLHUP)
                dismiss(ready[i].data.ptr);
        for (int i = 0; i < ready_count; i++) {
            if (ready[i].events & EPOLLHUP)
                continue;
            if (ready[i].data.ptr)
                serve(ready[i].data.ptr);
            else
                admit(listener, epoll);
        }
        pause.tv_nsec = run_queues(bar) ? 0 : MIN(pause.tv_nsec + PAUSE_STEP_NS, LONGEST_PAUSE_NS);
    }
}

static int start_listening(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = SOCKET_PATH};
    int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) != 0 || listen(listener, SOMAXCONN) != 0)
        err(1, SOCKET_PATH);
    return listener;
}

static char *make_bar(void)
{
    size_t size = (size_t)MAX_UARS * PAGE;
    int file = open(BAR_PATH, O_RDWR | O_CREAT, 0666);
    if (file < 0 || ftruncate(file, size) != 0)
        err(1, BAR_PATH);
    char *bar = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (bar == MAP_FAILED)
        err(1, BAR_PATH);
    return bar;
}

/* Every open device on the fabric is a descriptor of ours. */
static void allow_most_descriptors(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

int main(void)
{
    umask(0); /* every user may open an adapter */
    signal(SIGPIPE, SIG_IGN);
    allow_most_descriptors();
    restore_default_settings();
    int listener = start_listening();
    char *bar = make_bar();

    /* It stays in its session: the scheduler weighs `nice` only within one. */
    pid_t child = fork();
    if (child < 0)
        err(1, "fork");
    if (child == 0)
        serve_for_ever(listener, bar);
    return 0;
}
