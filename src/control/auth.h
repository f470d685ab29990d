/* Proofs that both sides hold the job's token, which itself never travels. */
#ifndef GC_CONTROL_AUTH_H
#define GC_CONTROL_AUTH_H

#include "control/protocol.h"

typedef struct gc_key {
    uint8_t bytes[GC_NONCE_SIZE];
} gc_key;

/* What a proof is for, so that none can stand in for another. */
typedef enum gc_purpose {
    GC_PURPOSE_TASK = 1,
    GC_PURPOSE_DRIVER,
    GC_PURPOSE_JOB,
    GC_PURPOSE_DOOR_NAME,
    GC_PURPOSE_GRANT,
    GC_PURPOSE_TAG
} gc_purpose;

enum {
    GC_RANDOM_TOKEN_SIZE = 2 * GC_NONCE_SIZE + 1
};

/* Comes before any other function here. */
gc_status gc_auth_init(void);

void gc_random_token(char token[GC_RANDOM_TOKEN_SIZE]);
void gc_random_nonce(uint8_t nonce[GC_NONCE_SIZE]);
void gc_key_from_token(gc_key *key, const char *token);

/* The key of one job among those that share a token. */
void gc_key_for_job(gc_key *job_key, const gc_key *key, const uint8_t job_nonce[GC_NONCE_SIZE]);

/* An HMAC of `bytes`; it also serves as a derived key. */
void gc_prove(const gc_key *key, gc_purpose purpose, const void *bytes, size_t size,
              uint8_t proof[GC_NONCE_SIZE]);
bool gc_verify(const gc_key *key, gc_purpose purpose, const void *bytes, size_t size,
               const uint8_t proof[GC_NONCE_SIZE]);

/* What the two proofs of a handshake cover. */
typedef struct gc_handshake {
    uint8_t driver_nonce[GC_NONCE_SIZE];
    uint8_t task_nonce[GC_NONCE_SIZE];
} gc_handshake;

/* Fills `handshake`, and the nonce and proof of `hello`. */
void gc_answer_challenge(const gc_key *key, const gc_message *challenge, gc_handshake *handshake,
                         gc_hello *hello);

#endif
