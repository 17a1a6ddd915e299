#include "io/codec/context.h"

#include <pthread.h>
#include <stdlib.h>

#include "io/util/huge_pages.h"

/* In a smaller buffer, a partly used huge page would waste too much resident memory. */
enum { MIN_HUGE_BUFFER_BYTES = 16 << 20 };

struct ht_codec_pool {
    pthread_mutex_t mutex;
    struct ht_codec_context *idle; /* a stack, so that the most recently used buffers are reused */
};

uint8_t *ht_codec_buffer_reserve(struct ht_codec_buffer *buffer, size_t bytes)
{
    if (!buffer->data || bytes > buffer->capacity) {
        /* Encoded chunks vary in size, and untouched pages are not resident. */
        buffer->capacity = bytes + bytes / 4 + 64;
        free(buffer->data);
        buffer->data = buffer->capacity < MIN_HUGE_BUFFER_BYTES
                           ? malloc(buffer->capacity)
                           : ht_allocate_huge_pages(buffer->capacity);
    }
    return buffer->data;
}

void *ht_codec_context_reserve_scratch(struct ht_codec_context *context, size_t bytes)
{
    return ht_codec_buffer_reserve(&context->scratch, bytes);
}

void ht_codec_context_set_parallel_for(struct ht_codec_context *context,
                                       struct ht_parallel_for parallel_for)
{
    context->parallel_for = parallel_for;
}

void ht_codec_context_clear(struct ht_codec_context *context)
{
    free(context->scratch.data);
    free(context->stages[0].data);
    free(context->stages[1].data);
    free(context->block.data);
    free(context->isal_encoder.data);
    libdeflate_free_decompressor(context->zlib_decoder);
    libdeflate_free_compressor(context->zlib_encoder);
    ZSTD_freeDCtx(context->zstd_decoder);
    ZSTD_freeCCtx(context->zstd_encoder);
}

struct ht_codec_pool *ht_codec_pool_create(void)
{
    struct ht_codec_pool *pool = calloc(1, sizeof *pool);
    if (pool)
        pthread_mutex_init(&pool->mutex, nullptr);
    return pool;
}

void ht_codec_pool_clear(struct ht_codec_pool *pool)
{
    while (pool->idle) {
        struct ht_codec_context *context = pool->idle;
        pool->idle = context->next_idle;
        ht_codec_context_clear(context);
        free(context);
    }
}

void ht_codec_pool_free(struct ht_codec_pool *pool)
{
    if (!pool)
        return;
    ht_codec_pool_clear(pool);
    pthread_mutex_destroy(&pool->mutex);
    free(pool);
}

struct ht_codec_context *ht_codec_pool_acquire(struct ht_codec_pool *pool)
{
    pthread_mutex_lock(&pool->mutex);
    struct ht_codec_context *context = pool->idle;
    if (context)
        pool->idle = context->next_idle;
    pthread_mutex_unlock(&pool->mutex);
    if (!context)
        context = calloc(1, sizeof *context);
    if (context)
        context->pool = pool;
    return context;
}

void ht_codec_context_release(struct ht_codec_context *context)
{
    if (!context)
        return;
    pthread_mutex_lock(&context->pool->mutex);
    context->next_idle = context->pool->idle;
    context->pool->idle = context;
    pthread_mutex_unlock(&context->pool->mutex);
}
