#include "io/crs/library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef HT_PROJ_LIBRARY
#define HT_PROJ_LIBRARY libproj.so
#endif
#define QUOTE(text) #text
#define QUOTE_VALUE(macro) QUOTE(macro)

/* A context serves one thread at a time, and opening its database is the main cost of a call. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct ht_proj session;

static void record_message(void *, int level, const char *message)
{
    if (level == PJ_LOG_ERROR && !*session.message)
        snprintf(session.message, sizeof session.message, "%s", message);
}

/* A build that bundles PROJ has the database beside it. PROJ_DATA could select another version's.
 */
static void select_bundled_database([[maybe_unused]] void *library)
{
#ifdef HT_PROJ_DATABASE
    auto set_path =
        (typeof(proj_context_set_database_path) *)dlsym(library, "proj_context_set_database_path");
    Dl_info info;
    char *path;
    if (set_path && dladdr((void *)set_path, &info) &&
        asprintf(&path, "%.*s" QUOTE_VALUE(HT_PROJ_DATABASE),
                 (int)(basename(info.dli_fname) - info.dli_fname), info.dli_fname) >= 0) {
        set_path(session.context, path, nullptr, nullptr);
        free(path);
    }
#endif
}

static bool load_library(void)
{
    void *library = dlopen(QUOTE_VALUE(HT_PROJ_LIBRARY), RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return false;
#define LOAD(name)                                                      \
    session.name = (typeof(session.name))dlsym(library, "proj_" #name); \
    if (!session.name)                                                  \
        return false;
    HT_PROJ_FUNCTIONS(LOAD)
    session.context = session.context_create();
    if (!session.context)
        return false;
    session.log_func(session.context, nullptr, record_message);
    select_bundled_database(library);
    return true;
}

struct ht_proj *ht_proj_begin(struct ht_error *err)
{
    pthread_mutex_lock(&mutex);
    *session.message = '\0';
    if (session.context || load_library())
        return &session;
    const char *cause = dlerror();
    ht_record_error(
        err, HT_FAILED,
        "converting a coordinate system needs PROJ, which cannot be loaded (%s); install "
        "it, or add its directory to LD_LIBRARY_PATH",
        cause ? cause : "out of memory");
    pthread_mutex_unlock(&mutex);
    return nullptr;
}

void ht_proj_end(struct ht_proj *proj)
{
    while (proj->object_count > 0)
        proj->destroy(proj->objects[--proj->object_count]);
    pthread_mutex_unlock(&mutex);
}

PJ *ht_proj_adopt(struct ht_proj *proj, PJ *object)
{
    if (!object || proj->object_count == HT_MAX_PROJ_OBJECTS)
        return proj->destroy(object);
    return proj->objects[proj->object_count++] = object;
}
