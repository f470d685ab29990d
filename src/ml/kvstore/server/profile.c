#include "ml/kvstore/protocol/profile.h"

#include "ml/kvstore/server/private.h"

#include <stdio.h>
#include <string.h>

gc_status gc_kv_profile_execute(int rank, int64_t action, const gc_tensor *body, bool is_replay)
{
    static gc_status (*const calls[])(void) = {[GC_KV_PROFILE_START] = gc_profile_start,
                                               [GC_KV_PROFILE_STOP] = gc_profile_stop,
                                               [GC_KV_PROFILE_PAUSE] = gc_profile_pause,
                                               [GC_KV_PROFILE_RESUME] = gc_profile_resume,
                                               [GC_KV_PROFILE_DUMP] = gc_profile_dump};
    if (action != GC_KV_PROFILE_CONFIGURE)
        return calls[action]();
    const gc_kv_profile_request *request = body->data;
    const char *slash = strrchr(request->file, '/'), *name = slash ? slash + 1 : request->file;
    char file[sizeof request->file + 32];
    snprintf(file, sizeof file, "%.*srank%d_%s", (int)(name - request->file), request->file, rank,
             name);
    gc_profile_options options = {.struct_size = sizeof options,
                                  .file = file,
                                  .period = request->period,
                                  .append = request->append || is_replay};
    return gc_profile_configure(&options);
}
