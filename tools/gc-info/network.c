#include "network.h"

#include "control/interfaces.h"
#include "transport/fabric/provider.h"
#include "transport/fabric/trial.h"

#include <stdio.h>

#define TRIAL_LIMIT (5 * GC_SECOND)

static gc_status try_preferred(const gc_network_settings *settings, gc_network *network)
{
    GC_TRY(gc_trial_check_interfaces(settings, GC_NETWORK_PREFERRED));
    GC_TRY(gc_network_locate(settings, GC_LOOPBACK, GC_NETWORK_PREFERRED, 0, network));
    return gc_trial_run_alone(network, TRIAL_LIMIT);
}

static gc_status print_provider(const gc_network_settings *settings)
{
    gc_network network;
    char reason[2 * GC_ERROR_TEXT_SIZE];
    bool passed = settings->preferred[0] && try_preferred(settings, &network) == GC_OK;
    if (passed)
        snprintf(reason, sizeof reason,
                 "it passed a trial here; a job also tries it between hosts");
    else if (settings->preferred[0])
        snprintf(reason, sizeof reason, "%s failed a trial here: %s", settings->preferred,
                 gc_last_error());
    else
        snprintf(reason, sizeof reason, "%s", settings->reason);
    if (!passed)
        GC_TRY(gc_network_locate(settings, GC_LOOPBACK, 0, 0, &network));
    const gc_provider *provider;
    GC_TRY(gc_provider_find(&network, &provider));
    printf("            libfabric %u.%u, provider %s", provider->major, provider->minor,
           provider->name);
    printf(passed ? " on %s\n" : "\n", provider->device);
    printf("            because %s\n", reason);
    return GC_OK;
}

static void print_interfaces(const char *patterns)
{
    gc_interfaces list;
    printf("interfaces  ");
    if (gc_interfaces_list(&list) != GC_OK || gc_interfaces_match(&list, patterns) != GC_OK) {
        printf("none: %s", gc_last_error());
        list.count = 0;
    }
    for (int i = 0; i < list.count; i++)
        printf("%s%s %s", i ? ", " : "", list.items[i].name, list.items[i].host);
    printf("\n");
    free(list.items);
}

void print_network(void)
{
    gc_network_settings settings;
    gc_status status = gc_network_settings_read(&settings);
    if (status != GC_OK || print_provider(&settings) != GC_OK)
        printf("            no libfabric: %s\n", gc_last_error());
    if (status == GC_OK && settings.interfaces[0])
        print_interfaces(settings.interfaces);
}
