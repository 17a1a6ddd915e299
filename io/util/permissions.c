#include "io/util/permissions.h"

#include <linux/limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

static const char posix_acl_name[] = "system.posix_acl_access", nfs4_acl_name[] = "system.nfs4_acl";

/* Returns the name of the extended attribute that holds the file's ACL, or nullptr. */
static const char *find_acl(const char *path)
{
    if (getxattr(path, posix_acl_name, nullptr, 0) > 0)
        return posix_acl_name;
    return getxattr(path, nfs4_acl_name, nullptr, 0) > 0 ? nfs4_acl_name : nullptr;
}

/* Setting an ACL also sets the mode bits. */
static void copy_acl(const char *source_path, const char *name, int fd)
{
    char *acl = malloc(XATTR_SIZE_MAX);
    const ssize_t size = acl ? getxattr(source_path, name, acl, XATTR_SIZE_MAX) : -1;
    struct stat status;
    if (size > 0 && fsetxattr(fd, name, acl, (size_t)size, 0) == 0 && fstat(fd, &status) == 0 &&
        !(status.st_mode & S_IWUSR))
        fchmod(fd, (status.st_mode & ACCESSPERMS) | S_IWUSR);
    free(acl);
}

void ht_copy_permissions(const char *source_path, int fd)
{
    struct stat source, destination;
    if (stat(source_path, &source) != 0 || fstat(fd, &destination) != 0)
        return;
    /* Between a file and a directory, search permission follows read permission. */
    const bool has_same_type = S_ISDIR(source.st_mode) == S_ISDIR(destination.st_mode);
    const mode_t read_bits = source.st_mode & (S_IRUSR | S_IRGRP | S_IROTH);
    if (!has_same_type)
        source.st_mode = (source.st_mode & DEFFILEMODE) |
                         (S_ISDIR(destination.st_mode) ? read_bits >> 2 | S_IRWXU : 0);
    const mode_t owner_bits = (source.st_mode & S_IRWXU) | S_IWUSR;
    fchmod(fd, owner_bits);
    fremovexattr(fd, posix_acl_name); /* inherited from the directory's default ACL */
    const bool has_same_group =
        destination.st_gid == source.st_gid || fchown(fd, (uid_t)-1, source.st_gid) == 0;
    const char *acl_name = find_acl(source_path);
    /* Under another group, any user may have moved between the group class and the other class. */
    const mode_t common_bits = source.st_mode & source.st_mode >> 3 & S_IRWXO;
    if (!acl_name)
        fchmod(fd, owner_bits | (has_same_group ? source.st_mode & (S_IRWXG | S_IRWXO)
                                                : common_bits << 3 | common_bits));
    else if (has_same_group && has_same_type)
        copy_acl(source_path, acl_name, fd);
}
