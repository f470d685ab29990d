/* Only near misses count, since other software, such as the Boehm collector, uses GC_ too. */
#include "base/spelling.h"

#include "base/error.h"
#include "base/settings.h"
#include "base/text.h"

#include <gc/task.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

/* What other libraries' plan_cache suggest. */
static const struct {
    const char *name;
    gc_setting meant;
} guesses[] = {{"GC_RANK", GC_SETTING_TASK_ID},
               {"GC_WORLD_SIZE", GC_SETTING_SIZE},
               {"GC_LOG_LEVEL", GC_SETTING_LOG},
               {"GC_HEARTBEAT", GC_SETTING_HEARTBEAT_TIMEOUT}};

/* Whether so many insertions, deletions, changes or swaps make `typed` into `name`, in any case. */
static bool is_within(const char *typed, const char *name, int slips)
{
    while (*name && strncasecmp(typed, name, 1) == 0)
        typed++, name++;
    if (!*typed || !*name)
        return strlen(typed) + strlen(name) <= (size_t)slips;
    if (slips-- == 0)
        return false;
    bool swapped = strncasecmp(typed, name + 1, 1) == 0 && strncasecmp(typed + 1, name, 1) == 0;
    return is_within(typed + 1, name, slips) || is_within(typed, name + 1, slips) ||
           is_within(typed + 1, name + 1, slips) ||
           (swapped && is_within(typed + 2, name + 2, slips));
}

static const char *nearest_setting(const char *typed)
{
    for (size_t i = 0; i < sizeof guesses / sizeof *guesses; i++)
        if (strcmp(typed, guesses[i].name) == 0)
            return gc_settings[guesses[i].meant].name;
    for (int slips = 0; slips <= 2; slips++) {
        for (gc_setting setting = 0; setting < GC_SETTING_COUNT; setting++) {
            const char *name = gc_settings[setting].name;
            /* Two slips turn a short name into a different word. */
            if ((slips < 2 || strlen(name) > strlen("GC_TOKEN")) && is_within(typed, name, slips))
                return name;
        }
    }
    return NULL;
}

bool gc_find_misspelt_settings(char *text, size_t size)
{
    text[0] = '\0';
    for (char **entry = environ; entry && *entry; entry++) {
        char typed[64] = "";
        size_t length = strcspn(*entry, "=");
        if (strncasecmp(*entry, "GC_", 3) != 0 || length >= sizeof typed)
            continue;
        memcpy(typed, *entry, length);
        const char *meant = nearest_setting(typed);
        if (meant && strcmp(typed, meant) != 0)
            gc_text_append(text, size, "%s%s is not a setting; did you mean %s?",
                           text[0] ? " " : "", typed, meant);
    }
    return text[0];
}

gc_status gc_check_settings(void)
{
    char text[GC_ERROR_TEXT_SIZE];
    return gc_find_misspelt_settings(text, sizeof text) ? gc_fail(GC_ERR_INVALID, "%s", text)
                                                        : GC_OK;
}
