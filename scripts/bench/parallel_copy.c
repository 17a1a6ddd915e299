/* The ceiling of a cached file-to-file run: all cores read straight into a mapped copy. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PIECE_BYTES = 8 << 20 };

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: parallel_copy FROM TO\n", stderr);
        return 2;
    }
    struct stat source;
    const int from = open(argv[1], O_RDONLY), to = open(argv[2], O_RDWR | O_CREAT | O_EXCL, 0666);
    if (from < 0 || to < 0 || fstat(from, &source) || fallocate(to, 0, 0, source.st_size)) {
        perror("parallel_copy");
        return 1;
    }
    const size_t size = (size_t)source.st_size;
    char *copy = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, to, 0);
    if (copy == MAP_FAILED)
        return 1;
    madvise(copy, size, MADV_HUGEPAGE);
    int failures = 0;
#pragma omp parallel for schedule(dynamic) reduction(+ : failures)
    for (size_t at = 0; at < size; at += PIECE_BYTES) {
        const size_t bytes = size - at < PIECE_BYTES ? size - at : PIECE_BYTES;
        madvise(copy + at, bytes, MADV_POPULATE_WRITE);
        failures += pread(from, copy + at, bytes, (off_t)at) != (ssize_t)bytes;
        madvise(copy + at, bytes, MADV_DONTNEED);
    }
    return failures > 0;
}
