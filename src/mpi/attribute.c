#include "attribute.h"

#include "comm.h"
#include "datatype.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

/* Datatypes' callbacks have the same signatures as communicators'. */
typedef struct mpi_keyval {
    mpi_object object;
    mpi_kind owners;
    MPI_Comm_copy_attr_function *copy;
    MPI_Comm_delete_attr_function *discard;
    void *extra_state;
} mpi_keyval;

struct mpi_attribute {
    mpi_attribute *next;
    mpi_keyval *key;
    void *value;
};

static int find_key(int keyval, mpi_kind owners, mpi_keyval **key)
{
    *key = handle_find(KIND_KEYVAL, sizeof **key, keyval);
    if (!*key || (*key)->owners != owners)
        return FAIL(MPI_ERR_KEYVAL, "%#x is no key that the program made for a %s", keyval,
                    owners == KIND_COMM ? "communicator" : "datatype");
    return MPI_SUCCESS;
}

static void release_key(mpi_keyval *key)
{
    if (object_drop(&key->object))
        handle_free(KIND_KEYVAL, &key->object);
}

static int create_key(mpi_kind owners, MPI_Comm_copy_attr_function *copy,
                      MPI_Comm_delete_attr_function *discard, int *keyval, void *extra_state)
{
    TRY(GIVEN(keyval));
    mpi_keyval *key = handle_new(KIND_KEYVAL, sizeof *key);
    if (!key)
        return FAIL_MEMORY();
    key->owners = owners;
    key->copy = copy;
    key->discard = discard;
    key->extra_state = extra_state;
    *keyval = key->object.handle;
    return MPI_SUCCESS;
}

static int free_key(mpi_kind owners, int *keyval)
{
    mpi_keyval *key;
    TRY(GIVEN(keyval));
    TRY(find_key(*keyval, owners, &key));
    release_key(key);
    *keyval = MPI_KEYVAL_INVALID;
    return MPI_SUCCESS;
}

/* With the lock held: the link that leads to the key's attribute, or else the list's end. */
static mpi_attribute **seek(mpi_attribute **link, const mpi_keyval *key)
{
    while (*link && (*link)->key != key)
        link = &(*link)->next;
    return link;
}

static bool look_up(mpi_attribute **list, const mpi_keyval *key, void **value)
{
    layer_lock();
    const mpi_attribute *found = *seek(list, key);
    if (found)
        *value = found->value;
    layer_unlock();
    return found;
}

static int add(mpi_attribute **list, mpi_keyval *key, void *value)
{
    mpi_attribute *added = malloc(sizeof *added);
    if (!added)
        return FAIL_MEMORY();
    object_hold(&key->object);
    layer_lock();
    *added = (mpi_attribute){*list, key, value};
    *list = added;
    layer_unlock();
    return MPI_SUCCESS;
}

/* The attribute stays while its callback runs, which may change the list, and if that fails. */
static int discard(mpi_attribute **list, int owner, mpi_keyval *key)
{
    void *value;
    if (!look_up(list, key, &value))
        return MPI_SUCCESS;
    int error = key->discard ? key->discard(owner, key->object.handle, value, key->extra_state) : 0;
    if (error)
        return FAIL(error, "an attribute's delete function failed");
    layer_lock();
    mpi_attribute **link = seek(list, key), *gone = *link;
    if (gone)
        *link = gone->next;
    layer_unlock();
    if (gone)
        release_key(key);
    free(gone);
    return MPI_SUCCESS;
}

int attributes_clear(mpi_attribute **list, int owner)
{
    while (*list)
        TRY(discard(list, owner, (*list)->key));
    return MPI_SUCCESS;
}

static int copy_one(const mpi_attribute *old, int owner, mpi_attribute **to)
{
    mpi_keyval *key = old->key;
    void *value = NULL;
    int flag = 0;
    int error = key->copy ? key->copy(owner, key->object.handle, key->extra_state, old->value,
                                      &value, &flag)
                          : 0;
    if (error)
        return FAIL(error, "an attribute's copy function failed");
    return flag ? add(to, key, value) : MPI_SUCCESS;
}

/* The callbacks may change the list, so they run over a snapshot, oldest first. */
int attributes_copy(mpi_attribute *const *from, int owner, mpi_attribute **to)
{
    int count = 0;
    layer_lock();
    for (const mpi_attribute *each = *from; each; each = each->next)
        count++;
    mpi_attribute *all = calloc(count + 1, sizeof *all);
    count = 0;
    for (const mpi_attribute *each = *from; all && each; each = each->next) {
        object_hold(&each->key->object);
        all[count++] = *each;
    }
    layer_unlock();
    int error = all ? MPI_SUCCESS : FAIL_MEMORY();
    while (count-- > 0) {
        error = error ? error : copy_one(&all[count], owner, to);
        release_key(all[count].key);
    }
    free(all);
    return error;
}

static int set(mpi_attribute **list, mpi_kind kind, int owner, int keyval, void *value)
{
    mpi_keyval *key;
    TRY(find_key(keyval, kind, &key));
    object_hold(&key->object);
    int error = discard(list, owner, key);
    error = error ? error : add(list, key, value);
    release_key(key);
    return error;
}

static int get(mpi_attribute **list, mpi_kind kind, int keyval, void *value, int *flag)
{
    mpi_keyval *key;
    TRY(find_key(keyval, kind, &key));
    *flag = look_up(list, key, value);
    return MPI_SUCCESS;
}

static int unset(mpi_attribute **list, mpi_kind kind, int owner, int keyval)
{
    mpi_keyval *key;
    TRY(find_key(keyval, kind, &key));
    return discard(list, owner, key);
}

/* Returns whether it is a predefined key. */
static bool get_predefined(int keyval, int **value, int *flag)
{
    static int tag_bound = INT_MAX, host = MPI_PROC_NULL, io = MPI_ANY_SOURCE, is_global = 0;
    int *found = keyval == MPI_TAG_UB            ? &tag_bound
                 : keyval == MPI_HOST            ? &host
                 : keyval == MPI_IO              ? &io
                 : keyval == MPI_WTIME_IS_GLOBAL ? &is_global
                 : keyval == MPI_LASTUSEDCODE    ? error_last_used_code()
                                                 : NULL;
    *flag = found != NULL;
    if (found)
        *value = found;
    return found || keyval == MPI_UNIVERSE_SIZE || keyval == MPI_APPNUM;
}

int name_set(char *own, const char *name)
{
    TRY(GIVEN(name));
    snprintf(own, MPI_MAX_OBJECT_NAME, "%s", name);
    return MPI_SUCCESS;
}

int name_get(const char *own, char *name, int *resultlen)
{
    TRY(GIVEN(name));
    TRY(GIVEN(resultlen));
    *resultlen = snprintf(name, MPI_MAX_OBJECT_NAME, "%s", own);
    return MPI_SUCCESS;
}

int MPI_Comm_create_keyval(MPI_Comm_copy_attr_function *copy_fn,
                           MPI_Comm_delete_attr_function *delete_fn, int *keyval, void *extra_state)
{
    return RESULT(NO_COMM, create_key(KIND_COMM, copy_fn, delete_fn, keyval, extra_state));
}

int MPI_Comm_free_keyval(int *keyval)
{
    return RESULT(NO_COMM, free_key(KIND_COMM, keyval));
}

int MPI_Comm_set_attr(MPI_Comm comm, int keyval, void *value)
{
    mpi_comm *self;
    CHECK(comm, comm_find(comm, &self));
    return RESULT(comm, set(&self->attributes, KIND_COMM, comm, keyval, value));
}

int MPI_Comm_get_attr(MPI_Comm comm, int keyval, void *value, int *flag)
{
    mpi_comm *self;
    CHECK(comm, comm_find(comm, &self));
    CHECK(comm, GIVEN(value));
    CHECK(comm, GIVEN(flag));
    if (get_predefined(keyval, value, flag))
        return MPI_SUCCESS;
    CHECK(comm, get(&self->attributes, KIND_COMM, keyval, value, flag));
    if (!*flag)
        self->lacked_attribute = true;
    return MPI_SUCCESS;
}

int MPI_Comm_delete_attr(MPI_Comm comm, int keyval)
{
    mpi_comm *self;
    CHECK(comm, comm_find(comm, &self));
    return RESULT(comm, unset(&self->attributes, KIND_COMM, comm, keyval));
}

int MPI_Type_create_keyval(MPI_Type_copy_attr_function *copy_fn,
                           MPI_Type_delete_attr_function *delete_fn, int *keyval, void *extra_state)
{
    return RESULT(NO_COMM, create_key(KIND_TYPE, copy_fn, delete_fn, keyval, extra_state));
}

int MPI_Type_free_keyval(int *keyval)
{
    return RESULT(NO_COMM, free_key(KIND_TYPE, keyval));
}

int MPI_Type_set_attr(MPI_Datatype datatype, int keyval, void *value)
{
    mpi_type *type;
    CHECK(NO_COMM, type_find(datatype, &type));
    return RESULT(NO_COMM, set(&type->attributes, KIND_TYPE, datatype, keyval, value));
}

int MPI_Type_get_attr(MPI_Datatype datatype, int keyval, void *value, int *flag)
{
    mpi_type *type;
    CHECK(NO_COMM, type_find(datatype, &type));
    CHECK(NO_COMM, GIVEN(value));
    CHECK(NO_COMM, GIVEN(flag));
    return RESULT(NO_COMM, get(&type->attributes, KIND_TYPE, keyval, value, flag));
}

int MPI_Type_delete_attr(MPI_Datatype datatype, int keyval)
{
    mpi_type *type;
    CHECK(NO_COMM, type_find(datatype, &type));
    return RESULT(NO_COMM, unset(&type->attributes, KIND_TYPE, datatype, keyval));
}

/* The names of MPI 1. */

int MPI_Keyval_create(MPI_Copy_function *copy_fn, MPI_Delete_function *delete_fn, int *keyval,
                      void *extra_state)
{
    return MPI_Comm_create_keyval(copy_fn, delete_fn, keyval, extra_state);
}

int MPI_Keyval_free(int *keyval)
{
    return MPI_Comm_free_keyval(keyval);
}

int MPI_Attr_put(MPI_Comm comm, int keyval, void *value)
{
    return MPI_Comm_set_attr(comm, keyval, value);
}

int MPI_Attr_get(MPI_Comm comm, int keyval, void *value, int *flag)
{
    return MPI_Comm_get_attr(comm, keyval, value, flag);
}

int MPI_Attr_delete(MPI_Comm comm, int keyval)
{
    return MPI_Comm_delete_attr(comm, keyval);
}
