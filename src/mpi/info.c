/* Info objects. Programs may fill and read them, but the layer takes no hints. */
#include "comm.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct entry {
    char key[MPI_MAX_INFO_KEY + 1];
    char value[MPI_MAX_INFO_VAL + 1];
} entry;

typedef struct mpi_info {
    mpi_object object;
    int count;
    entry *entries;
} mpi_info;

static int find(MPI_Info handle, mpi_info **info)
{
    static mpi_info environment = {.object.handle = MPI_INFO_ENV};
    *info = handle == MPI_INFO_ENV ? &environment : handle_find(KIND_INFO, sizeof **info, handle);
    return *info ? MPI_SUCCESS : FAIL(MPI_ERR_INFO, "%#x is no info object", handle);
}

/* `found` is NULL if the key is not set. */
static int find_entry(MPI_Info handle, const char *key, mpi_info **info, entry **found)
{
    TRY(find(handle, info));
    if (!key || !*key || strlen(key) > MPI_MAX_INFO_KEY)
        return FAIL(MPI_ERR_INFO_KEY, "a key has 1 to %d bytes", MPI_MAX_INFO_KEY);
    *found = NULL;
    for (int i = 0; i < (*info)->count; i++)
        if (strcmp((*info)->entries[i].key, key) == 0)
            *found = &(*info)->entries[i];
    return MPI_SUCCESS;
}

static int create(const entry *entries, int count, MPI_Info *info)
{
    TRY(GIVEN(info));
    entry *copies = malloc(count * sizeof *copies + 1);
    mpi_info *made = copies ? handle_new(KIND_INFO, sizeof *made) : NULL;
    if (!made) {
        free(copies);
        return FAIL_MEMORY();
    }
    made->count = count;
    made->entries = count ? memcpy(copies, entries, count * sizeof *copies) : copies;
    *info = made->object.handle;
    return MPI_SUCCESS;
}

int MPI_Info_create(MPI_Info *info)
{
    return RESULT(NO_COMM, create(NULL, 0, info));
}

int MPI_Info_dup(MPI_Info info, MPI_Info *newinfo)
{
    mpi_info *self;
    CHECK(NO_COMM, find(info, &self));
    return RESULT(NO_COMM, create(self->entries, self->count, newinfo));
}

int MPI_Info_free(MPI_Info *info)
{
    mpi_info *self;
    CHECK(NO_COMM, GIVEN(info));
    CHECK(NO_COMM, find(*info, &self));
    if (*info == MPI_INFO_ENV)
        return RESULT(NO_COMM, FAIL(MPI_ERR_INFO, "MPI_INFO_ENV cannot be freed"));
    free(self->entries);
    handle_free(KIND_INFO, &self->object);
    *info = MPI_INFO_NULL;
    return MPI_SUCCESS;
}

int MPI_Info_set(MPI_Info info, const char *key, const char *value)
{
    mpi_info *self;
    entry *found;
    CHECK(NO_COMM, find_entry(info, key, &self, &found));
    if (!value || strlen(value) > MPI_MAX_INFO_VAL)
        return RESULT(NO_COMM,
                      FAIL(MPI_ERR_INFO_VALUE, "a value has up to %d bytes", MPI_MAX_INFO_VAL));
    if (!found) {
        entry *entries = reallocarray(self->entries, self->count + 1, sizeof *entries);
        if (!entries)
            return RESULT(NO_COMM, FAIL_MEMORY());
        self->entries = entries;
        found = &entries[self->count++];
        snprintf(found->key, sizeof found->key, "%s", key);
    }
    snprintf(found->value, sizeof found->value, "%s", value);
    return MPI_SUCCESS;
}

int MPI_Info_delete(MPI_Info info, const char *key)
{
    mpi_info *self;
    entry *found;
    CHECK(NO_COMM, find_entry(info, key, &self, &found));
    if (!found)
        return RESULT(NO_COMM, FAIL(MPI_ERR_INFO_NOKEY, "\"%s\" is not set", key));
    memmove(found, found + 1, (self->entries + --self->count - found) * sizeof *found);
    return MPI_SUCCESS;
}

int MPI_Info_get(MPI_Info info, const char *key, int valuelen, char *value, int *flag)
{
    mpi_info *self;
    entry *found;
    CHECK(NO_COMM, find_entry(info, key, &self, &found));
    CHECK(NO_COMM, GIVEN(flag));
    if (valuelen < 0 || !value)
        return RESULT(NO_COMM, FAIL(MPI_ERR_ARG, "there is no room for the value"));
    *flag = found != NULL;
    if (found)
        snprintf(value, (size_t)valuelen + 1, "%s", found->value);
    return MPI_SUCCESS;
}

int MPI_Info_get_valuelen(MPI_Info info, const char *key, int *valuelen, int *flag)
{
    mpi_info *self;
    entry *found;
    CHECK(NO_COMM, find_entry(info, key, &self, &found));
    CHECK(NO_COMM, GIVEN(valuelen));
    CHECK(NO_COMM, GIVEN(flag));
    *flag = found != NULL;
    if (found)
        *valuelen = (int)strlen(found->value);
    return MPI_SUCCESS;
}

int MPI_Info_get_nkeys(MPI_Info info, int *nkeys)
{
    mpi_info *self;
    CHECK(NO_COMM, find(info, &self));
    CHECK(NO_COMM, GIVEN(nkeys));
    *nkeys = self->count;
    return MPI_SUCCESS;
}

int MPI_Info_get_nthkey(MPI_Info info, int n, char *key)
{
    mpi_info *self;
    CHECK(NO_COMM, find(info, &self));
    CHECK(NO_COMM, GIVEN(key));
    if (n < 0 || n >= self->count)
        return RESULT(NO_COMM, FAIL(MPI_ERR_ARG, "%d is not one of the %d keys", n, self->count));
    memcpy(key, self->entries[n].key, strlen(self->entries[n].key) + 1);
    return MPI_SUCCESS;
}

int MPI_Comm_set_info(MPI_Comm comm, MPI_Info info)
{
    (void)info;
    return RESULT(comm, comm_find(comm, &(mpi_comm *){NULL}));
}

/* It gives the hints that are in use. */
int MPI_Comm_get_info(MPI_Comm comm, MPI_Info *info)
{
    CHECK(comm, comm_find(comm, &(mpi_comm *){NULL}));
    return RESULT(comm, create(NULL, 0, info));
}
