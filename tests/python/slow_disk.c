/* An LD_PRELOAD library that delays every pwrite while the working directory has a file named
 * "slow". */
#include <sys/syscall.h>
#include <unistd.h>

enum { DELAY_MICROSECONDS = 100 * 1000 };

ssize_t pwrite(int fd, const void *data, size_t bytes, off_t offset)
{
    if (access("slow", F_OK) == 0)
        usleep(DELAY_MICROSECONDS);
    return syscall(SYS_pwrite64, fd, data, bytes, offset);
}
