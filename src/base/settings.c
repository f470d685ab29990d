#include "base/settings.h"

#include "base/error.h"
#include "base/text.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

const gc_setting_info gc_settings[GC_SETTING_COUNT] = {
    [GC_SETTING_DRIVER] = {"GC_DRIVER", NULL, "the driver's host:port, or a list of them", false},
    [GC_SETTING_TOKEN] = {"GC_TOKEN", NULL, "the job's secret", true},
    [GC_SETTING_TASK_ID] = {"GC_TASK_ID", NULL, "this task's id; unset, the driver picks", false},
    [GC_SETTING_PREFERRED_ID] = {"GC_PREFERRED_ID", NULL,
                                 "the id that the driver picks, if no task has had it", false},
    [GC_SETTING_SIZE] = {"GC_SIZE", NULL, "how many tasks start the job", false},
    [GC_SETTING_HOST_DRIVER] = {"GC_HOST_DRIVER", NULL,
                                "1: task 0 runs the driver, as by default under a launcher", false},
    [GC_SETTING_FAILOVER] = {"GC_FAILOVER", "0", "1: the job survives the loss of its driver",
                             false},
    [GC_SETTING_LAUNCHER] = {"GC_LAUNCHER", "auto", "whose variables give rank and size, or none",
                             false},
    [GC_SETTING_HOST] = {"GC_HOST", NULL, "tasks that differ in it count as on different hosts",
                         false},
    [GC_SETTING_TIMEOUT] = {"GC_TIMEOUT", "600", "seconds that one wait may last", false},
    [GC_SETTING_HEARTBEAT_TIMEOUT] = {"GC_HEARTBEAT_TIMEOUT", "10",
                                      "seconds of silence after which the driver evicts a task",
                                      false},
    [GC_SETTING_TRANSPORT] = {"GC_TRANSPORT", "auto", "fabric: use libfabric within a host too",
                              false},
    [GC_SETTING_PROVIDER] = {"GC_PROVIDER", NULL,
                             "libfabric's provider; NAME,tcp: only if it passes a trial", false},
    [GC_SETTING_INTERFACE] = {"GC_INTERFACE", NULL, "the interfaces or subnets that carry data",
                              false},
    [GC_SETTING_PORTS] = {"GC_PORTS", NULL, "the range of ports to listen at", false},
    [GC_SETTING_GPU_TRANSPORT] = {"GC_GPU_TRANSPORT", "auto",
                                  "nccl: even where ranks share a GPU; staged: never use NCCL",
                                  false},
    [GC_SETTING_ALGORITHM] = {"GC_ALGORITHM", "auto", "an algorithm to use wherever it applies",
                              false},
    [GC_SETTING_KERNELS] = {"GC_KERNELS", "auto", "the widest kernels: avx512, avx2 or portable",
                            false},
    [GC_SETTING_LOG] = {"GC_LOG", "off", "log to standard error: warning, info or debug", false},
    [GC_SETTING_PROFILE] = {"GC_PROFILE", NULL, "a trace file that every task adds its calls to",
                            false},
    [GC_SETTING_KVSTORE_COPIES] = {"GC_KVSTORE_COPIES", "1",
                                   "2: a kvstore's servers back each other up", false},
};

const char *gc_variable_text(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

const char *gc_setting_text(gc_setting setting)
{
    const char *value = gc_variable_text(gc_settings[setting].name);
    return value ? value : gc_settings[setting].fallback;
}

static gc_status parse_integer(const char *name, const char *text, int low, int high, int *value)
{
    if (!text)
        return GC_OK;
    char *end;
    long number = strtol(text, &end, 10);
    if (*end || number < low || number > high)
        return gc_fail(GC_ERR_INVALID, "%s is \"%s\", but must be a whole number from %d to %d",
                       name, text, low, high);
    *value = (int)number;
    return GC_OK;
}

gc_status gc_variable_integer(const char *name, int low, int high, int *value)
{
    return parse_integer(name, gc_variable_text(name), low, high, value);
}

gc_status gc_setting_integer(gc_setting setting, int low, int high, int *value)
{
    return parse_integer(gc_settings[setting].name, gc_setting_text(setting), low, high, value);
}

gc_status gc_setting_seconds(gc_setting setting, double *value)
{
    const char *text = gc_setting_text(setting);
    if (!text)
        return GC_OK;
    /* The host program's locale may have a decimal comma. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain)
        return gc_fail_memory();
    char *end;
    double seconds = strtod_l(text, &end, plain);
    freelocale(plain);
    if (*end || !(seconds > 0))
        return gc_fail(GC_ERR_INVALID, "%s is \"%s\", but must be a positive number of seconds",
                       gc_settings[setting].name, text);
    *value = seconds;
    return GC_OK;
}

gc_status gc_setting_choice(gc_setting setting, const char *const *choices, int *value)
{
    const char *text = gc_setting_text(setting);
    if (!text)
        return GC_OK;
    char known[256] = "";
    for (int i = 0; choices[i]; i++) {
        if (strcmp(text, choices[i]) == 0) {
            *value = i;
            return GC_OK;
        }
        gc_text_append(known, sizeof known, "%s%s", i ? ", " : "", choices[i]);
    }
    return gc_fail(GC_ERR_INVALID, "%s is \"%s\", but must be one of: %s",
                   gc_settings[setting].name, text, known);
}
