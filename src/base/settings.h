/* The one table of settings, which come from the environment. An empty value counts as unset. */
#ifndef GC_BASE_SETTINGS_H
#define GC_BASE_SETTINGS_H

#include <gc/status.h>

typedef enum gc_setting {
    GC_SETTING_DRIVER,
    GC_SETTING_TOKEN,
    GC_SETTING_TASK_ID,
    GC_SETTING_PREFERRED_ID,
    GC_SETTING_SIZE,
    GC_SETTING_HOST_DRIVER,
    GC_SETTING_FAILOVER,
    GC_SETTING_LAUNCHER,
    GC_SETTING_HOST,
    GC_SETTING_TIMEOUT,
    GC_SETTING_HEARTBEAT_TIMEOUT,
    GC_SETTING_TRANSPORT,
    GC_SETTING_PROVIDER,
    GC_SETTING_INTERFACE,
    GC_SETTING_PORTS,
    GC_SETTING_GPU_TRANSPORT,
    GC_SETTING_ALGORITHM,
    GC_SETTING_KERNELS,
    GC_SETTING_LOG,
    GC_SETTING_PROFILE,
    GC_SETTING_KVSTORE_COPIES,
    GC_SETTING_COUNT
} gc_setting;

typedef struct gc_setting_info {
    const char *name;
    const char *fallback; /* NULL if it has no default. */
    const char *meaning;
    bool secret;
} gc_setting_info;

extern const gc_setting_info gc_settings[GC_SETTING_COUNT];

/* The value, its default, or NULL. */
const char *gc_setting_text(gc_setting setting);

/* These leave `value` alone if there is none, and name the setting if it is malformed. */
gc_status gc_setting_integer(gc_setting setting, int low, int high, int *value);
gc_status gc_setting_seconds(gc_setting setting, double *value);
/* `choices` ends with NULL. */
gc_status gc_setting_choice(gc_setting setting, const char *const *choices, int *value);

/* The same for another program's variable. */
const char *gc_variable_text(const char *name);
gc_status gc_variable_integer(const char *name, int low, int high, int *value);

#endif
