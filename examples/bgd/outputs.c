#include "bgd.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    if (!a || !b)
        return false;
    if (stat(a, &first) != 0 || stat(b, &second) != 0)
        return strcmp(a, b) == 0;
    return S_ISREG(first.st_mode) && first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static bool can_write(const char *path)
{
    struct stat about;
    if (stat(path, &about) == 0 && !S_ISREG(about.st_mode)) {
        errno = EISDIR;
        return !S_ISDIR(about.st_mode);
    }
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    return access(dirname(copy), W_OK) == 0;
}

gc_status check_outputs(const bgd_options *options)
{
    /* Outputs come first. Only the model may replace the warm start. */
    const char *files[] = {options->predictions[0],
                           options->predictions[1],
                           options->predictions[2],
                           options->curve,
                           options->model,
                           options->data.path,
                           options->test.path,
                           options->data.labels_path,
                           options->test.labels_path,
                           options->data.weights_path,
                           options->test.weights_path,
                           options->warm_start};
    size_t model = PREDICTION_KINDS + 1, outputs = options->data.path ? model + 1 : model;
    size_t count = sizeof files / sizeof *files;
    for (size_t i = 0; i < outputs; i++) {
        if (files[i] && !can_write(files[i]))
            return gc_set_error(GC_ERR_IO, "%s: cannot write: %s", files[i], strerror(errno));
        for (size_t other = i + 1; other < count - (i == model); other++)
            if (is_same_file(files[i], files[other]))
                return gc_set_error(GC_ERR_IO, "%s: an output would replace another of the files",
                                    files[i]);
    }
    return GC_OK;
}
