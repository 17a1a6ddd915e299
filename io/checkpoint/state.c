#include "io/checkpoint/state.h"

#include <string.h>

#include "io/util/checksum.h"

struct version_1_state {
    char magic[8];
    int64_t version;
    uint64_t inputs, recipe, storage;
    int64_t run, main_run;
    uint64_t host_digest, output_identity;
    int64_t shard_count;
    uint64_t checksum;
};

static_assert(sizeof(struct version_1_state) == 11 * sizeof(int64_t) &&
              sizeof(struct ht_checkpoint_state) == 27 * sizeof(int64_t));

static uint64_t compute_checksum(const struct ht_checkpoint_state *state)
{
    return XXH3_64bits(state, offsetof(struct ht_checkpoint_state, checksum));
}

static void set_header_and_checksum(struct ht_checkpoint_state *state)
{
    memcpy(state->magic, "halotile", sizeof state->magic);
    state->version = HT_CHECKPOINT_VERSION;
    state->checksum = compute_checksum(state);
}

bool ht_checkpoint_state_is_valid(const struct ht_checkpoint_state *state)
{
    return state->version == HT_CHECKPOINT_VERSION && state->checksum == compute_checksum(state);
}

void ht_checkpoint_state_read(struct ht_checkpoint_state *state, const struct ht_file *file)
{
    struct version_1_state old;
    *state = (struct ht_checkpoint_state){};
    ht_file_read(file, 0, state, sizeof *state);
    memcpy(&old, state, sizeof old);
    if (old.version != 1 ||
        old.checksum != XXH3_64bits(&old, offsetof(struct version_1_state, checksum)))
        return;
    *state = (struct ht_checkpoint_state){.identity = {.inputs.stamp = old.inputs,
                                                       .storage = old.storage,
                                                       .version_1_recipe = old.recipe},
                                          .run = old.run,
                                          .main_run = old.main_run,
                                          .host_digest = old.host_digest,
                                          .output_identity = old.output_identity,
                                          .shard_count = old.shard_count,
                                          .last_version_1_run = old.run};
    set_header_and_checksum(state);
}

int ht_checkpoint_state_write(struct ht_checkpoint_state *state, const struct ht_file *file,
                              struct ht_error *err)
{
    set_header_and_checksum(state);
    return ht_file_write(file, 0, state, sizeof *state, err);
}
