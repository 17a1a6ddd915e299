#include "io/image/image.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "io/checkpoint/target.h"
#include "io/image/encoder.h"
#include "io/util/file.h"

struct ht_image {
    struct ht_image_spec spec;
    const struct ht_image_encoder *encoder;
    void *encoder_state;
    int width;
    struct ht_output_spec output_spec; /* for the overwrite rules of other outputs */
    struct ht_target target;
    char *temporary_path;
    FILE *stream;
};

static int report_write_error(const struct ht_image *image, struct ht_error *err)
{
    return ht_file_report_errno(image->spec.file, "write", err);
}

static int check_pixel_count(const struct ht_image_encoder *encoder, int64_t count,
                             struct ht_error *err)
{
    if (count > encoder->max_pixels)
        return ht_fail(err, HT_USAGE,
                       "a %s file holds at most %" PRId64 " pixels; use .png or a smaller --size",
                       encoder->suffix, encoder->max_pixels);
    return HT_OK;
}

static int choose_encoder(struct ht_image *image, struct ht_error *err)
{
    static const struct ht_image_encoder *const encoders[] = {&ht_png_encoder, &ht_bmp_encoder,
                                                              nullptr};
    const struct ht_image_spec *spec = &image->spec;
    const char *suffix = strrchr(spec->file, '.');
    for (int index = 0; suffix && encoders[index]; index++)
        if (strcasecmp(suffix, encoders[index]->suffix) == 0)
            image->encoder = encoders[index];
    if (!image->encoder)
        return ht_fail(err, HT_USAGE, "the image's name must end in .png or .bmp, not be '%s'",
                       spec->file);
    return check_pixel_count(image->encoder, spec->min_pixel_count, err);
}

static int check_target(struct ht_image *image, struct ht_error *err)
{
    const struct ht_image_spec *spec = &image->spec;
    image->output_spec = (struct ht_output_spec){.file = spec->file,
                                                 .dataset = "/",
                                                 .inputs = &spec->input,
                                                 .input_count = 1,
                                                 .options = spec->options};
    const int status = ht_target_init(&image->target, &image->output_spec, spec->file, err);
    return status == HT_OK ? ht_target_check(&image->target, err) : status;
}

static int open_temporary_file(struct ht_image *image, struct ht_error *err)
{
    uint64_t random_id;
    char *name;
    if (getrandom(&random_id, sizeof random_id, 0) < 0 ||
        asprintf(&name, "%s/.halotile-%016" PRIx64, image->target.directory, random_id) < 0)
        return report_write_error(image, err);
    image->temporary_path = name;
    const int fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                        image->target.is_replacing ? 0600 : 0666);
    image->stream = fd < 0 ? nullptr : fdopen(fd, "w");
    return image->stream ? HT_OK : report_write_error(image, err);
}

int ht_image_create(const struct ht_image_spec *spec, struct ht_image **created,
                    struct ht_error *err)
{
    struct ht_image *image = *created = calloc(1, sizeof *image);
    if (!image)
        return ht_fail_out_of_memory(err);
    image->spec = *spec;
    int status = choose_encoder(image, err);
    if (status == HT_OK)
        status = check_target(image, err);
    return status == HT_OK ? open_temporary_file(image, err) : status;
}

int ht_image_begin(struct ht_image *image, int width, int height, const struct ht_palette *palette,
                   struct ht_error *err)
{
    image->width = width;
    int status = check_pixel_count(image->encoder, (int64_t)width * height, err);
    if (status == HT_OK &&
        !image->encoder->begin_image(&image->encoder_state, image->stream, width, height, palette))
        status = report_write_error(image, err);
    return status;
}

int ht_image_write_row(struct ht_image *image, const uint8_t *levels, struct ht_error *err)
{
    return image->encoder->write_row(image->encoder_state, levels, image->width)
               ? ht_get_status(err)
               : report_write_error(image, err);
}

int ht_image_commit(struct ht_image *image, struct ht_error *err)
{
    FILE *stream = image->stream;
    if (!image->encoder->end_image(image->encoder_state) || fflush(stream) != 0 ||
        (!image->spec.options.no_sync && fsync(fileno(stream)) != 0))
        return report_write_error(image, err);
    image->stream = nullptr;
    if (fclose(stream) != 0)
        return report_write_error(image, err);
    const int status = ht_target_publish(&image->target, AT_FDCWD, image->temporary_path, err);
    return status == HT_OK && !image->spec.options.no_sync ? ht_target_sync(&image->target, err)
                                                           : status;
}

void ht_image_free(struct ht_image *image)
{
    if (!image)
        return;
    if (image->encoder)
        image->encoder->release_state(image->encoder_state);
    if (image->stream)
        fclose(image->stream);
    if (image->temporary_path)
        unlink(image->temporary_path);
    free(image->temporary_path);
    ht_target_release(&image->target);
    free(image);
}
