/*
 * Whether the members' calls match, and why a collective stalls. The driver compares the signatures
 * that members send when they stop or meet here, and asks for them when one has waited long.
 */
#include "driver/state.h"

#include "operators/select.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define PROBE_SPACING (20 * GC_MILLISECOND)
#define PROBE_TIMEOUT (300 * GC_MILLISECOND)

enum {
    PHRASE_SIZE = 96
};

void gc_diagnosis_reset(gc_diagnosis *diagnosis)
{
    free(diagnosis->calls);
    *diagnosis = (gc_diagnosis){.probe = diagnosis->probe};
}

/* The hash tells apart names that are cut short, and types that share a name. */
static void describe_named_type(const gc_signature *own, char phrase[PHRASE_SIZE])
{
    const char *end = own->op_name + sizeof own->op_name;
    const char *name = own->op_name + strnlen(own->op_name, sizeof own->op_name - 1) + 1;
    snprintf(phrase, PHRASE_SIZE, "type %.*s%s (hash %08" PRIx32 ")", (int)(end - name), name,
             end[-1] ? "..." : "", (uint32_t)own->type);
}

static void describe_type(const gc_signature *own, char phrase[PHRASE_SIZE])
{
    const char *name = gc_type_name(own->type);
    if (own->flags & GC_SIGNATURE_CODEC)
        snprintf(phrase, PHRASE_SIZE, "a codec whose name hashes to %016" PRIx64, own->type);
    else if (own->flags & GC_SIGNATURE_NAMED_TYPE)
        describe_named_type(own, phrase);
    else if (name && strcmp(name, "opaque") != 0)
        snprintf(phrase, PHRASE_SIZE, "type %s", name);
    else
        snprintf(phrase, PHRASE_SIZE, "type opaque(%zu)", gc_type_size(own->type));
}

/* Words for the first thing in which `own` differs from `other`. */
static void describe(const gc_signature *own, const gc_signature *other, char phrase[PHRASE_SIZE])
{
    bool same_count =
        own->count == other->count && !((own->flags ^ other->flags) & GC_SIGNATURE_UNEQUAL);
    if (own->kind != other->kind)
        snprintf(phrase, PHRASE_SIZE, "%s", gc_kind_name(own->kind));
    else if ((own->flags ^ other->flags) & GC_SIGNATURE_GPU)
        snprintf(phrase, PHRASE_SIZE, "%s memory",
                 own->flags & GC_SIGNATURE_GPU ? "device" : "host");
    else if ((own->flags ^ other->flags) & GC_SIGNATURE_CANONICAL)
        snprintf(phrase, PHRASE_SIZE, "%sGC_CANONICAL",
                 own->flags & GC_SIGNATURE_CANONICAL ? "" : "no ");
    else if ((own->flags ^ other->flags) & GC_SIGNATURE_LEARNS)
        snprintf(phrase, PHRASE_SIZE, "%sreceived_counts",
                 own->flags & GC_SIGNATURE_LEARNS ? "" : "no ");
    else if (own->type != other->type)
        describe_type(own, phrase);
    else if (!same_count && own->flags & GC_SIGNATURE_UNEQUAL)
        snprintf(phrase, PHRASE_SIZE, "unequal counts that hash to %016" PRIx64, own->count);
    else if (!same_count)
        snprintf(phrase, PHRASE_SIZE, "count %" PRIu64, own->count);
    else if (own->op_hash != other->op_hash)
        snprintf(phrase, PHRASE_SIZE, "op \"%.*s\"", (int)sizeof own->op_name, own->op_name);
    else if ((own->flags ^ other->flags) & GC_SIGNATURE_NONCOMMUTATIVE)
        snprintf(phrase, PHRASE_SIZE, "a %scommutative op",
                 own->flags & GC_SIGNATURE_NONCOMMUTATIVE ? "non-" : "");
    else if (own->root != other->root)
        snprintf(phrase, PHRASE_SIZE, "root %d", own->root);
    else
        snprintf(phrase, PHRASE_SIZE, "algorithm %s",
                 own->algorithm < GC_ALGORITHM_COUNT ? gc_algorithm_names[own->algorithm] : "?");
}

static void declare_mismatch(gc_job_group *group, const gc_reported_call *low,
                             const gc_reported_call *high)
{
    /* An agreement in place of a call is how a member says that it has met a failure. */
    bool agreement = low->signature.kind == GC_KIND_AGREE || high->signature.kind == GC_KIND_AGREE;
    if (agreement && (group->revoked || low->signature.sequence >= group->limit))
        return;
    char first[PHRASE_SIZE], second[PHRASE_SIZE];
    describe(&low->signature, &high->signature, first);
    describe(&high->signature, &low->signature, second);
    bool same_kind = low->signature.kind == high->signature.kind;
    gc_set_error(GC_ERR_MISMATCH,
                 "ranks of group \"%s\" disagree in call %" PRIu64 "%s%s: rank %d has %s, but "
                 "rank %d has %s",
                 group->spec.name, low->signature.sequence + 1, same_kind ? ", " : "",
                 same_kind ? gc_kind_name(low->signature.kind) : "", low->rank, first, high->rank,
                 second);
    gc_failure_set(&group->mismatch, GC_ERR_MISMATCH, gc_last_error());
    group->mismatch_seen = agreement;
    gc_closing_revoke(group, GC_ERR_MISMATCH, group->mismatch.text);
}

/*
 * Past the epoch's end, only calls that returned GC_OK count. The others fail anyway, and may
 * differ because some members had heard of the failure by another path.
 */
static bool is_cut_short(const gc_job_group *group, uint64_t place, uint64_t completed)
{
    return place >= completed && (group->revoked || place >= group->limit);
}

gc_status gc_diagnosis_compare(gc_job_member *member, const gc_message *history)
{
    gc_job_group *group = member->group;
    gc_diagnosis *diagnosis = &group->diagnosis;
    const gc_signature *signatures = history->body;
    size_t count = history->body_size / sizeof *signatures;
    if (count == 0)
        return GC_OK;
    if (!diagnosis->calls)
        diagnosis->calls = calloc(GC_CALLS_KEPT, sizeof *diagnosis->calls);
    if (!diagnosis->calls)
        return gc_fail_memory();

    for (size_t i = 0; i < count && !group->mismatch.status; i++) {
        if (is_cut_short(group, signatures[i].sequence, history->sequence))
            break;
        gc_reported_call heard = {signatures[i], member->rank};
        gc_reported_call *known = &diagnosis->calls[heard.signature.sequence % GC_CALLS_KEPT];
        if (known->signature.kind == 0 || known->signature.sequence < heard.signature.sequence)
            *known = heard;
        else if (known->signature.sequence == heard.signature.sequence &&
                 memcmp(&known->signature, &heard.signature, GC_SIGNATURE_COMPARED) != 0)
            declare_mismatch(group, known->rank < heard.rank ? known : &heard,
                             known->rank < heard.rank ? &heard : known);
    }
    return GC_OK;
}

static void declare_timeout(gc_job_group *group)
{
    const gc_diagnosis *diagnosis = &group->diagnosis;
    gc_name_list names = {0};
    for (int rank = 0; rank < group->members.count; rank++) {
        const gc_job_member *member = group->members.items[rank];
        if (!member->marks[GC_MARK_REPORTED])
            gc_name_list_add(&names, rank, member->task, ", which does not respond");
        else if (!member->marks[GC_MARK_GONE] && member->started <= diagnosis->sequence)
            gc_name_list_add(&names, rank, member->task, "");
    }
    /* Past the limit, the wait was for a member that had stopped, and that is the cause. */
    if (diagnosis->sequence >= group->limit && names.count == 0) {
        gc_failure cause = group->cause;
        gc_closing_revoke(group, cause.status, cause.text);
        return;
    }

    const gc_reported_call *call =
        diagnosis->calls ? &diagnosis->calls[diagnosis->sequence % GC_CALLS_KEPT] : NULL;
    gc_set_error(GC_ERR_TIMEOUT, "rank %d of group \"%s\" waited %g s in call %" PRIu64 ", %s",
                 diagnosis->waiter, group->spec.name, gc_seconds(diagnosis->timeout),
                 diagnosis->sequence + 1, gc_kind_name(call ? call->signature.kind : 0));
    if (names.count)
        gc_set_error(GC_ERR_TIMEOUT, "%s: %s did not arrive", gc_last_error(),
                     gc_name_list_finish(&names));
    else if (diagnosis->awaited == GC_AWAITED_GPU)
        gc_set_error(GC_ERR_TIMEOUT, "%s: every rank arrived, but its GPU did not finish the call",
                     gc_last_error());
    else
        gc_set_error(GC_ERR_TIMEOUT, "%s: every rank arrived, but nothing moved with rank %d",
                     gc_last_error(), diagnosis->awaited);
    gc_cuts_explain_timeout(group);
    gc_closing_revoke(group, GC_ERR_TIMEOUT, gc_last_error());
}

static void start_probe(gc_job_group *group, gc_time now)
{
    gc_diagnosis *diagnosis = &group->diagnosis;
    diagnosis->wanted = false;
    diagnosis->probing = true;
    diagnosis->probing_for_timeout = diagnosis->timed_out;
    diagnosis->probing_for_break = diagnosis->broken.status != GC_OK;
    diagnosis->probe_time = now;
    gc_epoch_unmark(group, GC_MARK_REPORTED, GC_MARK_GONE);
    for (int rank = 0; rank < group->members.count; rank++)
        if (!group->members.items[rank]->entered)
            gc_epoch_mark(group->members.items[rank], GC_MARK_REPORTED);
    gc_epoch_broadcast(group, (gc_message){.type = GC_MSG_PROBE, .call = ++diagnosis->probe});
}

gc_time gc_diagnosis_tick(gc_job_group *group, gc_time now)
{
    gc_diagnosis *diagnosis = &group->diagnosis;
    if (group->revoked)
        return GC_FOREVER;
    if (diagnosis->probing_for_break && !group->missing[GC_MARK_REPORTED]) {
        gc_closing_revoke(group, diagnosis->broken.status, diagnosis->broken.text);
        return GC_FOREVER;
    }
    if (diagnosis->probing) {
        if (group->missing[GC_MARK_REPORTED] && now < diagnosis->probe_time + PROBE_TIMEOUT)
            return diagnosis->probe_time + PROBE_TIMEOUT;
        diagnosis->probing = false;
        if (diagnosis->probing_for_timeout) {
            declare_timeout(group);
            return GC_FOREVER;
        }
    }
    if (!diagnosis->wanted)
        return GC_FOREVER;
    /* Spaced by the group's size, so that many stalled members share one probe. */
    gc_time due = diagnosis->probe_time + PROBE_SPACING * (1 + group->members.count / 256);
    if (diagnosis->probe_time && now < due)
        return due;
    start_probe(group, now);
    return now + PROBE_TIMEOUT;
}

static void note_break(const gc_job_member *member, const gc_message *message)
{
    gc_job_group *group = member->group;
    /* A call past the limit fails anyway, and the others have yet to complete earlier ones. */
    if (group->diagnosis.broken.status || message->sequence >= group->limit)
        return;
    gc_set_error(GC_ERR_TRANSPORT, "rank %d (task %d) of group \"%s\" failed: %s", member->rank,
                 member->task, group->spec.name, (const char *)message->body);
    gc_failure_set(&group->diagnosis.broken, GC_ERR_TRANSPORT, gc_last_error());
    group->diagnosis.wanted = true;
}

void gc_diagnosis_receive(gc_job_member *member, const gc_message *message, gc_time now)
{
    gc_job_group *group = member->group;
    gc_diagnosis *diagnosis = &group->diagnosis;
    if (message->type == GC_MSG_REPORT) {
        member->started = message->step;
        if (message->call == diagnosis->probe)
            gc_epoch_mark(member, GC_MARK_REPORTED);
    } else if (message->type == GC_MSG_BROKEN) {
        note_break(member, message);
    } else {
        diagnosis->wanted = true;
        if (message->step && !diagnosis->timed_out) {
            diagnosis->timed_out = true;
            diagnosis->timeout = (gc_time)message->step;
            diagnosis->sequence = message->sequence;
            diagnosis->waiter = member->rank;
            diagnosis->awaited = message->task;
        }
    }
    if (gc_diagnosis_tick(group, now) != GC_FOREVER)
        group->job->diagnosing = true;
}
