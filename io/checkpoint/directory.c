#include "io/checkpoint/directory.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "io/util/checksum.h"

static const char state_name[] = "state";

/* A run that was just killed keeps its lock until the kernel has freed its memory. */
enum { LOCK_ATTEMPTS = 50, LOCK_RETRY_NANOSECONDS = 20 * 1000 * 1000 };

static int open_state_file(int directory_fd)
{
    return directory_fd < 0 ? -1 : openat(directory_fd, state_name, O_RDONLY | O_CLOEXEC);
}

/* Reopens the file, since NFS may serve an old descriptor from its cache. */
static bool read_state(int directory_fd, struct ht_checkpoint_state *state)
{
    struct ht_file file = {.fd = open_state_file(directory_fd)};
    ht_checkpoint_state_read(state, &file);
    ht_file_close_unchecked(&file);
    return ht_checkpoint_state_is_valid(state);
}

static int open_directory(const char *path)
{
    return open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

bool ht_checkpoint_read_state(const char *path, struct ht_checkpoint_state *state)
{
    struct ht_file directory = {.fd = open_directory(path)};
    const bool is_valid = read_state(directory.fd, state);
    ht_file_close_unchecked(&directory);
    return is_valid;
}

int ht_checkpoint_save_state(struct ht_checkpoint *checkpoint, struct ht_error *err)
{
    return ht_checkpoint_state_write(&checkpoint->state, &checkpoint->state_file, err);
}

static void close_directory(struct ht_checkpoint *checkpoint)
{
    ht_file_close_unchecked(&checkpoint->state_file);
    if (checkpoint->directory_fd >= 0)
        close(checkpoint->directory_fd);
    checkpoint->directory_fd = -1;
}

static bool is_state_file_linked(const struct ht_checkpoint *checkpoint)
{
    struct stat opened, linked;
    return fstat(checkpoint->state_file.fd, &opened) == 0 &&
           fstatat(checkpoint->directory_fd, state_name, &linked, 0) == 0 &&
           opened.st_ino == linked.st_ino;
}

/* fcntl locks work across hosts on more file systems than flock does. */
static bool lock_state_file(const struct ht_checkpoint *checkpoint, short type)
{
    const struct flock whole_file = {.l_type = type};
    return fcntl(checkpoint->state_file.fd, F_OFD_SETLK, &whole_file) == 0;
}

static mode_t get_file_mode(const struct ht_checkpoint *checkpoint)
{
    return checkpoint->is_private ? S_IRUSR | S_IWUSR : DEFFILEMODE;
}

int ht_checkpoint_open_file(const struct ht_checkpoint *checkpoint, const char *name, int flags,
                            struct ht_file *file, struct ht_error *err)
{
    return ht_file_open(file, checkpoint->directory_fd, name, flags | O_NOFOLLOW,
                        get_file_mode(checkpoint), checkpoint->label, err);
}

/* The directory may be older than the file that the output replaces, or than its mode. */
static void restrict_directory(int directory_fd)
{
    struct stat status;
    if (fstat(directory_fd, &status) == 0 && status.st_mode & (S_IRWXG | S_IRWXO))
        fchmod(directory_fd, status.st_mode & (S_IRWXU | S_ISGID));
}

/* Leaves `is_owned` false if another run holds the directory, or has just removed it. */
static int try_acquire(struct ht_checkpoint *checkpoint, struct ht_error *err)
{
    if (mkdir(checkpoint->path, checkpoint->is_private ? S_IRWXU : ACCESSPERMS) != 0 &&
        errno != EEXIST)
        return ht_file_report_errno(checkpoint->label, "create", err);
    const int directory_fd = checkpoint->directory_fd = open_directory(checkpoint->path);
    const int flags = O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC;
    checkpoint->state_file.fd =
        directory_fd < 0
            ? -1
            : openat(directory_fd, state_name, flags | ht_file_get_sharing_flags(directory_fd),
                     get_file_mode(checkpoint));
    if (checkpoint->state_file.fd < 0 && errno == ENOENT)
        return HT_OK;
    if (checkpoint->state_file.fd < 0) {
        const int status = ht_file_report_errno(checkpoint->path, "use the work directory", err);
        rmdir(checkpoint->path);
        return status;
    }
    checkpoint->is_locked = lock_state_file(checkpoint, F_WRLCK);
    checkpoint->is_owned = (checkpoint->is_locked || (errno != EAGAIN && errno != EACCES)) &&
                           is_state_file_linked(checkpoint);
    /* Every rank then holds the shared lock, and the next run waits for the last of them. */
    if (checkpoint->is_locked)
        lock_state_file(checkpoint, F_RDLCK);
    if (checkpoint->is_owned && checkpoint->is_private)
        restrict_directory(directory_fd);
    return HT_OK;
}

int ht_checkpoint_acquire(struct ht_checkpoint *checkpoint, struct ht_error *err)
{
    checkpoint->state_file.label = checkpoint->label;
    for (int attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
        const int status = try_acquire(checkpoint, err);
        if (checkpoint->is_owned)
            read_state(checkpoint->directory_fd, &checkpoint->state);
        if (status != HT_OK || checkpoint->is_owned)
            return status;
        close_directory(checkpoint);
        if (ht_get_status(err) != HT_OK)
            return ht_get_status(err);
        nanosleep(&(struct timespec){.tv_nsec = LOCK_RETRY_NANOSECONDS}, nullptr);
    }
    return ht_fail(err, HT_FAILED,
                   "another run is writing %s; wait for it, stop it, or name another output",
                   checkpoint->label);
}

/* A kill during the commit can leave the output itself, or the file that it replaced, under the
 * main payload's name. Neither counts. */
static bool has_main_payload(const struct ht_checkpoint *checkpoint)
{
    const struct ht_checkpoint_state *state = &checkpoint->state;
    const struct ht_checkpoint_file_name name =
        ht_get_payload_name((struct ht_writer_id){state->main_run, 0});
    struct stat status;
    return fstatat(checkpoint->directory_fd, name.text, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           (S_ISDIR(status.st_mode) || (S_ISREG(status.st_mode) && status.st_nlink == 1)) &&
           (!state->output_identity ||
            state->output_identity == ht_file_get_identity(checkpoint->directory_fd, name.text));
}

const char *ht_checkpoint_get_restart_reason(const struct ht_checkpoint *checkpoint,
                                             const struct ht_job_identity *identity)
{
    static const char *const reasons[] = {
        [HT_JOB_SAME] = nullptr,
        [HT_JOB_UNCERTAIN_INPUT] = "the input may have changed: its inode or ctime differs",
        [HT_JOB_OTHER_INPUT] = "the input has changed",
        [HT_JOB_OTHER_RECIPE] = "the recipe has changed: the steps, options or inputs differ",
        [HT_JOB_OTHER_READING] = ("the reading has changed: another version of halotile "
                                  "interpreted the input or the options differently"),
        [HT_JOB_OTHER_STORAGE] = "the output's shape, type, chunks or compression have changed"};
    if (checkpoint->state.version == 0)
        return "";
    if (!ht_checkpoint_state_is_valid(&checkpoint->state))
        return "its journal is damaged, or from a later version of halotile";
    if (!has_main_payload(checkpoint))
        return "";
    return reasons[ht_job_identity_compare(&checkpoint->state.identity, identity)];
}

static uint64_t compute_host_digest(const struct ht_checkpoint *checkpoint)
{
    char name[HOST_NAME_MAX + 1] = "";
    gethostname(name, sizeof name - 1);
    return checkpoint->is_locked ? XXH3_64bits(name, strlen(name)) : 0;
}

/* Run numbers increase even if the clock goes back. */
static int64_t choose_next_run(const struct ht_checkpoint_state *state)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return ht_max(now.tv_sec * 1000000 + now.tv_nsec / 1000,
                  ht_checkpoint_state_is_valid(state) ? state->run + 1 : 0);
}

int ht_checkpoint_restart(struct ht_checkpoint *checkpoint, const struct ht_job_identity *identity,
                          struct ht_error *err)
{
    const int64_t run = choose_next_run(&checkpoint->state);
    ht_checkpoint_remove_files(checkpoint->directory_fd);
    checkpoint->state = (struct ht_checkpoint_state){.identity = *identity,
                                                     .run = run,
                                                     .main_run = run,
                                                     .host_digest = compute_host_digest(checkpoint),
                                                     .first_trusted_run = run};
    checkpoint->has_started = true;
    return ht_checkpoint_save_state(checkpoint, err);
}

/* A lock may not reach another host, so an owner there that did not stop cleanly may be alive. That
 * is harmless in a contiguous payload, where it writes the same bytes, but two runs must never
 * append chunks to one file. */
int ht_checkpoint_resume(struct ht_checkpoint *checkpoint, const struct ht_job_identity *identity,
                         bool is_chunked, struct ht_error *err)
{
    const struct ht_checkpoint_state *previous = &checkpoint->state;
    struct ht_checkpoint_state state = {.identity = *identity,
                                        .run = choose_next_run(previous),
                                        .host_digest = compute_host_digest(checkpoint),
                                        .last_version_1_run = previous->last_version_1_run};
    const bool has_owner_exited =
        previous->stop_digest != 0 ||
        (checkpoint->is_locked && previous->host_digest == state.host_digest);
    const bool is_unmodified =
        previous->stop_digest == ht_checkpoint_compute_payload_digest(checkpoint->directory_fd);
    state.main_run = is_chunked && !has_owner_exited ? state.run : previous->main_run;
    state.first_trusted_run = is_unmodified ? previous->first_trusted_run : state.run;
    if (is_unmodified)
        memcpy(state.verification, previous->verification, sizeof state.verification);
    checkpoint->state = state;
    checkpoint->has_started = true;
    return ht_checkpoint_save_state(checkpoint, err);
}

/* Inode numbers may differ among hosts. An input that is replaced while the ranks open it fails the
 * final check of those that opened the old one. */
int ht_checkpoint_attach(struct ht_checkpoint *checkpoint, const struct ht_job_identity *identity,
                         struct ht_error *err)
{
    checkpoint->directory_fd = open_directory(checkpoint->path);
    checkpoint->state_file.fd = open_state_file(checkpoint->directory_fd);
    checkpoint->is_locked = lock_state_file(checkpoint, F_RDLCK);
    if (!read_state(checkpoint->directory_fd, &checkpoint->state))
        return ht_fail(err, HT_FAILED,
                       "a rank cannot open the work directory %s; the output must be on a file "
                       "system that all ranks share",
                       checkpoint->path);
    if (ht_job_identity_compare(&checkpoint->state.identity, identity) > HT_JOB_UNCERTAIN_INPUT)
        return ht_fail(err, HT_FAILED,
                       "the ranks writing %s see different inputs or options; give them the same "
                       "files and arguments",
                       checkpoint->label);
    return HT_OK;
}

int ht_checkpoint_check_owner(struct ht_checkpoint *checkpoint, struct ht_error *err)
{
    struct ht_checkpoint_state stored;
    if (!is_state_file_linked(checkpoint) ||
        (read_state(checkpoint->directory_fd, &stored) && stored.run > checkpoint->state.run))
        checkpoint->is_owned = false;
    if (checkpoint->is_owned)
        return HT_OK;
    return ht_fail(err, HT_FAILED,
                   "another run has taken over %s or removed its work; run one at a time",
                   checkpoint->label);
}

/* A run that keeps its work has not renamed the main payload. */
static void record_clean_stop(struct ht_checkpoint *checkpoint)
{
    struct ht_checkpoint_state *state = &checkpoint->state;
    struct ht_error ignored = {};
    ht_checkpoint_backdate_payloads(checkpoint->directory_fd, state->run);
    state->stop_digest = ht_checkpoint_compute_payload_digest(checkpoint->directory_fd);
    state->output_identity = 0;
    state->shard_count = 0;
    ht_checkpoint_save_state(checkpoint, &ignored);
}

void ht_checkpoint_release(struct ht_checkpoint *checkpoint, bool should_keep)
{
    struct ht_error ignored = {};
    const bool is_owned =
        checkpoint->is_owned && ht_checkpoint_check_owner(checkpoint, &ignored) == HT_OK;
    if (is_owned && !should_keep) {
        ht_checkpoint_remove_files(checkpoint->directory_fd);
        unlinkat(checkpoint->directory_fd, state_name, 0); /* last, since it releases the lock */
    } else if (is_owned && checkpoint->has_started) {
        record_clean_stop(checkpoint);
    }
    close_directory(checkpoint);
    if (is_owned && !should_keep)
        rmdir(checkpoint->path);
    free(checkpoint->path);
    *checkpoint = (struct ht_checkpoint)HT_CHECKPOINT_INITIALIZER;
}
