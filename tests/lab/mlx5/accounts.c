#include "accounts.h"
#include <string.h>

struct adapter adapters[MAX_NODES][MAX_UNITS];

void count(struct adapter *adapter, enum counter counter, long change)
{
    adapter->now[counter] += change;
    if (adapter->now[counter] > adapter->peak[counter])
        adapter->peak[counter] = adapter->now[counter];
}

void clear_accounts(void)
{
    memset(adapters, 0, sizeof adapters);
}

static void print_counters(FILE *file, const char *title, const long *counters)
{
    static const char *names[COUNTERS] = {
        [RC] = "rc",
        [UD] = "ud",
        [DCI] = "dci",
        [DCT] = "dct",
        [CQ] = "cq",
        [SRQ] = "srq",
        [MKEY] = "mkey",
        [UAR] = "uar",
        [PD] = "pd",
        [UMEM] = "umem",
        [OPENS] = "opens",
        [QPS] = "qps",
        [DEVX_QPS] = "devx_qps",
        [PINNED_BYTES] = "pinned_bytes",
        [SENT_ON_RC] = "sent_on_rc",
        [SENT_ON_UD] = "sent_on_ud",
        [SENT_ON_DC] = "sent_on_dc",
        [REFUSALS] = "refusals",
    };
    fprintf(file, ",\"%s\":{", title);
    for (int counter = 0; counter < COUNTERS; counter++)
        fprintf(file, "%s\"%s\":%ld", counter == 0 ? "" : ",", names[counter], counters[counter]);
    fputc('}', file);
}

void print_accounts(FILE *file)
{
    for (int node = 0; node < MAX_NODES; node++) {
        for (int unit = 0; unit < MAX_UNITS; unit++) {
            const struct adapter *adapter = &adapters[node][unit];
            if (adapter->lid == 0)
                continue;
            if (node == 0)
                fprintf(file, "{\"node\":\"head\"");
            else
                fprintf(file, "{\"node\":\"n%d\"", node);
            fprintf(file, ",\"adapter\":\"mlx5_%d\"", unit);
            print_counters(file, "now", adapter->now);
            print_counters(file, "peak", adapter->peak);
            fputs("}\n", file);
        }
    }
}
