#include "control/auth.h"

#include "base/error.h"

#include <sodium.h>
#include <string.h>

gc_status gc_auth_init(void)
{
    return sodium_init() < 0 ? gc_fail(GC_ERR_SYSTEM, "libsodium cannot start") : GC_OK;
}

void gc_random_token(char token[GC_RANDOM_TOKEN_SIZE])
{
    uint8_t bytes[GC_NONCE_SIZE];
    gc_random_nonce(bytes);
    sodium_bin2hex(token, GC_RANDOM_TOKEN_SIZE, bytes, sizeof bytes);
}

void gc_random_nonce(uint8_t nonce[GC_NONCE_SIZE])
{
    randombytes_buf(nonce, GC_NONCE_SIZE);
}

void gc_key_from_token(gc_key *key, const char *token)
{
    crypto_hash_sha256(key->bytes, (const uint8_t *)token, strlen(token));
}

void gc_prove(const gc_key *key, gc_purpose purpose, const void *bytes, size_t size,
              uint8_t proof[GC_NONCE_SIZE])
{
    uint8_t label = (uint8_t)purpose;
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, key->bytes, sizeof key->bytes);
    crypto_auth_hmacsha256_update(&state, &label, 1);
    crypto_auth_hmacsha256_update(&state, bytes, size);
    crypto_auth_hmacsha256_final(&state, proof);
}

void gc_key_for_job(gc_key *job_key, const gc_key *key, const uint8_t job_nonce[GC_NONCE_SIZE])
{
    gc_prove(key, GC_PURPOSE_JOB, job_nonce, GC_NONCE_SIZE, job_key->bytes);
}

bool gc_verify(const gc_key *key, gc_purpose purpose, const void *bytes, size_t size,
               const uint8_t proof[GC_NONCE_SIZE])
{
    uint8_t expected[GC_NONCE_SIZE];
    gc_prove(key, purpose, bytes, size, expected);
    return crypto_verify_32(expected, proof) == 0;
}

void gc_answer_challenge(const gc_key *key, const gc_message *challenge, gc_handshake *handshake,
                         gc_hello *hello)
{
    memcpy(handshake->driver_nonce, challenge->body, GC_NONCE_SIZE);
    gc_random_nonce(handshake->task_nonce);
    memcpy(hello->nonce, handshake->task_nonce, GC_NONCE_SIZE);
    gc_prove(key, GC_PURPOSE_TASK, handshake, sizeof *handshake, hello->proof);
}
