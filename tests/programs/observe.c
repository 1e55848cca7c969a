/* Prints all that a program inherits, apart from its environment and limits, and exits with 7. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    for (int i = 0; i < argc; i++) {
        printf("argument");
        for (unsigned char *byte = (unsigned char *)argv[i]; *byte; byte++)
            printf(" %02x", *byte);
        puts("");
    }
    for (int fd = 0; fd < 256; fd++)
        if (fcntl(fd, F_GETFD) >= 0)
            printf("descriptor %d flags %o\n", fd, fcntl(fd, F_GETFL));
    sigset_t blocked, pending;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    sigpending(&pending);
    for (int signal = 1; signal < NSIG; signal++) {
        struct sigaction action;
        if (!sigaction(signal, NULL, &action))
            printf("signal %d ignored %d blocked %d pending %d\n", signal, action.sa_handler == SIG_IGN,
                   sigismember(&blocked, signal), sigismember(&pending, signal));
    }
    printf("umask %o children %d\n", umask(0), waitpid(-1, NULL, WNOHANG));
    return 7;
}
