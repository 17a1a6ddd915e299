/* HDF5 filter pipelines as codec chains. Call these under ht_hdf5_lock. */
#ifndef HT_IO_HDF5_BASE_FILTERS_H
#define HT_IO_HDF5_BASE_FILTERS_H

#include "io/codec/codec.h"
#include "io/hdf5/base/library.h"

/* Registers a built-in codec as a filter, so that H5Dread needs no plugin. A filter that libhdf5
 * has or can load is kept, since the host program may write with it. That test loads the user's
 * plugins, so call this only for filters that a dataset needs. */
void ht_hdf5_register_filter(enum ht_codec_kind kind);

/* Convert between a dataset creation property list and a chain, and register the chain's codecs.
 * Filters without a built-in codec become HT_CODEC_EXTERNAL. Both return false on failure. */
bool ht_hdf5_get_filters(hid_t creation, struct ht_codec_chain *chain);
bool ht_hdf5_set_filters(hid_t creation, const struct ht_codec_chain *chain);

/* Sets the decoder of each external codec to the user's plugin for it, if there is one. */
void ht_hdf5_load_plugins(hid_t creation, struct ht_codec_chain *chain);
void ht_hdf5_free_plugins(struct ht_codec_chain *chain);

/* Whether libhdf5 has the filter, or finds a plugin for it. */
bool ht_hdf5_is_filter_available(H5Z_filter_t id);

#endif
