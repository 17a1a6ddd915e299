/* TIFF's LZW and PackBits. LZW codes have 9 to 12 bits, high bit first, and widen one code early.
 */
#include "io/codec/bytes.h"
#include "io/codec/tiff_codecs.h"

enum {
    CLEAR_CODE = 256,
    END_CODE = 257,
    FIRST_CODE = 258,
    MIN_CODE_BITS = 9,
    MAX_CODE_BITS = 12,
    CODE_COUNT = 1 << MAX_CODE_BITS,
    HASH_BITS = 13,
    COPY_BYTES = 16
};

/* Returns 0 bits after the end of the input. */
HT_INLINE unsigned read_code(struct ht_bytes input, size_t bit_offset, int code_bits)
{
    const uint8_t *data = (const uint8_t *)input.data + bit_offset / 8;
    const size_t available_bytes = input.size - bit_offset / 8;
    uint32_t word = 0;
    if (available_bytes >= sizeof word)
        memcpy(&word, data, sizeof word);
    else
        memcpy(&word, data, available_bytes);
    return be32toh(word) << bit_offset % 8 >> (32 - code_bits);
}

/* The last byte of `from` may be the first byte of `to`. */
HT_INLINE void copy_string(uint8_t *to, const uint8_t *from, size_t length, size_t capacity)
{
    if (length <= COPY_BYTES && capacity >= COPY_BYTES)
        memmove(to, from, COPY_BYTES);
    else
        memcpy(to, from, length - 1);
    to[length - 1] = from[length - 1];
}

/* The string of a code is that of an earlier code and the byte after it in the output, so the table
 * holds only output offsets: code c runs from starts[c] to starts[c + 1], inclusive. */
const char *ht_decode_lzw(struct ht_codec_call *call)
{
    const struct ht_bytes input = call->input;
    uint8_t *const output = call->output;
    const size_t capacity = call->capacity;
    size_t starts[CODE_COUNT + 1], size = 0, bit_offset = 0;
    unsigned next_code = FIRST_CODE;
    int code_bits = MIN_CODE_BITS;
    while (size < capacity && bit_offset + code_bits <= 8 * input.size) {
        const unsigned code = read_code(input, bit_offset, code_bits);
        bit_offset += code_bits;
        if (code == END_CODE)
            break;
        if (code == CLEAR_CODE) {
            next_code = FIRST_CODE;
            code_bits = MIN_CODE_BITS;
            continue;
        }
        if (code >= next_code)
            return "its LZW data is corrupt";
        if (next_code <= CODE_COUNT)
            starts[next_code++] = size;
        code_bits += next_code == 1U << code_bits && code_bits < MAX_CODE_BITS;
        if (code < CLEAR_CODE) {
            output[size++] = (uint8_t)code;
            continue;
        }
        const size_t length = ht_min_size(starts[code + 1] - starts[code] + 1, capacity - size);
        copy_string(output + size, output + starts[code], length, capacity - size);
        size += length;
    }
    call->size = size;
    return nullptr;
}

struct code_writer {
    uint8_t *output;
    uint64_t bits;
    int bit_count, code_bits;
    unsigned next_code;
};

HT_INLINE void write_code(struct code_writer *writer, unsigned code)
{
    writer->bits = writer->bits << writer->code_bits | code;
    writer->bit_count += writer->code_bits;
    const uint64_t word = htobe64(writer->bits << (64 - writer->bit_count));
    memcpy(writer->output, &word, sizeof word);
    writer->output += writer->bit_count / 8;
    writer->bit_count %= 8;
}

/* Writes the code of a string, and counts the table entry that the decoder adds for it. Returns
 * true if the table was full, and has been cleared. */
HT_INLINE bool write_string(struct code_writer *writer, unsigned code)
{
    write_code(writer, code);
    writer->code_bits += ++writer->next_code == 1U << writer->code_bits;
    if (writer->next_code < CODE_COUNT - 2)
        return false;
    write_code(writer, CLEAR_CODE);
    writer->next_code = FIRST_CODE;
    writer->code_bits = MIN_CODE_BITS;
    return true;
}

const char *ht_encode_lzw(struct ht_codec_call *call)
{
    const uint8_t *input = call->input.data;
    const size_t bytes = call->input.size;
    if (call->capacity < ht_get_max_lzw_bytes(bytes))
        return ht_chunk_no_memory;
    uint32_t table[1 << HASH_BITS] = {}; /* prefix code, byte, and the code of both; or 0 */
    struct code_writer writer = {call->output, .code_bits = MIN_CODE_BITS, .next_code = FIRST_CODE};
    write_code(&writer, CLEAR_CODE);
    uint32_t prefix = bytes ? input[0] : 0;
    for (size_t i = 1; i < bytes; i++) {
        const uint32_t key = prefix << 8 | input[i];
        uint32_t slot = key * 0x9e3779b1U >> (32 - HASH_BITS);
        while (table[slot] && table[slot] >> MAX_CODE_BITS != key)
            slot = (slot + 1) % HT_COUNT(table);
        if (table[slot]) {
            prefix = table[slot] % CODE_COUNT;
            continue;
        }
        table[slot] = key << MAX_CODE_BITS | writer.next_code;
        if (write_string(&writer, prefix))
            memset(table, 0, sizeof table);
        prefix = input[i];
    }
    if (bytes)
        write_string(&writer, prefix);
    write_code(&writer, END_CODE);
    call->size = (size_t)(writer.output - call->output) + (writer.bit_count > 0);
    return nullptr;
}

const char *ht_decode_packbits(struct ht_codec_call *call)
{
    const uint8_t *input = call->input.data, *end = input + call->input.size;
    for (call->size = 0; call->size < call->capacity && end - input >= 2;) {
        const int header = *input++;
        if (header == 128)
            continue;
        const bool is_literal = header < 128;
        const size_t count =
            ht_min_size(is_literal ? ht_min(header + 1, end - input) : 257 - header,
                        call->capacity - call->size);
        if (is_literal)
            memcpy(call->output + call->size, input, count);
        else
            memset(call->output + call->size, *input, count);
        input += is_literal ? count : 1;
        call->size += count;
    }
    return nullptr;
}
