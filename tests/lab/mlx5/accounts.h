/* What each adapter holds now, and the most that it has held. These counts judge the product's. */
#pragma once
#include "settings.h"
#include <stdio.h>

enum counter {
    /* The kinds of object. A DCI starts dynamically connected (DC) transfers, and a DCT is their target. */
    RC,
    UD,
    DCI,
    DCT,
    CQ,
    SRQ,
    MKEY,
    UAR,
    PD,
    UMEM,
    /* The rest. */
    OPENS,
    QPS,
    DEVX_QPS,
    PINNED_BYTES,
    SENT_ON_RC,
    SENT_ON_UD,
    SENT_ON_DC,
    REFUSALS,
    COUNTERS
};

static inline bool is_qp(enum counter kind)
{
    return kind <= DCT;
}

struct adapter {
    /* Both are set when it is first opened. */
    int lid;
    const struct settings *settings;
    long now[COUNTERS], peak[COUNTERS];
};

extern struct adapter adapters[MAX_NODES][MAX_UNITS];

void count(struct adapter *adapter, enum counter counter, long change);
void clear_accounts(void);

/* One line of JSON for each adapter that has been opened. */
void print_accounts(FILE *file);
