/* Built against musl, whose loader refuses most preloads that were built for glibc. */
#include <stdio.h>

int main(void)
{
    puts("hello");
    return 0;
}
