/* Built against musl, whose loader refuses to start it with a preload that was built for glibc. */
#include <stdio.h>

int main(void)
{
    puts("hello");
    return 0;
}
