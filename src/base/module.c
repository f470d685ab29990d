#include "base/module.h"

#include "base/error.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>

/* The loader noted the folder at load time, so a later chdir() does no harm. */
static bool find_own_folder(char folder[PATH_MAX])
{
    static const char anchor;
    Dl_info info;
    struct link_map *own = NULL;
    return dladdr1(&anchor, &info, (void **)&own, RTLD_DL_LINKMAP) && own->l_name[0] &&
           dlinfo(own, RTLD_DI_ORIGIN, folder) == 0;
}

gc_status gc_module_open(const char *path, const char *symbol, gc_status status, void **address)
{
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    *address = module ? dlsym(module, symbol) : NULL;
    return *address ? GC_OK : gc_fail(status, "%s", dlerror());
}

gc_status gc_module_load(const char *file, const char *symbol, gc_status status, void **address)
{
    char folder[PATH_MAX], path[PATH_MAX + NAME_MAX + 1];
    /* Linked into a program, the library has no folder, and the loader's own search applies. */
    bool beside = find_own_folder(folder);
    snprintf(path, sizeof path, "%s%s%s", beside ? folder : "", beside ? "/" : "", file);
    return gc_module_open(path, symbol, status, address);
}
