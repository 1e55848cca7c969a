/* Calls a private command of libibverbs as a later release might define it, with fourteen arguments. Its library
 * stands for that release, and prints what arrives. */
#include <stdio.h>

int ibv_cmd_alloc_pd(void *context, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k,
                     long l, long m, long n)
#ifdef LIBRARY
{
    printf("%ld %ld %ld %ld %ld %ld %ld %ld %ld %ld %ld %ld %ld\n", b, c, d, e, f, g, h, i, j, k, l, m, n);
    return context != NULL;
}
#else
;

int main(void)
{
    return ibv_cmd_alloc_pd(NULL, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14);
}
#endif
