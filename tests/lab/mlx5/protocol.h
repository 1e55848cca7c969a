/* What the driver process and its clients say to each other. A client is the preloaded library or mlx5-control. */
#pragma once
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define SOCKET_PATH "/run/lab/mlx5.socket"
/* A file that stands for every adapter's BAR, the PCI memory that holds its doorbell pages. */
#define BAR_PATH "/run/lab/mlx5.bar"
#define EVERY_NODE (-1)

enum operation {
    OPEN_DEVICE,  /* node, unit. The connection then stands for the open device file. */
    IOCTL,        /* value: the address of the call's header */
    MMAP,         /* value: the offset. The reply's value is an offset in the BAR file. */
    OPEN_NETLINK, /* node. The connection then stands for the netlink socket. */
    GET_PINNED,   /* value: a pid. The reply's value is in bytes. */
    GET_MEMLOCK,  /* node. The reply's value is in bytes, and 0 for no limit. */
    GET_ACCOUNTS, /* The reply is text, which ends with the connection. */
    REBOOT,       /* Restores the default settings and forgets the peaks. EBUSY while a device is open. */
    SET,          /* node or EVERY_NODE, name, value */
};

struct request {
    enum operation operation;
    int node, unit;
    int event_fd; /* -1 until the driver has asked for one */
    uint64_t value;
    char name[16];
};

/* In place of an errno: make an event file and ask again. */
#define NEEDS_EVENT_FD (-1)

struct reply {
    int error;
    uint64_t value;
};

static inline int connect_to_driver(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = SOCKET_PATH};
    int driver = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (driver >= 0 && connect(driver, (struct sockaddr *)&address, sizeof address) != 0) {
        close(driver);
        return -1;
    }
    return driver;
}
