/* A library that makes a QP in its constructor and destroys it in its destructor, outside the shim's own. */
#include "client.h"

static struct ibv_qp *qp;

__attribute__((constructor)) static void start(void)
{
    open_first_device();
    CHECK(qp = create_rc());
}

__attribute__((destructor)) static void end(void)
{
    CHECK(ibv_destroy_qp(qp) == 0);
    puts("plugin ended");
}
