/* An LD_PRELOAD library that makes flock fail with FLOCK_ERRNO, as some file systems do. */
#include <errno.h>
#include <stdlib.h>
#include <sys/file.h>

int flock(int fd, int operation)
{
    (void)fd, (void)operation;
    const char *number = getenv("FLOCK_ERRNO");
    errno = number ? (int)strtol(number, NULL, 10) : ENOLCK;
    return -1;
}
