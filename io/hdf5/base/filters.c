#include "io/hdf5/base/filters.h"

#include <string.h>

#include "io/codec/bytes.h"
#include "io/codec/table.h"

static_assert(HT_MAX_CODECS >= H5Z_MAX_NFILTERS);

/* The limit of the file formats that HDF5 1.x reads. */
constexpr size_t max_chunk_bytes = UINT32_MAX;

/* A filter is not given the decoded size, so the output grows until the chunk fits. */
static const char *decode_chunk(struct ht_codec_call *call)
{
    for (call->capacity = call->input.size + 4096;;) {
        call->output = H5allocate_memory(call->capacity, false);
        if (!call->output)
            return ht_chunk_no_memory;
        const char *message = ht_codec_table[call->codec->kind].decode(call);
        if (message != ht_chunk_too_large || call->size > max_chunk_bytes ||
            call->capacity > max_chunk_bytes)
            return message;
        call->capacity = call->size > call->capacity ? call->size : 2 * call->capacity;
        H5free_memory(call->output);
    }
}

static const char *encode_chunk(struct ht_codec_call *call)
{
    ht_codec_function *encode = ht_codec_table[call->codec->kind].encode;
    if (!encode)
        return "halotile only decodes this filter";
    call->capacity = ht_get_max_compressed_bytes(call->input.size);
    call->output = H5allocate_memory(call->capacity, false);
    return call->output ? encode(call) : ht_chunk_no_memory;
}

static size_t run_filter(enum ht_codec_kind kind, unsigned flags, size_t parameter_count,
                         const unsigned parameters[], size_t bytes, size_t *capacity, void **buffer)
{
    struct ht_codec_context context = {};
    struct ht_codec_spec codec = {.kind = kind};
    for (size_t i = 0; i < ht_min_size(parameter_count, HT_MAX_CODEC_PARAMETERS); i++)
        codec.parameters[i] = parameters[i];
    struct ht_codec_call call = {.context = &context, .codec = &codec, .input = {*buffer, bytes}};
    const char *message = flags & H5Z_FLAG_REVERSE ? decode_chunk(&call) : encode_chunk(&call);
    ht_codec_context_clear(&context);
    H5free_memory(message ? call.output : *buffer);
    if (message) {
        H5Epush2(H5E_DEFAULT, __FILE__, __func__, __LINE__, H5E_ERR_CLS, H5E_PLINE, H5E_CALLBACK,
                 "bad chunk: %s", message);
        return 0;
    }
    *buffer = call.output;
    *capacity = call.capacity;
    return call.size;
}

/* A filter is not given its own id, so each kind needs a function. */
#define DEFINE_FILTER(name, kind)                                                             \
    static size_t name(unsigned flags, size_t parameter_count, const unsigned parameters[],   \
                       size_t bytes, size_t *capacity, void **buffer)                         \
    {                                                                                         \
        return run_filter(kind, flags, parameter_count, parameters, bytes, capacity, buffer); \
    }
DEFINE_FILTER(run_zstd_filter, HT_CODEC_ZSTD)
DEFINE_FILTER(run_lz4_filter, HT_CODEC_LZ4)
DEFINE_FILTER(run_blosc_filter, HT_CODEC_BLOSC)
DEFINE_FILTER(run_lzf_filter, HT_CODEC_LZF)
DEFINE_FILTER(run_bitshuffle_filter, HT_CODEC_BITSHUFFLE)

static const struct {
    H5Z_filter_t id;     /* as registered with The HDF Group */
    H5Z_func_t function; /* nullptr for the filters that are part of libhdf5 */
} filters[HT_CODEC_EXTERNAL + 1] = {
    [HT_CODEC_ZLIB] = {H5Z_FILTER_DEFLATE, nullptr},
    [HT_CODEC_ZSTD] = {32015, run_zstd_filter},
    [HT_CODEC_LZ4] = {32004, run_lz4_filter},
    [HT_CODEC_BLOSC] = {32001, run_blosc_filter},
    [HT_CODEC_LZF] = {32000, run_lzf_filter},
    [HT_CODEC_SHUFFLE] = {H5Z_FILTER_SHUFFLE, nullptr},
    [HT_CODEC_BITSHUFFLE] = {32008, run_bitshuffle_filter},
    [HT_CODEC_FLETCHER32] = {H5Z_FILTER_FLETCHER32, nullptr},
    [HT_CODEC_SZIP] = {H5Z_FILTER_SZIP, nullptr},
    [HT_CODEC_NBIT] = {H5Z_FILTER_NBIT, nullptr},
    [HT_CODEC_SCALE_OFFSET] = {H5Z_FILTER_SCALEOFFSET, nullptr},
};

void ht_hdf5_register_filter(enum ht_codec_kind kind)
{
    if (!filters[kind].function || H5Zfilter_avail(filters[kind].id) > 0)
        return;
    H5Zregister(&(H5Z_class2_t){.version = H5Z_CLASS_T_VERS,
                                .id = filters[kind].id,
                                .encoder_present = ht_codec_table[kind].encode != nullptr,
                                .decoder_present = true,
                                .name = ht_codec_get_name(kind),
                                .filter = filters[kind].function});
}

bool ht_hdf5_get_filters(hid_t creation, struct ht_codec_chain *chain)
{
    const int count = H5Pget_nfilters(creation);
    *chain = (struct ht_codec_chain){};
    if (count < 0 || count > HT_MAX_CODECS)
        return false;
    for (; chain->count < count; chain->count++) {
        struct ht_codec_spec *codec = &chain->codecs[chain->count];
        size_t parameter_count = HT_MAX_CODEC_PARAMETERS;
        const H5Z_filter_t id =
            H5Pget_filter2(creation, (unsigned)chain->count, nullptr, &parameter_count,
                           codec->parameters, 0, nullptr, nullptr);
        if (id < 0)
            return false;
        while (codec->kind < HT_CODEC_EXTERNAL && filters[codec->kind].id != id)
            codec->kind++;
        ht_hdf5_register_filter(codec->kind);
    }
    return true;
}

bool ht_hdf5_set_filters(hid_t creation, const struct ht_codec_chain *chain)
{
    for (int i = 0; i < chain->count; i++) {
        const struct ht_codec_spec *codec = &chain->codecs[i];
        ht_hdf5_register_filter(codec->kind);
        /* Each codec that has an encoder has one parameter. */
        if (H5Pset_filter(creation, filters[codec->kind].id, H5Z_FLAG_OPTIONAL, 1,
                          codec->parameters) < 0)
            return false;
    }
    return true;
}
