/* The last steps of a weighted pass: rescaling, restoring missing values, and the epilogue. */
#ifndef HT_KERNELS_CPU_VECTOR_REAL_EPILOGUE_H
#define HT_KERNELS_CPU_VECTOR_REAL_EPILOGUE_H

#include "kernels/cpu/vector/any/rows.h"

#define ht_write_sums HT_FOR_WIDTH(ht_write_sums)

/* The `write_row` of a struct ht_window_operations. */
void ht_write_sums(const struct ht_column_strip *strip, int64_t row, element *sums,
                   const element *validity);

#endif
