#include "ml/linear/output.h"

#include "base/error.h"
#include "ml/context/atomic_file.h"
#include "ml/data/number.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

typedef struct printer {
    void (*print)(FILE *file, const void *content);
    const void *content;
} printer;

static gc_status print_plainly(FILE *file, const void *contents)
{
    const printer *text = contents;
    locale_t before = uselocale(gc_plain_locale());
    text->print(file, text->content);
    uselocale(before);
    return GC_OK;
}

gc_status gc_output_write(const char *path, void (*print)(FILE *file, const void *content),
                          const void *content)
{
    printer text = {print, content};
    struct stat old;
    if (stat(path, &old) != 0 || S_ISREG(old.st_mode))
        return gc_write_atomically(path, print_plainly, &text);

    /* A pipe or a device cannot be replaced. */
    FILE *file = fopen(path, "we");
    bool written = file && print_plainly(file, &text) == GC_OK && !ferror(file);
    if (file && fclose(file) != 0)
        written = false;
    return written ? GC_OK : gc_fail(GC_ERR_IO, "%s: cannot write: %s", path, strerror(errno));
}
