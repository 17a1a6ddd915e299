#include "scheduler/device/devices.h"

#include <ctype.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ITEM_CPU = -1, ITEM_EVERY_GPU = -2, ITEM_INVALID = -3 };

/* Returns the next item: a GPU index or an ITEM_ constant. Sets `*text` to nullptr after the last.
 */
static int parse_device_name(const char **text)
{
    const char *item = *text + strspn(*text, " ");
    char *end = nullptr;
    long index = ITEM_INVALID;
    if (strncmp(item, "cuda:", 5) == 0 && isdigit((unsigned char)item[5])) {
        index = ht_min(strtol(item + 5, &end, 10), 99999);
        item = end;
    } else if (strncmp(item, "cuda", 4) == 0 || strncmp(item, "cpu", 3) == 0) {
        index = item[1] == 'p' ? ITEM_CPU : ITEM_EVERY_GPU;
        item += index == ITEM_CPU ? 3 : 4;
    }
    item += strspn(item, " ");
    *text = *item == ',' ? item + 1 : nullptr;
    return *item == ',' || *item == '\0' ? (int)index : ITEM_INVALID;
}

static int reject_device_count(struct ht_error *err)
{
    return ht_fail(err, HT_USAGE, "--devices names more than the limit of %d", HT_MAX_DEVICES);
}

int ht_validate_device_names(const char *text, struct ht_error *err)
{
    int count = 0;
    for (const char *rest = text; rest; count++)
        if (parse_device_name(&rest) == ITEM_INVALID)
            return ht_fail(err, HT_USAGE,
                           "--devices takes auto, cpu, cuda or a list such as cuda:0,cuda:1,cpu, "
                           "not '%s'",
                           text);
    return count > HT_MAX_DEVICES ? reject_device_count(err) : HT_OK;
}

static int append_device(struct ht_device_list *list, struct ht_device device, struct ht_error *err)
{
    if (list->count == HT_MAX_DEVICES)
        return reject_device_count(err);
    list->devices[list->count++] = device;
    list->gpu_count += device.is_gpu;
    return HT_OK;
}

static int append_gpu(struct ht_device_list *list, const struct ht_backend *backend, int index,
                      struct ht_error *err)
{
    struct ht_device_info info;
    const int status = backend->describe_device(index, &info, err);
    if (status != HT_OK)
        return status;
    struct ht_device device = {backend, index, true, "", info.numa_node};
    snprintf(device.name, sizeof device.name, "%.10s:%d", backend->name, index);
    if (list->gpu_count == 0 || info.memory_bytes < list->gpu_memory_bytes)
        list->gpu_memory_bytes = info.memory_bytes;
    return append_device(list, device, err);
}

static atomic_bool is_driver_initialized;

static int append_gpus(struct ht_device_list *list, struct ht_gpu_partition partition, int item,
                       struct ht_error *err)
{
    struct ht_error cause = {.message = "this build has no CUDA"};
    const int count = partition.backend ? partition.backend->count_devices(&cause) : 0;
    if (count == 0)
        return ht_fail(err, HT_FAILED, "--devices names cuda, but there is no GPU (%s); use cpu",
                       partition.backend && !ht_get_status(&cause) ? "none is visible"
                                                                   : cause.message);
    if (item >= count)
        return ht_fail(err, HT_FAILED, "--devices names cuda:%d, but the last GPU is cuda:%d", item,
                       count - 1);
    is_driver_initialized = true;
    if (item != ITEM_EVERY_GPU)
        return append_gpu(list, partition.backend, item, err);
    int status = HT_OK;
    for (int index = partition.rank % count; status == HT_OK && index < count;
         index += partition.rank_count)
        status = append_gpu(list, partition.backend, index, err);
    return status;
}

int ht_resolve_devices(const char *text, struct ht_gpu_partition partition,
                       struct ht_device_list *list, struct ht_error *err)
{
    int status = ht_validate_device_names(text, err);
    while (status == HT_OK && text) {
        const int item = parse_device_name(&text);
        status =
            item == ITEM_CPU
                ? append_device(list, (struct ht_device){&ht_cpu_backend, 0, false, "cpu", -1}, err)
                : append_gpus(list, partition, item, err);
    }
    return status;
}

double ht_estimate_gpu_startup_seconds(void)
{
    /* Pinning the buffers takes about 0.02 s, and initializing the driver the rest. */
    return is_driver_initialized ? 0.02 : 0.3;
}
