/* A parameter: a stored value, or a server's shard of one, with its optimiser's state. */
#ifndef GC_ML_KVSTORE_VALUES_PARAM_H
#define GC_ML_KVSTORE_VALUES_PARAM_H

#include "ml/kvstore/values/value.h"

/* The update rule. A sum goes to the updater, else to the optimiser, else replaces the value. */
typedef struct gc_kv_rule {
    gc_kv_updater_fn *updater;
    void *context;
    bool optimises;
    gc_optimiser_spec spec;
    uint64_t generation; /* Rises whenever optimisers must start afresh. */
} gc_kv_rule;

typedef enum gc_kv_part {
    GC_KV_VALUE,
    GC_KV_M,
    GC_KV_V,
    GC_KV_PARTS
} gc_kv_part;

/* All that a checkpoint or a late worker needs of a parameter. It owns the handles. */
typedef struct gc_kv_state {
    gc_tensor *parts[GC_KV_PARTS]; /* Of one shape; those that exist come first. */
    int64_t steps;
} gc_kv_state;

typedef struct gc_kv_param {
    gc_tensor *value;
    size_t offset;
    gc_optimiser *optimiser; /* Made by the first step. */
    uint64_t generation;
    gc_kv_state restored; /* For that optimiser, without the value. */
} gc_kv_param;

static inline bool gc_kv_rule_replaces(const gc_kv_rule *rule)
{
    return !rule->updater && !rule->optimises;
}

void gc_kv_rule_set_updater(gc_kv_rule *rule, gc_kv_updater_fn *updater, void *context);

/* `spec` may be NULL. */
void gc_kv_rule_set_optimiser(gc_kv_rule *rule, const gc_optimiser_spec *spec);

/* How many parts the state of a parameter has, once the optimiser has taken a step. */
int gc_kv_rule_parts(const gc_kv_rule *rule);

void gc_kv_param_release(gc_kv_param *param);

/* With `swappable`, a dense sum that replaces the value is swapped with it, not copied. */
gc_status gc_kv_param_apply(gc_context *context, const gc_kv_rule *rule, const char *label,
                            const gc_kv_layout *layout, gc_kv_value *sum, bool swappable,
                            gc_kv_param *param);

/* Copies the rows that `ids` name into a new tensor on the value's device. */
gc_status gc_kv_param_gather(gc_context *context, const gc_kv_param *param, const gc_tensor *ids,
                             gc_tensor **rows);

/* Shares the parameter's memory with `state`, which is to be released even after a failure. */
gc_status gc_kv_param_export(const gc_kv_param *param, const gc_kv_rule *rule, gc_kv_state *state);

/* Takes the handles of `state`, whose tensors are the parameter's own from then on. */
void gc_kv_param_import(gc_kv_param *param, const gc_kv_rule *rule, gc_kv_state *state);

int gc_kv_state_parts(const gc_kv_state *state);
void gc_kv_state_release(gc_kv_state *state);

/* Gives `state` the parts that it lacks, as zeros like `prototype`. */
gc_status gc_kv_state_create(gc_context *context, const gc_tensor *prototype, int parts,
                             gc_kv_state *state);

/* A state in transit is `range` of each of its parts, one after another. */
gc_status gc_kv_state_pack(gc_context *context, const gc_kv_state *state, gc_kv_range range,
                           gc_tensor **packed);
gc_status gc_kv_state_unpack(gc_context *context, const void *packed, int parts, gc_kv_range range,
                             gc_kv_state *state);

#endif
