#include "io/util/file_system.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>

enum { WRITER_IDLE_TIMEOUT_SECONDS = 60 };

bool ht_file_is_local(int fd)
{
    struct statfs status;
    const long kind = fstatfs(fd, &status) == 0 ? (long)status.f_type : 0;
    return kind == EXT4_SUPER_MAGIC || kind == XFS_SUPER_MAGIC || kind == TMPFS_MAGIC ||
           kind == OVERLAYFS_SUPER_MAGIC;
}

bool ht_file_may_have_writer(int fd)
{
    /* Linux denies a read lease on a file that any local process has open for writing. A writer
     * that opens the file during the lease raises a signal: SIGURG is ignored by default, unlike
     * SIGIO. */
    if (ht_file_is_local(fd) && fcntl(fd, F_SETSIG, SIGURG) == 0) {
        if (fcntl(fd, F_SETLEASE, F_RDLCK) == 0) {
            fcntl(fd, F_SETLEASE, F_UNLCK);
            return false;
        }
        if (errno == EAGAIN)
            return true;
    }
    struct stat status;
    return fstat(fd, &status) == 0 && time(nullptr) - status.st_mtime < WRITER_IDLE_TIMEOUT_SECONDS;
}
