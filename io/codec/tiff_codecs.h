/* The codecs of TIFF that no other format has. */
#ifndef HT_IO_CODEC_TIFF_CODECS_H
#define HT_IO_CODEC_TIFF_CODECS_H

#include "io/codec/table.h"

/* The LZW decoder stops when its output is full, as libtiff's does. */
ht_codec_function ht_decode_lzw, ht_encode_lzw, ht_decode_packbits;

/* A code of at most 12 bits for each byte, and a clear code for each full table. */
static inline size_t ht_get_max_lzw_bytes(size_t bytes)
{
    return bytes + bytes / 2 + bytes / 1024 + 256;
}

/* Parameters: the predictor (2 or 3), the element size, the elements of a row, and the distance in
 * elements between neighbours. Elements are in native byte order, and the size does not change. */
ht_codec_function ht_decode_predictor, ht_encode_predictor;

#endif
