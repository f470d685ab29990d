/* Error classes, and codes that carry their own text. */
#include "error.h"

#include "comm.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    KEPT_TEXTS = 128, /* An older code has only its class's text. */
    MOST_USER_CODES = 1024
};

static const char *const class_texts[ABI_CLASSES] = {
    [MPI_SUCCESS] = "no error",
    [MPI_ERR_BUFFER] = "a buffer is wrong",
    [MPI_ERR_COUNT] = "a count is wrong",
    [MPI_ERR_TYPE] = "a datatype is wrong",
    [MPI_ERR_TAG] = "a tag is wrong",
    [MPI_ERR_COMM] = "a communicator is wrong",
    [MPI_ERR_RANK] = "a rank is wrong",
    [MPI_ERR_ROOT] = "the root is wrong",
    [MPI_ERR_GROUP] = "a group is wrong",
    [MPI_ERR_OP] = "the operation is wrong",
    [MPI_ERR_TOPOLOGY] = "the topology is wrong",
    [MPI_ERR_DIMS] = "the dimensions are wrong",
    [MPI_ERR_ARG] = "an argument is wrong",
    [MPI_ERR_TRUNCATE] = "a message is longer than its buffer",
    [MPI_ERR_OTHER] = "the call failed",
    [MPI_ERR_IN_STATUS] = "a request failed; see its status",
    [MPI_ERR_PENDING] = "the request has not ended",
    [MPI_ERR_REQUEST] = "a request is wrong",
    [MPI_ERR_INFO] = "an info object is wrong",
    [MPI_ERR_INFO_KEY] = "an info key is wrong",
    [MPI_ERR_INFO_VALUE] = "an info value is wrong",
    [MPI_ERR_INFO_NOKEY] = "there is no such info key",
    [MPI_ERR_NO_MEM] = "out of memory",
    [MPI_ERR_NOT_SAME] = "ranks made different calls",
    [MPI_ERR_UNSUPPORTED_OPERATION] = "groupcomm does not offer this part of MPI",
    [MPI_ERR_KEYVAL] = "an attribute's key is wrong",
    [MPI_ERR_ERRHANDLER] = "an error handler is wrong",
    [MPIX_ERR_PROC_FAILED] = "a rank was lost or has left",
    [MPIX_ERR_PROC_FAILED_PENDING] = "a rank that might have sent was lost",
    [MPIX_ERR_REVOKED] = "the communicator was revoked"};

/* Its own lock, since a user's operation may fail a call on a thread of the library. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    int code;
    char text[MPI_MAX_ERROR_STRING];
} kept[KEPT_TEXTS];
static int last_serial;

static struct {
    int class;
    char *text;
} added[MOST_USER_CODES];
static int last_used_code = MPI_ERR_LASTCODE;

int error_of_status(gc_status status)
{
    switch (status) {
    case GC_OK:
        return MPI_SUCCESS;
    case GC_ERR_INVALID:
        return MPI_ERR_ARG;
    case GC_ERR_MEMBERSHIP:
        return MPIX_ERR_PROC_FAILED;
    case GC_ERR_MISMATCH:
        return MPI_ERR_NOT_SAME;
    case GC_ERR_ABORTED:
        return MPIX_ERR_REVOKED;
    case GC_ERR_CALLBACK:
        return MPI_ERR_OP;
    case GC_ERR_NOMEM:
        return MPI_ERR_NO_MEM;
    case GC_ERR_TRUNCATED:
        return MPI_ERR_TRUNCATE;
    default:
        return MPI_ERR_OTHER;
    }
}

int error_code(const char *call, int error)
{
    if (error < 0 || error >= ABI_CLASSES)
        return error;
    char place[32] = "";
    if (comm_world.native)
        snprintf(place, sizeof place, " on rank %d", comm_world.rank);
    pthread_mutex_lock(&lock);
    last_serial = last_serial % (MPI_ERR_LASTCODE / ABI_CLASSES - 1) + 1;
    int slot = last_serial % KEPT_TEXTS, code = last_serial * ABI_CLASSES + error;
    kept[slot].code = code;
    snprintf(kept[slot].text, MPI_MAX_ERROR_STRING, "%s%s: %s", call, place, gc_last_error());
    pthread_mutex_unlock(&lock);
    return code;
}

int error_class(int code)
{
    if (code < ABI_FIRST_USER_CODE)
        return code < 0 ? -1 : code == MPI_ERR_LASTCODE ? code : code % ABI_CLASSES;
    pthread_mutex_lock(&lock);
    int class = code <= last_used_code ? added[code - ABI_FIRST_USER_CODE].class : -1;
    pthread_mutex_unlock(&lock);
    return class;
}

void error_text(int code, char *text)
{
    int class = error_class(code), slot = code / ABI_CLASSES % KEPT_TEXTS;
    const char *own = class >= 0 && class < ABI_CLASSES ? class_texts[class] : NULL;
    pthread_mutex_lock(&lock);
    if (class >= 0 && code >= ABI_FIRST_USER_CODE) {
        own = added[code - ABI_FIRST_USER_CODE].text;
        own = own ? own : "";
    } else if (code >= ABI_CLASSES && kept[slot].code == code) {
        own = kept[slot].text;
    }
    if (own)
        snprintf(text, MPI_MAX_ERROR_STRING, "%s", own);
    else
        snprintf(text, MPI_MAX_ERROR_STRING, "error %d", code);
    pthread_mutex_unlock(&lock);
}

int *error_last_used_code(void)
{
    return &last_used_code;
}

static int check_code(int code)
{
    return error_class(code) >= 0 ? MPI_SUCCESS : FAIL(MPI_ERR_ARG, "%d is no error code", code);
}

int MPI_Error_class(int errorcode, int *errorclass)
{
    CHECK(NO_COMM, GIVEN(errorclass));
    CHECK(NO_COMM, check_code(errorcode));
    *errorclass = error_class(errorcode);
    return MPI_SUCCESS;
}

int MPI_Error_string(int errorcode, char *string, int *resultlen)
{
    CHECK(NO_COMM, GIVEN(string));
    CHECK(NO_COMM, GIVEN(resultlen));
    CHECK(NO_COMM, check_code(errorcode));
    error_text(errorcode, string);
    *resultlen = (int)strlen(string);
    return MPI_SUCCESS;
}

/* Without a class, the code is a class itself. */
static int add_code(const int *class, int *code)
{
    TRY(GIVEN(code));
    if (class && error_class(*class) != *class)
        return FAIL(MPI_ERR_ARG, "%d is no error class", *class);
    pthread_mutex_lock(&lock);
    int index = last_used_code + 1 - ABI_FIRST_USER_CODE;
    if (index < MOST_USER_CODES) {
        *code = ++last_used_code;
        added[index].class = class ? *class : *code;
    }
    pthread_mutex_unlock(&lock);
    return index < MOST_USER_CODES
               ? MPI_SUCCESS
               : FAIL(MPI_ERR_OTHER, "%d error codes have been added already", MOST_USER_CODES);
}

int MPI_Add_error_class(int *errorclass)
{
    return RESULT(NO_COMM, add_code(NULL, errorclass));
}

int MPI_Add_error_code(int errorclass, int *errorcode)
{
    return RESULT(NO_COMM, add_code(&errorclass, errorcode));
}

int MPI_Add_error_string(int errorcode, const char *string)
{
    CHECK(NO_COMM, GIVEN(string));
    if (errorcode < ABI_FIRST_USER_CODE || error_class(errorcode) < 0)
        return RESULT(NO_COMM, FAIL(MPI_ERR_ARG, "the program did not add code %d", errorcode));
    char *text = strdup(string);
    if (!text)
        return RESULT(NO_COMM, FAIL_MEMORY());
    pthread_mutex_lock(&lock);
    free(added[errorcode - ABI_FIRST_USER_CODE].text);
    added[errorcode - ABI_FIRST_USER_CODE].text = text;
    pthread_mutex_unlock(&lock);
    return MPI_SUCCESS;
}
