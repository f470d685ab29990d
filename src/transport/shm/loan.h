/*
 * A send that its reader copies straight from the writer's heap. The reader claims each part after
 * it has copied it, so it never passes on bytes that changed once the writer had taken them back.
 */
#ifndef GC_TRANSPORT_SHM_LOAN_H
#define GC_TRANSPORT_SHM_LOAN_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define GC_LOAN_VOID UINT64_MAX

/* It lies in shared memory. */
typedef struct gc_loan {
    uint64_t offset;        /* In the heap. */
    _Atomic uint64_t taken; /* Bytes, or GC_LOAN_VOID. */
} gc_loan;

static inline void gc_loan_open(gc_loan *loan, uint64_t offset)
{
    loan->offset = offset;
    atomic_store_explicit(&loan->taken, 0, memory_order_relaxed);
}

/* Claims the bytes that were just copied. False if the loan is void, and so are they. */
static inline bool gc_loan_take(gc_loan *loan, uint64_t before, uint64_t length)
{
    return atomic_compare_exchange_strong(&loan->taken, &before, before + length);
}

/* The writer takes it back, or the reader refuses it. Returns how much had been taken. */
static inline uint64_t gc_loan_void(gc_loan *loan)
{
    return atomic_exchange(&loan->taken, GC_LOAN_VOID);
}

#endif
