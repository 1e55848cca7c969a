/* One UCX worker, with no MPI. Rank 0 exchanges messages with each other rank, and checks them. It runs COMMAND
 * twice, with STAGE set: `worker` before any connection, and `connected` after the exchange.
 *   usage: ucx-star BOARD RANK RANKS BYTES COMMAND     (BOARD is a new file, through which ranks share addresses) */
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

enum { MAX_RANKS = 1024, MAX_ADDRESS = 8192, ROUNDS = 3 };

static struct {
    _Atomic int arrived, has_failed;
    char addresses[MAX_RANKS][MAX_ADDRESS];
} *board;
static ucp_worker_h worker;
static int rank, ranks;

static void check(ucs_status_t status, const char *what)
{
    if (status == UCS_OK)
        return;
    board->has_failed = 1;
    errx(1, "rank %d: %s: %s", rank, what, ucs_status_string(status));
}

static void progress(void)
{
    if (board->has_failed)
        exit(1);
    if (!ucp_worker_progress(worker))
        usleep(500);
}

static void barrier(void)
{
    static int expected;
    expected += ranks;
    board->arrived++;
    while (board->arrived < expected)
        progress();
}

static void finish(ucs_status_ptr_t request)
{
    if (!UCS_PTR_IS_PTR(request)) {
        check(UCS_PTR_STATUS(request), "posting");
        return;
    }
    while (ucp_request_check_status(request) == UCS_INPROGRESS)
        progress();
    check(ucp_request_check_status(request), "a transfer");
    ucp_request_free(request);
}

static void run_stage(const char *name, const char *command)
{
    barrier();
    setenv("STAGE", name, 1);
    if (rank == 0 && system(command) != 0)
        check(UCS_ERR_IO_ERROR, command);
    barrier();
}

static void open_board(const char *path)
{
    int file = open(path, O_RDWR | O_CREAT, 0600);
    if (file < 0 || ftruncate(file, sizeof *board) != 0)
        err(1, "%s", path);
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
}

static void start_worker(void)
{
    ucp_params_t wanted = {.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
                           .features = UCP_FEATURE_TAG,
                           .estimated_num_eps = ranks};
    ucp_worker_params_t one_thread = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                      .thread_mode = UCS_THREAD_MODE_SINGLE};
    ucp_context_h context;
    ucp_address_t *address;
    size_t size;
    check(ucp_init(&wanted, NULL, &context), "ucp_init");
    check(ucp_worker_create(context, &one_thread, &worker), "ucp_worker_create");
    check(ucp_worker_get_address(worker, &address, &size), "ucp_worker_get_address");
    check(size <= MAX_ADDRESS ? UCS_OK : UCS_ERR_BUFFER_TOO_SMALL, "the address");
    memcpy(board->addresses[rank], address, size);
}

/* With the ranks from `first` up to `end`. Each sends bytes that hold its rank plus one. */
static void exchange(int first, int end, size_t size)
{
    static ucp_ep_h endpoints[MAX_RANKS];
    static ucs_status_ptr_t receives[MAX_RANKS], sends[MAX_RANKS];
    const ucp_request_param_t plain = {0};
    char *sent = memset(malloc(size), rank + 1, size), *received = calloc(end, size);
    for (int peer = first; peer < end; peer++) {
        ucp_ep_params_t to = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = (void *)board->addresses[peer]};
        check(ucp_ep_create(worker, &to, &endpoints[peer]), "ucp_ep_create");
    }
    for (int round = 0; round < ROUNDS; round++) {
        for (int peer = first; peer < end; peer++) {
            receives[peer] = ucp_tag_recv_nbx(worker, received + peer * size, size, peer, -1, &plain);
            sends[peer] = ucp_tag_send_nbx(endpoints[peer], sent, size, rank, &plain);
        }
        for (int peer = first; peer < end; peer++) {
            finish(receives[peer]);
            finish(sends[peer]);
        }
    }
    for (size_t i = first * size; i < end * size; i++)
        check(received[i] == (char)(i / size + 1) ? UCS_OK : UCS_ERR_IO_ERROR, "the data");
}

int main(int argc, char **argv)
{
    if (argc != 6 || atoi(argv[3]) > MAX_RANKS)
        errx(2, "usage: ucx-star BOARD RANK RANKS BYTES COMMAND");
    rank = atoi(argv[2]);
    ranks = atoi(argv[3]);
    open_board(argv[1]);
    start_worker();
    run_stage("worker", argv[5]);
    if (rank == 0)
        exchange(1, ranks, atol(argv[4]));
    else
        exchange(0, 1, atol(argv[4]));
    run_stage("connected", argv[5]);
    return 0;
}
