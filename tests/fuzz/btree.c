/* A libFuzzer target for the validation of version 1 B-trees. The input is a list of changes to a
 * valid tree of two levels, since random bytes would not get past the first node's header. */
#include <stddef.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "io/hdf5/read/btree.h"

enum { ENTRY_COUNT = 3, CHUNK_LENGTH = 2, LEAF_LENGTH = ENTRY_COUNT * CHUNK_LENGTH };

struct entry {
    uint32_t chunk_bytes, filter_mask;
    uint64_t origin, byte_offset, address;
};

struct node {
    char signature[5];
    uint8_t level;
    uint16_t entry_count;
    uint64_t siblings[2];
    struct entry entries[ENTRY_COUNT + 2]; /* and one unused, and the final key */
};

/* Of a vector of bytes. */
struct file_image {
    char superblock[96];
    struct node root, leaves[ENTRY_COUNT];
    uint8_t chunks[ENTRY_COUNT * LEAF_LENGTH];
};

static struct node make_node(uint8_t level, uint64_t origin, uint64_t address)
{
    struct node node = {{'T', 'R', 'E', 'E', 1}, level, ENTRY_COUNT, {UINT64_MAX, UINT64_MAX}, {}};
    for (int i = 0; i < ENTRY_COUNT; i++) {
        node.entries[i] = (struct entry){CHUNK_LENGTH, 0, origin, 0, address};
        origin += level ? LEAF_LENGTH : CHUNK_LENGTH;
        address += level ? sizeof node : CHUNK_LENGTH;
    }
    node.entries[ENTRY_COUNT].origin = origin;
    return node;
}

static void check_image(const struct file_image *image, bool is_unchanged)
{
    const int64_t length = sizeof image->chunks, chunk_length = CHUNK_LENGTH;
    struct ht_error error = {};
    struct ht_layout layout;
    struct ht_chunk_grid grid;
    ht_layout_init(&layout, 1, &length, nullptr, &error);
    ht_chunk_grid_init(&grid, &layout, &chunk_length);
    const struct ht_file file = {.fd = memfd_create("btree", 0)};
    if (write(file.fd, image, sizeof *image) != sizeof *image)
        abort();
    const struct ht_btree tree = {.file = &file,
                                  .end_address = sizeof *image,
                                  .root_address = offsetof(struct file_image, root),
                                  .node_bytes = sizeof(struct node) - sizeof(uint64_t),
                                  .address_bytes = sizeof(uint64_t),
                                  .grid = &grid,
                                  .element_bytes = 1};
    int64_t last_origin;
    const bool is_valid = !ht_btree_validate(&tree, &last_origin, &error);
    if (is_valid ? last_origin >= length : is_unchanged)
        abort();
    close(file.fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct file_image image = {.root = make_node(1, 0, offsetof(struct file_image, leaves))};
    for (size_t i = 0; i < ENTRY_COUNT; i++)
        image.leaves[i] =
            make_node(0, i * LEAF_LENGTH, offsetof(struct file_image, chunks) + i * LEAF_LENGTH);
    /* Each change is a 16-bit offset and a byte. */
    for (size_t i = 0; i + 3 <= size; i += 3)
        ((uint8_t *)&image)[(data[i] | data[i + 1] << 8) % sizeof image] = data[i + 2];
    check_image(&image, size < 3);
    return 0;
}
