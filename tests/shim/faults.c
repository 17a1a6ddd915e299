/* An LD_PRELOAD library that injects a fault at the Nth call that changes a file below the working
 * directory. tests/python/faults.py builds it and sets its variables:
 *
 *   FAULT_CALLS  which calls count, separated by spaces; all if unset
 *   FAULT_AT     N, from 1; 0 for every call
 *   FAULT        "kill", "pause" (SIGSTOP), "hang" (SIGTERM, and the call never returns), or an
 *                errno for that call to fail with
 *   FAULT_LOG    a file that receives the name of each call counted
 *   FAULT_REMOTE if set, the directory acts as NFS with no locks, fallocate or rename flags
 *   FAULT_HOST   the host name and boot id to report
 *
 * Reads of a payload are counted as "pread", but only if FAULT_CALLS names them. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

enum { POPULATE_WRITE = 23 };

static bool is_watched_path(const char *path)
{
    char cwd[PATH_MAX];
    return path[0] != '/' || (getcwd(cwd, sizeof cwd) && strncmp(path, cwd, strlen(cwd)) == 0);
}

static bool get_fd_path(int fd, char path[PATH_MAX])
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, PATH_MAX - 1) > 0;
}

static bool is_watched(int fd)
{
    char path[PATH_MAX] = "";
    return fd > 2 && get_fd_path(fd, path) && path[0] == '/' && is_watched_path(path);
}

static bool is_watched_at(int directory, const char *path)
{
    return directory == AT_FDCWD ? is_watched_path(path) : is_watched(directory);
}

static void log_call(const char *call)
{
    const char *path = getenv("FAULT_LOG");
    const int fd = path ? open(path, O_WRONLY | O_APPEND | O_CREAT, 0666) : -1;
    if (fd >= 0) {
        dprintf(fd, "%s\n", call);
        syscall(SYS_close, fd);
    }
}

/* Returns true for the Nth counted call. */
static bool count_call(const char *call)
{
    static long count;
    const char *calls = getenv("FAULT_CALLS"), *at = getenv("FAULT_AT");
    if (calls && !strstr(calls, call))
        return false;
    log_call(call);
    const long number = at ? strtol(at, NULL, 10) : -1;
    return __atomic_add_fetch(&count, 1, __ATOMIC_RELAXED) == number || number == 0;
}

/* Returns true if the call is to fail, with errno set. */
static bool inject_fault(void)
{
    const char *fault = getenv("FAULT");
    if (fault && strcmp(fault, "hang") == 0)
        for (raise(SIGTERM);;)
            pause();
    if (!fault || strcmp(fault, "kill") == 0 || strcmp(fault, "pause") == 0) {
        raise(fault && strcmp(fault, "pause") == 0 ? SIGSTOP : SIGKILL);
        return false;
    }
    errno = (int)strtol(fault, NULL, 10);
    return true;
}

static bool should_fail(bool is_watched_call, const char *call)
{
    return is_watched_call && count_call(call) && inject_fault();
}

static bool is_unsupported(bool is_watched_call, int error_number)
{
    if (!is_watched_call || !getenv("FAULT_REMOTE"))
        return false;
    errno = error_number;
    return true;
}

/* Writes half of the bytes first, to simulate a write that is torn by a kill or a full disk. */
ssize_t pwrite(int fd, const void *data, size_t bytes, off_t offset)
{
    if (is_watched(fd) && count_call("pwrite")) {
        REAL(pwrite)(fd, data, bytes / 2, offset);
        if (inject_fault())
            return -1;
    }
    return REAL(pwrite)(fd, data, bytes, offset);
}

ssize_t pread(int fd, void *data, size_t bytes, off_t offset)
{
    const char *calls = getenv("FAULT_CALLS"), *host = getenv("FAULT_HOST");
    const bool is_counted = calls && strstr(calls, "pread");
    char path[PATH_MAX] = "";
    if (is_counted || host)
        get_fd_path(fd, path);
    if (host && strstr(path, "/boot_id"))
        return offset == 0 ? snprintf(data, bytes, "%s", host) : 0;
    if (should_fail(is_counted && strstr(path, "/cells."), "pread"))
        return -1;
    return REAL(pread)(fd, data, bytes, offset);
}

int gethostname(char *name, size_t capacity)
{
    const char *host = getenv("FAULT_HOST");
    return host ? -(snprintf(name, capacity, "%s", host) < 0) : REAL(gethostname)(name, capacity);
}

int madvise(void *start, size_t bytes, int advice)
{
    const bool is_write = advice == POPULATE_WRITE && bytes > 0;
    return should_fail(is_write, "madvise") ? -1 : (int)syscall(SYS_madvise, start, bytes, advice);
}

int fallocate(int fd, int mode, off_t offset, off_t bytes)
{
    if (is_unsupported(is_watched(fd), EOPNOTSUPP) || should_fail(is_watched(fd), "fallocate"))
        return -1;
    return REAL(fallocate)(fd, mode, offset, bytes);
}

int ftruncate(int fd, off_t bytes)
{
    return should_fail(is_watched(fd), "ftruncate") ? -1 : REAL(ftruncate)(fd, bytes);
}

int fsync(int fd)
{
    return should_fail(is_watched(fd), "fsync") ? -1 : REAL(fsync)(fd);
}

int sync_file_range(int fd, off_t offset, off_t bytes, unsigned flags)
{
    const bool is_waiting = is_watched(fd) && flags & SYNC_FILE_RANGE_WAIT_AFTER;
    return should_fail(is_waiting, "writeout") ? -1
                                               : REAL(sync_file_range)(fd, offset, bytes, flags);
}

int close(int fd)
{
    const bool was_writable = is_watched(fd) && (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY;
    const int result = (int)syscall(SYS_close, fd);
    return should_fail(was_writable, "close") ? -1 : result;
}

int fchown(int fd, uid_t owner, gid_t group)
{
    return should_fail(is_watched(fd), "fchown") ? -1 : REAL(fchown)(fd, owner, group);
}

int mkdir(const char *path, mode_t mode)
{
    return should_fail(is_watched_path(path), "mkdir") ? -1 : REAL(mkdir)(path, mode);
}

int rmdir(const char *path)
{
    return should_fail(is_watched_path(path), "rmdir") ? -1 : REAL(rmdir)(path);
}

int unlink(const char *path)
{
    return unlinkat(AT_FDCWD, path, 0);
}

int unlinkat(int directory, const char *path, int flags)
{
    return should_fail(is_watched_at(directory, path), "unlink")
               ? -1
               : REAL(unlinkat)(directory, path, flags);
}

int renameat2(int directory, const char *path, int to_directory, const char *to_path,
              unsigned flags)
{
    const bool is_watched_call = is_watched_at(directory, path);
    if (is_unsupported(is_watched_call && flags, EINVAL) || should_fail(is_watched_call, "rename"))
        return -1;
    return REAL(renameat2)(directory, path, to_directory, to_path, flags);
}

int renameat(int directory, const char *path, int to_directory, const char *to_path)
{
    return renameat2(directory, path, to_directory, to_path, 0);
}

int fcntl(int fd, int command, ...)
{
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if (is_unsupported(command == F_OFD_SETLK && is_watched(fd), ENOLCK))
        return -1;
    return REAL(fcntl)(fd, command, argument);
}

int fstatfs(int fd, struct statfs *info)
{
    const int result = REAL(fstatfs)(fd, info);
    if (getenv("FAULT_REMOTE") && is_watched(fd))
        info->f_type = NFS_SUPER_MAGIC;
    return result;
}
