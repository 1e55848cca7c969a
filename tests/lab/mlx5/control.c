/* Talks to the driver.
 *   usage: mlx5-control accounts                  prints what each adapter holds, as lines of JSON
 *          mlx5-control reboot                    kills all who have a device open, and fails until they have gone
 *          mlx5-control set NODE|all NAME=N...    NODE is a node's number */
#include "protocol.h"
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int driver;

static void send_request(struct request request)
{
    if (send(driver, &request, sizeof request, 0) < 0)
        err(1, "the driver has gone");
}

/* Returns the reply's errno. */
static int ask(struct request request)
{
    struct reply reply;
    send_request(request);
    if (recv(driver, &reply, sizeof reply, 0) != sizeof reply)
        errx(1, "the driver has gone");
    return reply.error;
}

static void print_accounts(void)
{
    char line[4096];
    ssize_t size;
    send_request((struct request){.operation = GET_ACCOUNTS});
    while ((size = recv(driver, line, sizeof line, 0)) > 0)
        fwrite(line, 1, size, stdout);
}

static void set(const char *node, const char *assignment)
{
    struct request request = {.operation = SET, .node = strcmp(node, "all") == 0 ? EVERY_NODE : atoi(node)};
    char rest;
    if (sscanf(assignment, "%15[^=]=%" SCNu64 "%c", request.name, &request.value, &rest) != 2 || ask(request) != 0)
        errx(2, "%s is not a setting", assignment);
}

int main(int argc, char **argv)
{
    driver = connect_to_driver();
    if (driver < 0)
        err(1, "no driver");
    if (argc == 2 && strcmp(argv[1], "accounts") == 0) {
        print_accounts();
        return 0;
    }
    if (argc == 2 && strcmp(argv[1], "reboot") == 0)
        return ask((struct request){.operation = REBOOT}) != 0;
    if (argc < 3 || strcmp(argv[1], "set") != 0)
        errx(2, "usage: mlx5-control accounts | reboot | set NODE|all NAME=N...");
    for (int i = 3; i < argc; i++)
        set(argv[2], argv[i]);
    return 0;
}
