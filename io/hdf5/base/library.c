#include "io/hdf5/base/library.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/format.h"
#include "io/util/file_system.h"
#include "io/util/parser_call.h"

static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

/* Only the thread that holds the mutex touches these. */
static int depth;
static H5E_auto2_t host_handler;
static void *host_handler_data;
static char error_message[256] = "unknown cause";

static herr_t save_innermost_error(unsigned position, const H5E_error2_t *error, void *unused)
{
    (void)unused;
    if (position == 0 && error->desc)
        snprintf(error_message, sizeof error_message, "%s", error->desc);
    return 0;
}

/* Runs as a call fails, because the next call, even a close, clears the stack. */
static herr_t save_error_message(hid_t stack, void *unused)
{
    return H5Ewalk2(stack, H5E_WALK_UPWARD, save_innermost_error, unused);
}

static void lock_before_fork(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock_in_parent(void)
{
    pthread_mutex_unlock(&mutex);
}

/* The child's thread has a new id, so it cannot unlock a recursive mutex. */
static void reset_in_child(void)
{
    mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

/* A fork waits until no thread is inside libhdf5, so that the child can use the library. */
[[gnu::constructor]] static void register_fork_handlers(void)
{
    pthread_atfork(lock_before_fork, unlock_in_parent, reset_in_child);
}

void ht_hdf5_lock(void)
{
    pthread_mutex_lock(&mutex);
    if (depth++ > 0)
        return;
    ht_parser_call_begin("libhdf5");
    H5Eget_auto2(H5E_DEFAULT, &host_handler, &host_handler_data);
    H5Eset_auto2(H5E_DEFAULT, save_error_message, nullptr);
}

void ht_hdf5_unlock(void)
{
    if (--depth == 0) {
        H5Eset_auto2(H5E_DEFAULT, host_handler, host_handler_data);
        ht_parser_call_end();
    }
    pthread_mutex_unlock(&mutex);
}

const char *ht_hdf5_get_error_message(void)
{
    return error_message;
}

bool ht_hdf5_close(hid_t id)
{
    return id < 0 || H5Idec_ref(id) >= 0;
}

static hid_t create_posix_access(bool locks)
{
    const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_fapl_sec2(access);
    /* The default of 64 KiB would be read for each row of a small region. */
    H5Pset_sieve_buf_size(access, 4096);
    H5Pset_file_locking(access, locks, true);
    return access;
}

hid_t ht_hdf5_create_file_access(void)
{
    return create_posix_access(false);
}

/* libhdf5 would block forever on a FIFO. */
static int check_regular_file(const char *path, struct ht_error *err)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return ht_fail(err, HT_FAILED, "cannot open %s: %s", path, strerror(errno));
    if (!S_ISREG(status.st_mode))
        return ht_fail(err, HT_FAILED, "%s is %s; name an HDF5 file", path,
                       S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
    if (faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) != 0)
        return ht_fail(err, HT_FAILED, "cannot open %s: %s", path, strerror(errno));
    return HT_OK;
}

/* Returns the errno of an attempt to take a shared lock, or 0. */
static int get_lock_errno(const char *path)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    const int error = fd < 0 || flock(fd, LOCK_SH | LOCK_NB) == 0 ? 0 : errno;
    if (fd >= 0)
        close(fd);
    return error;
}

/* libhdf5 itself ignores ENOSYS. */
static bool lacks_locking(const char *path)
{
    const int error = get_lock_errno(path);
    return error != 0 && error != EWOULDBLOCK && error != ENOSYS;
}

bool ht_hdf5_can_open_linked_file(hid_t object, const char *path)
{
    const char *setting = getenv("HDF5_USE_FILE_LOCKING");
    if (!lacks_locking(path) || (setting && (!strcmp(setting, "FALSE") || !strcmp(setting, "0"))))
        return true;
    hbool_t locks = true, unused;
    const hid_t file = H5Iget_file_id(object), inherited = H5Fget_access_plist(file);
    H5Pget_file_locking(inherited, &locks, &unused);
    ht_hdf5_close(inherited);
    ht_hdf5_close(file);
    return !locks;
}

/* True if the superblock says that a writer opened the file and has not closed it. libhdf5 sets the
 * flag in every superblock version, but checks it only from version 3. */
static bool has_write_flag(int fd)
{
    enum { VERSION_OFFSET = 8, OLD_FLAGS_OFFSET = 20, FLAGS_OFFSET = 11, WRITE_ACCESS = 1 };
    unsigned char superblock[OLD_FLAGS_OFFSET + 1];
    return ht_hdf5_read_superblock(fd, superblock, sizeof superblock) &&
           superblock[superblock[VERSION_OFFSET] < 2 ? OLD_FLAGS_OFFSET : FLAGS_OFFSET] &
               WRITE_ACCESS;
}

bool ht_hdf5_read_superblock(int fd, unsigned char *superblock, size_t size)
{
    static const char signature[] = "\211HDF\r\n\032\n";
    /* It follows any user block, whose size is a power of two from 512 up. */
    for (off_t offset = 0; pread(fd, superblock, size, offset) == (ssize_t)size;
         offset = offset ? 2 * offset : 512)
        if (memcmp(superblock, signature, sizeof signature - 1) == 0)
            return true;
    return false;
}

int ht_hdf5_check_no_writer(const char *path, struct ht_error *err)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return HT_OK;
    /* HDF5_USE_FILE_LOCKING can disable the locks of this process, of the writer, or of both. */
    const bool has_writer = (flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK) ||
                            (has_write_flag(fd) && ht_file_may_have_writer(fd));
    flock(fd, LOCK_UN); /* a forked child may share the descriptor */
    close(fd);
    if (has_writer)
        return ht_fail(err, HT_FAILED, "%s is open for writing elsewhere; close it there first",
                       path);
    return HT_OK;
}

static int report_open_failure(const char *path, struct ht_error *err)
{
    if (strstr(error_message, "already open for write"))
        return ht_fail(err, HT_FAILED,
                       "%s is marked as open for writing, as under SWMR; wait for its writer to "
                       "close it or, only if that writer has died, run `h5clear -s` on it",
                       path);
    if (strstr(error_message, strerror(EMFILE)))
        return ht_fail(err, HT_FAILED, "cannot open %s: too many files are open; raise `ulimit -n`",
                       path);
    if (strstr(error_message, "signature not found"))
        return ht_reject_foreign_file(path, err);
    return ht_fail(err, HT_FAILED, "cannot open %s: %s", path, error_message);
}

int ht_hdf5_open(const char *path, hid_t *file, struct ht_error *err)
{
    *file = H5I_INVALID_HID;
    if (check_regular_file(path, err) != HT_OK || ht_hdf5_check_no_writer(path, err) != HT_OK)
        return HT_FAILED;
    ht_parser_call_set_file(path);
    /* Where locks work, they exclude writers for as long as the file is open. */
    const hid_t access = create_posix_access(!lacks_locking(path));
    *file = H5Fopen(path, H5F_ACC_RDONLY, access);
    ht_hdf5_close(access);
    return *file >= 0 ? HT_OK : report_open_failure(path, err);
}

hid_t ht_hdf5_create_dataset_access(hid_t file)
{
    const hid_t access = H5Pcreate(H5P_DATASET_ACCESS);
    char *name = ht_hdf5_get_file_name(file);
    if (name && lacks_locking(name)) {
        const hid_t unlocked = create_posix_access(false);
        H5Pset_elink_fapl(access, unlocked);
        ht_hdf5_close(unlocked);
    }
    free(name);
    return access;
}

static char *get_name(ssize_t (*get)(hid_t, char *, size_t), hid_t object)
{
    const ssize_t length = get(object, nullptr, 0);
    char *name = length > 0 ? calloc((size_t)length + 1, 1) : nullptr;
    if (name)
        get(object, name, (size_t)length + 1);
    return name;
}

char *ht_hdf5_get_path(hid_t object)
{
    return get_name(H5Iget_name, object);
}

char *ht_hdf5_get_file_name(hid_t object)
{
    return get_name(H5Fget_name, object);
}

bool ht_hdf5_is_in_same_file(hid_t first, hid_t second)
{
    char *first_name = ht_hdf5_get_file_name(first), *second_name = ht_hdf5_get_file_name(second);
    const bool same = first_name && second_name && strcmp(first_name, second_name) == 0;
    free(first_name);
    free(second_name);
    return same;
}
