/* The codecs that are one call to a library or to a byte loop. */
#include <errno.h>
#include <isa-l/crc.h>
#include <limits.h>
#include <lz4.h>
#include <lzf.h>
#include <string.h>

#include "io/codec/bytes.h"
#include "io/codec/table.h"

const char *ht_decode_identity(struct ht_codec_call *call)
{
    call->size = call->input.size;
    if (call->size > call->capacity)
        return ht_chunk_too_large;
    memcpy(call->output, call->input.data, call->size);
    return nullptr;
}

const char *ht_decode_lz4_block(struct ht_codec_call *call)
{
    static const char corrupt[] = "its LZ4 data is corrupt";
    if (call->input.size < 4 || call->input.size > INT_MAX)
        return corrupt;
    call->size = ht_load_little_endian(call->input.data, 4);
    if (call->size > ht_min_size(call->capacity, INT_MAX))
        return ht_chunk_too_large;
    const int size = LZ4_decompress_safe((const char *)call->input.data + 4, (char *)call->output,
                                         (int)call->input.size - 4, (int)call->size);
    return size == (int)call->size ? nullptr : corrupt;
}

uint32_t ht_compute_crc32c(const void *data, size_t bytes)
{
    constexpr size_t step = 1 << 30; /* the library counts bytes in an int */
    uint32_t crc = UINT32_MAX;
    for (size_t offset = 0; offset < bytes; offset += step)
        crc = crc32_iscsi((uint8_t *)data + offset, (int)ht_min_size(bytes - offset, step), crc);
    return ~crc;
}

const char *ht_decode_checksum(struct ht_codec_call *call)
{
    if (call->input.size < 4)
        return "it is too short to hold its checksum";
    const uint8_t *start = call->input.data;
    const size_t bytes = call->input.size - 4;
    const bool is_first = call->codec->parameters[1];
    const uint8_t *data = is_first ? start + 4 : start;
    const unsigned kind = call->codec->parameters[0];
    const uint32_t computed = kind == HT_CRC32C  ? ht_compute_crc32c(data, bytes)
                              : kind == HT_CRC32 ? libdeflate_crc32(0, data, bytes)
                                                 : libdeflate_adler32(1, data, bytes);
    if (computed != ht_load_little_endian(is_first ? start : start + bytes, 4))
        return "its checksum is wrong";
    call->input = (struct ht_bytes){data, bytes};
    return ht_decode_identity(call);
}

const char *ht_decode_lzf(struct ht_codec_call *call)
{
    static const char corrupt[] = "its LZF data is corrupt";
    if (call->input.size == 0 || call->input.size > UINT_MAX)
        return corrupt;
    call->size = lzf_decompress(call->input.data, (unsigned)call->input.size, call->output,
                                (unsigned)ht_min_size(call->capacity, UINT_MAX));
    if (call->size > 0)
        return nullptr;
    return errno == E2BIG ? ht_chunk_too_large : corrupt;
}

const char *ht_decode_shuffle(struct ht_codec_call *call)
{
    call->size = call->input.size;
    if (call->size > call->capacity)
        return ht_chunk_too_large;
    ht_unshuffle_bytes(call->output, call->input.data, call->size, call->codec->parameters[0]);
    return nullptr;
}

const char *ht_encode_shuffle(struct ht_codec_call *call)
{
    call->size = call->input.size;
    ht_shuffle_bytes(call->output, call->input.data, call->size, call->codec->parameters[0]);
    return nullptr;
}

const char *ht_decode_fletcher32(struct ht_codec_call *call)
{
    if (call->input.size < 4)
        return "it is too short to hold its fletcher32 checksum";
    call->input.size -= 4;
    const uint8_t *data = call->input.data;
    const uint64_t stored = ht_load_little_endian(data + call->input.size, 4);
    const uint32_t computed = ht_compute_fletcher32(data, call->input.size);
    /* HDF5 before 1.6.3 swapped the bytes of each half, and libhdf5 still accepts that. */
    const uint32_t swapped = (computed & 0x00ff00ff) << 8 | (computed >> 8 & 0x00ff00ff);
    if (stored != computed && stored != swapped)
        return "its fletcher32 checksum is wrong";
    return ht_decode_identity(call);
}
